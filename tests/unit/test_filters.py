"""The public filters under the real Ansible, and the documentation of all public plugins."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

FILTERS = ("node_spec", "start_args", "expected_totals", "compare")
INVENTORY = """
all:
  vars:
    cams: 2
    ray_resources__site: {cam: 1}
  hosts:
    bad: {ray_resources: {cam: -1}, ray_node_ip: [1]}
ray_head:
  hosts:
    head: {ray_resources: {CPU: 0}}
ray_worker:
  hosts:
    w1:
      ray_resources: {cam: "{{ cams }}", slot: {per: {memory: 4GiB}}}
      ray_labels: {zone: a}
"""


def ray_node(name, resources, **labels):
    """An entry of `ray.nodes()`."""
    identity = {"NodeID": name, "NodeName": name, "NodeManagerAddress": "10.0.0.1", "Alive": True}
    return identity | {"Resources": resources, "Labels": {"rayfleet/host": name, **labels}}


NODES = [
    ray_node("head", {"cam": 1.0, "node:10.0.0.1": 1.0}),
    ray_node("w1", {"CPU": 4.0, "cam": 2.0, "slot": 2.0}, zone="a"),
]


def ansible(folder, program, *arguments):
    env = {name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")}
    done = subprocess.run(
        [Path(sys.executable).with_name(program), *arguments],
        cwd=folder,
        env=env | {"ANSIBLE_HOME": str(folder), "ANSIBLE_NOCOLOR": "1"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    """What each task printed, by its name."""
    folder = tmp_path_factory.mktemp("filters")
    (folder / "hosts.yml").write_text(INVENTORY)
    playbook, nodes = Path(__file__).with_name("filters.yml"), json.dumps({"nodes": NODES})
    text = ansible(folder, "ansible-playbook", playbook, "-i", "hosts.yml", "-e", nodes)
    return dict(re.findall(r"TASK \[(.+?)\] \*+\n(.*?)(?=\nTASK|\nPLAY RECAP)", text, re.DOTALL))


@pytest.fixture(scope="module")
def results(output):
    return json.loads(output["Results"].partition("=>")[2])["msg"]


def test_node_spec_merges_layers_and_leaves_open_what_needs_hardware(results):
    head, worker = results["specs"]
    assert (head["name"], head["role"], head["resources"]) == ("head", "head", {"CPU": 0, "cam": 1})
    assert (worker["role"], worker["resources"]) == ("worker", {"cam": 2, "slot": None})
    assert worker["labels"] == {"rayfleet/host": "w1", "zone": "a"}
    assert results["sized"]["resources"] == {"cam": 2, "slot": 2}
    assert results["sized"]["derivations"] == {"slot": "9GiB memory / 4GiB = 2"}


def test_start_args(results):
    assert results["head_args"][:3] == ["--head", "--node-name=head", "--num-cpus=0"]
    assert "--port=6379" in results["head_args"]
    assert results["worker_args"][:3] == [
        "--node-name=w1",
        '--resources={"cam": 2, "slot": 2}',
        "--labels=rayfleet/host=w1,zone=a",
    ]


def test_expected_totals(results):
    assert results["totals"] == {"CPU": None, "cam": 3, "slot": None}


def test_compare(results):
    assert results["matching"] == {"ok": True, "findings": []}
    drifting = results["drifting"]
    assert drifting["ok"] is False
    assert [(f["code"], f["host"], f["expected"], f["actual"]) for f in drifting["findings"]] == [
        ("node-unexpected", "head", 0, 1),
        ("totals-drift", None, 2, 3),
        ("totals-drift", None, 2, 0),
    ]


@pytest.mark.parametrize(
    ("task", "words"),
    [
        ("Mistakes", "[quantity-invalid] bad: ray_resources[cam]"),
        ("Mistakes", "bad: ray_node_ip"),
        ("No hardware", "w1: slot follows the hardware; pass hardware="),
        ("No spec", "see `ansible-doc -t filter rayfleet.cluster.expected_totals`"),
    ],
)
def test_bad_input_fails_the_task_and_says_why(output, task, words):
    assert words in output[task]


@pytest.mark.parametrize(("kind", "names"), [("filter", FILTERS), ("module", ["verify"])])
def test_ansible_doc_reads_each_public_plugin(tmp_path, kind, names):
    full = [f"rayfleet.cluster.{name}" for name in names]
    docs = json.loads(ansible(tmp_path, "ansible-doc", "--json", "-t", kind, *full))
    assert sorted(docs) == sorted(full)
    assert all(doc["doc"]["options"] and doc["examples"] and doc["return"] for doc in docs.values())
