---
# Faults that the cluster recovers from with no controller.
ansible:
  env:
    LAB_HOSTS: head worker1 worker2
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/tests/molecule/inventories/small
