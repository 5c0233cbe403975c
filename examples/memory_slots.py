"""No more actors than fit in RAM: each holds a slot, and a host has as many as its memory holds.

Declare `{slot: {per: {memory: 4GiB}}}`; `rayfleet check` shows the arithmetic.
"""

import sys
from collections import Counter

import ray


@ray.remote(num_cpus=0, resources={"slot": 1})
class Model:
    def host(self) -> str:
        return ray.get_runtime_context().get_node_labels()["rayfleet/host"]


ray.init()
slots = int(ray.cluster_resources().get("slot", 0))
if not slots:
    sys.exit("No host offers a slot. Add `slot: {per: {memory: 4GiB}}` to ray_resources.")

models = [Model.remote() for _ in range(slots)]
for host, count in sorted(Counter(ray.get([model.host.remote() for model in models])).items()):
    print(f"{host} holds {count}")

extra = Model.remote()
started, _ = ray.wait([extra.host.remote()], timeout=3)
print(f"one more {'started too' if started else 'waits'}")
