---
# The lab inventory on four bare hosts, which must be up. The tests start from what this leaves.
prerun: false
ansible:
  cfg:
    defaults:
      forks: 50
      display_skipped_hosts: false
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/inventory/lab
  playbooks:
    converge: ../../../site.yml
scenario:
  test_sequence:
    - converge
    - idempotence
