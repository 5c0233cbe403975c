"""Steady work for a cluster, which counts the calls that fail."""

import json
from contextlib import contextmanager

from tests.molecule.harness import driver, running

_PINNED = """
import json, os, ray
ray.init(namespace="test", logging_level="ERROR")

@ray.remote(num_cpus=0)
class Keeper:
    def pid(self):
        return os.getpid()

def keeper(name, resources):
    options = {"lifetime": "detached", "get_if_exists": True}
    return Keeper.options(name=name, resources=resources, **options).remote()
"""

_LOAD = """
import threading, time, urllib.request
actors = [ray.get_actor(name) for name in NAMES]
task = ray.remote(num_cpus=0.01)(lambda: time.sleep(0.05))
kinds = [lambda: ray.get(task.remote(), timeout=90)]
kinds += [lambda: ray.get([actor.pid.remote() for actor in actors], timeout=90)]
kinds += [lambda: urllib.request.urlopen(URL, timeout=90).read()] * bool(URL)
done, calls, failures = threading.Event(), [], []

def keep_calling(call):
    while not done.wait(0.3):
        calls.append(call)
        try:
            call()
        except Exception as error:
            failures.append(repr(error))

for call in kinds:
    call()
threads = [threading.Thread(target=keep_calling, args=[call]) for call in kinds]
[thread.start() for thread in threads]
print("ready")
input()
done.set()
[thread.join() for thread in threads]
print("counted", json.dumps([len(calls), failures]))
"""


def _last_json(output, mark):
    return json.loads(output.rpartition(f"{mark} ")[2].splitlines()[0])


def keepers(wait=True, **resources):
    """Detached actors, by name, each holding these resources. Returns their pids."""
    made = f"actors = {{name: keeper(name, held) for name, held in {resources!r}.items()}}\n"
    asked = "{name: ray.get(actor.pid.remote(), timeout=90) for name, actor in actors.items()}"
    listed = asked if wait else "__import__('time').sleep(2)"
    return _last_json(driver(f"{_PINNED}{made}print('pids', json.dumps({listed}))"), "pids")


def end_keeper(name):
    driver(f"{_PINNED}ray.kill(ray.get_actor({name!r}))")


@contextmanager
def no_call_fails(*actors, url=""):
    """While the block runs, a driver on the head calls tasks, these keepers and the URL."""
    with running(f"{_PINNED}NAMES, URL = {actors!r}, {url!r}\n{_LOAD}") as load:
        yield
    calls, failures = _last_json(load.output, "counted")
    print(f"{calls} calls, {len(failures)} failed")
    assert calls > 5
    assert failures == []
