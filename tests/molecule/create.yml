---
- name: Boot the lab
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Boot the scenario's hosts
      ansible.builtin.command:
        cmd: >-
          {{ ansible_playbook_python }} -m lab up {{ lookup('ansible.builtin.env', 'LAB_HOSTS') }}
          --owner {{ lookup('ansible.builtin.env', 'LAB_OWNER') or 1 }}
        chdir: "{{ playbook_dir }}/../.."
      changed_when: true
