---
# The lab inventory from bare hosts: deploying, verifying, running work, and installing rayfleet.
ansible:
  env:
    LAB_HOSTS: head worker1 worker2 worker3
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/inventory/lab
