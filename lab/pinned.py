"""Runs on a lab host, for the demo: shows that one actor lives on while its node is resized."""

import os
import sys

import ray


class Tracker:
    def pid(self) -> int:
        return os.getpid()


ray.init(namespace="demo", logging_level="ERROR")
lasting = {"name": "tracker", "lifetime": "detached", "get_if_exists": True}
tracker = ray.remote(resources={"tracker2": 1})(Tracker).options(**lasting).remote()
pid, total = ray.get(tracker.pid.remote()), ray.cluster_resources()["tracker2"]
print(f"The actor has the pid {pid}, and the cluster has {total:.0f} of tracker2.")
if "end" in sys.argv:
    ray.kill(tracker)
