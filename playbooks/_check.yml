---
# Private: run by `rayfleet check`.
- name: Check the inventory
  hosts: "{{ groups | rayfleet.cluster._play_hosts }}"
  strategy: linear
  gather_facts: false
  tasks:
    - name: Report what each host will offer
      rayfleet.cluster._step:
        do: check
      run_once: true
