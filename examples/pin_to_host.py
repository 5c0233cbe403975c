"""Pin work to a named machine: `pin_to_host.py HOST [RESOURCE]`.

Every node has the label rayfleet/host, which unlike its node id survives a restart. A resource
that only one host declares, such as `{0-0: 9990000}`, does the same.
"""

import sys

import ray


@ray.remote(num_cpus=0)
def where() -> str:
    return ray.get_runtime_context().get_node_labels()["rayfleet/host"]


ray.init()
host, *resources = sys.argv[1:]
print("by label:", ray.get(where.options(label_selector={"rayfleet/host": host}).remote()))
for resource in resources:
    print("by resource:", ray.get(where.options(resources={resource: 1}).remote()))
