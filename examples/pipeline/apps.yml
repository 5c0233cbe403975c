---
# For the lab's hosts: ansible-playbook site.yml -i inventory/lab -e @examples/pipeline/apps.yml
ray_apps:
  pipeline:
    source: ../../examples/pipeline/app  # from the inventory
    serve:
      import_path: main:app
      route_prefix: /track
      deployments:
        - name: Detector
          ray_actor_options: {num_cpus: 0, resources: {detector2: 1}}
        - name: Tracker
          ray_actor_options: {num_cpus: 0, resources: {tracker2: 1}}
        - name: Stream
          ray_actor_options: {num_cpus: 0, resources: {stream1: 1}}
