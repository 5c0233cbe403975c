---
- name: Write the files
  rayfleet.cluster._configure:
    env: "{{ __ray_plan.env }}"
    entries: "{{ __ray_plan.entries }}"
    token: "{{ __ray_plan.token or __ray_from_head.token if __ray_plan.needs_token else omit }}"
    certificate: "{{ __ray_signed.issued if __ray_plan.certificate_days else omit }}"
    keep_previous: "{{ __ray_overview.can_go_back }}"
  when: __ray_plan.entries | length > 0 or __ray_plan.needs_token or __ray_plan.certificate_days is not none
