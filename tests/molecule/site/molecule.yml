---
# A real site: TLS, a firewall, mixed releases, a bundle, two networks, apps and monitoring.
ansible:
  env:
    LAB_HOSTS: head:prometheus worker1 worker2:trixie outsider
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/tests/molecule/inventories/site
scenario:
  test_sequence:
    - destroy
    - create
    - prepare
    - converge
    - idempotence
    - verify
    - destroy
