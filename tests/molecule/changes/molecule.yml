---
# Changes to a running cluster, starting from the oldest Ray that is supported.
ansible:
  env:
    LAB_HOSTS: head worker1 worker2
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/tests/molecule/inventories/oldest
