---
# What the scenarios share. Each names its lab hosts and its inventory in its own molecule.yml.
prerun: false
ansible:
  cfg:
    defaults:
      forks: 50
      display_skipped_hosts: false
  playbooks:
    create: ../create.yml
    converge: ../../../site.yml
    destroy: ../destroy.yml
verifier:
  name: testinfra
  directory: .
  options:
    verbose: true
    exitfirst: true  # each test goes on from the cluster that the one before left
    durations: "30"
scenario:
  test_sequence:
    - destroy  # or after a killed run, molecule takes the hosts for booted
    - create
    - converge
    - idempotence
    - verify
    - destroy
