---
# Put your machines here, by the names that SSH knows them by.
# `rayfleet check -i .` then shows what each will offer, without contacting any.
ray_head:  # One host; or three, to survive the loss of one.
  hosts:
    head.example.org:
      ray_resources:
        CPU: 0  # Keeps tasks off the head.

ray_worker:
  hosts:
    # Ray detects the CPUs, GPUs and memory that you do not state.
    worker1.example.org:
      ray_resources:
        camera: 2  # Any name: ask for it with @ray.remote(resources={"camera": 1}).
    worker2.example.org:
      ray_resources:
        CPU: 8
        object_store_memory: 2GiB
      ray_labels:
        room: lab
