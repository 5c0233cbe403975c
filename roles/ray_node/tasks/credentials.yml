---
- name: Fetch the token from the head, which makes it if it has none
  rayfleet.cluster._credentials:
    step: token
  run_once: true
  delegate_to: "{{ __ray_head }}"
  register: __ray_from_head
  no_log: true
  when: __ray_overview.needs_token

- name: Issue certificates
  when: __ray_overview.needs_authority
  block:
    - name: Make the certificate authority on the head
      rayfleet.cluster._credentials:
        step: authority
        env: "{{ __ray_overview.head_env }}"
        name: "{{ __ray_overview.cluster }}"
        replace: "{{ __ray_overview.new_authority }}"
      run_once: true
      delegate_to: "{{ __ray_head }}"

    - name: Make a key on the node
      rayfleet.cluster._credentials:
        step: key
        env: "{{ __ray_plan.env_path }}"
      register: __ray_key
      when: __ray_plan.certificate_days is not none

    - name: Have the head sign it
      rayfleet.cluster._credentials:
        step: certificate
        env: "{{ __ray_overview.head_env }}"
        name: "{{ inventory_hostname }}"
        address: "{{ __ray_plan.address }}"
        public_key: "{{ __ray_key.public_key }}"
        days: "{{ __ray_plan.certificate_days }}"
      delegate_to: "{{ __ray_head }}"
      throttle: 8  # sshd takes ten sessions on a connection
      register: __ray_signed
      when: __ray_plan.certificate_days is not none
