"""An object store sized per host: declare `{object_store_memory: 133GiB}`, and get those bytes."""

import ray

ray.init()
for node in sorted(ray.nodes(), key=lambda node: node["NodeName"]):
    if node["Alive"]:
        print(node["NodeName"], int(node["Resources"]["object_store_memory"]))
