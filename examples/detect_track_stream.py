"""Different resources on each worker: fill every detector, tracker and stream slot with an actor.

Declare, for example, `{detector1: 1, tracker1: 2, stream1: 1}` on a worker. Then:

    ssh head ray-run python - < examples/detect_track_stream.py
"""

import ray


# Without num_cpus=0 each actor would also hold a CPU, and a small host would run out of those.
@ray.remote(num_cpus=0)
class Stage:
    def host(self) -> str:
        return ray.get_runtime_context().get_node_labels()["rayfleet/host"]


ray.init()
slots = [
    name
    for name, count in sorted(ray.cluster_resources().items())
    if name.startswith(("detector", "tracker", "stream"))
    for _ in range(int(count))
]
actors = [Stage.options(resources={name: 1}).remote() for name in slots]
for name, host in zip(slots, ray.get([actor.host.remote() for actor in actors]), strict=True):
    print(f"{name} runs on {host}")

extra = Stage.options(resources={slots[0]: 1}).remote()
started, _ = ray.wait([extra.host.remote()], timeout=3)
print(f"{len(actors)} actors run; one more {'started too' if started else 'waits'}")
