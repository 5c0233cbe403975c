---
# A head-only cluster, and spare hosts for refusals, killed runs and removal.
ansible:
  env:
    LAB_HOSTS: head worker1 worker2:trixie
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/tests/molecule/inventories/head_only
