---
# This reads none of the ray_* variables, so it works while the inventory is being repaired.
- name: Collect every host's logs in one archive
  hosts: "{{ groups | rayfleet.cluster._play_hosts | select('match', 'ray_') }}"
  strategy: linear
  gather_facts: false
  become: true
  tasks:
    - name: Fetch the logs, with the secrets blanked out
      rayfleet.cluster._step:
        do: fetch_logs

    - name: Write the archive
      rayfleet.cluster._step:
        do: archive_logs
        folder: "{{ ray_logs_dir | default('.') }}"
      run_once: true
