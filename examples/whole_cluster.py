"""A script uses the whole cluster: under the cluster's Python, a bare `ray.init()` joins it.

That holds on any host and with no login shell, so this line works in a crontab:

    @hourly /opt/ray/current/bin/python /home/alice/whole_cluster.py
"""

import ray


@ray.remote(num_cpus=0)
def greet() -> str:
    return ray.get_runtime_context().get_node_labels()["rayfleet/host"]


ray.init()
hosts = sorted(node["NodeName"] for node in ray.nodes() if node["Alive"])
greetings = [greet.options(label_selector={"rayfleet/host": host}).remote() for host in hosts]
print("ran on", *ray.get(greetings))
