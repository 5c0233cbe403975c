---
- name: Take the lab down
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Remove the hosts, unless they are another run's
      ansible.builtin.command:
        cmd: "{{ ansible_playbook_python }} -m lab down --owner {{ lookup('ansible.builtin.env', 'LAB_OWNER') or 1 }}"
        chdir: "{{ playbook_dir }}/../.."
      changed_when: true
