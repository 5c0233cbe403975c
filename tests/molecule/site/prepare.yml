---
- name: Prepare what an offline site brings along
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Pack a Python and make a bundle
      ansible.builtin.command:
        cmd: "{{ ansible_playbook_python }} -m tests.molecule.site.supplies"
        chdir: "{{ playbook_dir }}/../../.."
      changed_when: true
