---
# Each cause of a missing node or of waiting work, produced for real.
ansible:
  env:
    LAB_HOSTS: head worker1 worker2
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/tests/molecule/inventories/small
