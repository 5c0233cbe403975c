"""What each part of a `ray up` file becomes, and that nothing is dropped unlisted."""

from typing import Any

import pytest

from rayfleet._init.convert import convert
from rayfleet._init.draft import Draft

PROVIDER = {"type": "local", "head_ip": "h", "worker_ips": ["a", "b"]}


def converted(**sections: Any) -> Draft:
    return convert({"provider": PROVIDER} | sections)


def assert_left(draft: Draft, *fragments: str) -> None:
    assert len(draft.not_carried) == len(fragments), draft.not_carried
    for line, fragment in zip(draft.not_carried, fragments, strict=True):
        assert fragment in line


@pytest.mark.parametrize(
    "script",
    [
        """ray start --resources='{"x": 2}'""",
        """ray start --resources '{"x": 2.0}' # --num-cpus=1""",
        """ray start '--resources={"x": 2}' --address="${RAY_HEAD_IP}:6379" --block &""",
        r"""ray start --resources="{\"x\": 2}" --address h:6379 >>log 2>&1""",
        """ray stop --force || true && ~/venv/bin/ray start \\\n --resources='{"x":2}' &>log""",
        """ray stop\nsudo nohup ray start --resources='{"x": 1}' --resources='{"x": 2}'""",
        r"""bash -lc "ray stop; ray start --resources='{\"x\": 2}'" """,
    ],
)
def test_ways_to_write_a_start_command(script: str) -> None:
    draft = converted(worker_start_ray_commands=[script])
    assert draft.workers.variables == {"ray_resources": {"x": 2}}
    assert_left(draft)


def test_flags_and_environment() -> None:
    script = (
        "export A='$5; b' GONE=1; unset GONE; DASHBOARD_METRIC_PORT=9001 ray start --head "
        "--num-gpus 1 --memory=8000 --labels=zone=1.10,disk=ssd --temp-dir /scratch "
        "--node-ip-address=192.0.2.1 --dashboard-host ::1 --min-worker-port=20000"
    )
    draft = converted(head_start_ray_commands=[script])
    assert draft.head.hosts == {"h": {"ray_node_ip": "192.0.2.1"}}
    assert draft.head.variables == {
        "ray_resources": {"GPU": 1, "memory": 8000},
        "ray_labels": {"zone": "1.10", "disk": "ssd"},
        "ray_temp_dir": "/scratch",
        "ray_env": {"A": "$5; b"},
    }
    assert draft.cluster == {
        "ray_ports": {"worker_min": 20000, "dashboard_metrics": 9001},
        "ray_dashboard_host": "::1",
    }
    assert_left(draft, "GONE")


@pytest.mark.parametrize(
    ("script", "left"),
    [
        ("ray start --num-cpus=$(( $(nproc) - 1 ))", "--num-cpus=$(( $(nproc) - 1 )): the shell"),
        ("ray start --num-gpus `nvidia-smi -L | wc -l`", "the shell computes"),
        ('A="$HOME/x" ray start', "A: the shell computes"),
        ("A=~/x ray start", "A: the shell computes"),
        ("ray start $FLAGS", "$FLAGS"),
        ("ray start --plasma-directory /mnt", "--plasma-directory /mnt: no variable"),
        ("ray start --redis-password=hunter2", "--redis-password: no variable"),
        ('ray start --resources={"x":1}', "not JSON"),
        ("""ray start --resources='{"x": true}'""", "x: True is not a number"),
        ("""ray start --resources='{"x": 1.5}'""", "not a whole number"),
        ("ray start --address=other:6379", "will join provider.head_ip"),
        ("ray start --node-ip-address=192.0.2.1", "per host"),
        ("ray start --temp-dir=tmp", "absolute"),
        ("ray start --metrics-export-port=0", "fixed ports"),
        ("ray start --num-cpus", "expected one argument"),
        ("RAY_AUTH_TOKEN=hunter2 ray start", "RAY_AUTH_TOKEN: rayfleet manages"),
        ("CUDA_VISIBLE_DEVICES=GPU-8f ray start", "indices"),
        ("A=1; ray start", "A: it was not in the environment"),
        ("taskset -c 0-3 ray start", "taskset -c 0-3"),
        ("echo ray start --num-cpus=1", "runs no shell commands"),
        ("if grep -q a /etc/hostname; then ray start --num-cpus=1; fi", "depends on the host"),
        ("[ -e /dev/video0 ] && ray start --num-cpus=1", "depends on the host"),
        ("ray stop || ray start --num-cpus=1", "only if"),
        ("cat <<END\nray start --num-cpus=1\nEND", "here-documents"),
        ("ray start --resources='{", "not balanced"),
    ],
)
def test_what_cannot_be_carried_is_listed(script: str, left: str) -> None:
    draft = converted(worker_start_ray_commands=[script])
    assert draft.workers.variables == draft.cluster == {}
    assert_left(draft, left)
    assert "hunter2" not in draft.not_carried[0]


def test_export_does_not_outlive_its_list_item() -> None:
    draft = converted(head_start_ray_commands=["export A=1", "ray start --head"])
    assert draft.head.variables == {}
    assert_left(draft, "A: it was not in the environment")


def test_two_starts_are_not_merged() -> None:
    draft = converted(worker_start_ray_commands=["ray start --num-cpus=1; ray start --num-cpus=2"])
    assert draft.workers.variables == {}
    assert_left(draft, "--num-cpus=1", "--num-cpus=2")


def test_head_decides_the_ports() -> None:
    draft = converted(
        head_start_ray_commands=["ray start --object-manager-port=8076"],
        worker_start_ray_commands=["ray start --object-manager-port=8077"],
    )
    assert draft.cluster == {"ray_ports": {"object_manager": 8076}}
    assert_left(draft, "8076 was kept")


def test_packages() -> None:
    draft = converted(
        setup_commands=["pip3 install -qU numpy==1.26 pandas>=2 ray==2.53 -i https://a.example"],
        head_setup_commands=["uv pip install --index-url=https://a.example NumPy==2.1 pandas"],
    )
    assert draft.head.variables == {"ray_pip_packages": ["NumPy==2.1", "pandas>=2"]}
    assert draft.workers.variables == {"ray_pip_packages": ["numpy==1.26", "pandas>=2"]}
    assert draft.cluster == {"ray_version": "2.53.0", "ray_pip_index_url": "https://a.example"}
    assert_left(draft)


def test_index_of_some_packages_does_not_become_the_main_one() -> None:
    draft = converted(
        setup_commands=[
            "pip install torch -i https://a.example",
            "pip install tqdm --extra-index-url https://b.example",
        ]
    )
    assert draft.cluster == {"ray_pip_extra_index_urls": ["https://b.example"]}
    assert_left(draft, "https://a.example")


@pytest.mark.parametrize(
    ("arguments", "left"),
    [
        ("ray==2.9.3", "2.52.0 or later"),
        ("'ray>=2.55'", "one exact release"),
        ("'ray @ https://a.example/ray.whl'", "one exact release"),
        ("-r requirements.txt", "copy its lines"),
        ("--trusted-host a.example", "--trusted-host a.example"),
        ("--no-deps", "--no-deps"),
        ("tool-1.0-py3-none-any.whl", "NAME @ URL"),
        ("git+https://a.example/tool", "NAME @ URL"),
        ("tool==$VERSION", "the shell computes"),
    ],
)
def test_pip_arguments_that_are_listed(arguments: str, left: str) -> None:
    draft = converted(setup_commands=[f"pip install {arguments}"])
    assert draft.head.variables == draft.cluster == {}
    assert_left(draft, left)


def test_one_type_for_the_head_and_one_for_the_workers() -> None:
    draft = converted(
        head_node_type="small",
        available_node_types={
            "small": {"resources": {"CPU": "0"}, "node_config": {}},
            "big": {"resources": {"CPU": "8", "memory": "8GiB"}, "labels": {"disk": "ssd"}},
        },
        worker_start_ray_commands=["ray start --num-cpus=4"],
    )
    assert draft.head.variables == {"ray_resources": {"CPU": 0}}
    assert draft.workers.variables == {
        "ray_resources": {"CPU": 4, "memory": "8GiB"},
        "ray_labels": {"disk": "ssd"},
    }
    assert_left(draft, "CPU is 8 here but 4 elsewhere")


def test_several_worker_types_are_not_dealt_out() -> None:
    types = {f"worker{n}": {"resources": {f"x{n}": "1"}} for n in (1, 2)}
    draft = converted(available_node_types=types)
    assert draft.workers.variables == {}
    assert draft.workers.hosts == {"a": {}, "b": {}}
    assert_left(draft, "available_node_types.worker1", "available_node_types.worker2")


@pytest.mark.parametrize(
    "sections",
    [
        {"available_node_types": {"a": {"resources": {"x": "1"}}}},
        {"available_node_types": {"t": {"node_config": {"ip": "a"}, "resources": {"x": "1"}}}},
        {"worker_nodes": {"a": {"resources": {"x": "1"}}}},
        {"worker_nodes": [{"host": "a", "resources": {"x": "1"}}]},
    ],
)
def test_type_that_names_its_host(sections: dict[str, Any]) -> None:
    draft = converted(worker_start_ray_commands=["ray start --num-cpus=4"], **sections)
    assert draft.workers.hosts == {"a": {"ray_resources": {"CPU": 4, "x": 1}}, "b": {}}
    assert_left(draft)


def test_type_for_an_unknown_host_goes_to_no_one() -> None:
    draft = converted(worker_nodes=[{"host": "c", "resources": {"x": "1"}}])
    assert draft.workers.variables == {}
    assert_left(draft, "worker_nodes.0")


def test_worker_nodes() -> None:
    draft = converted(worker_nodes={"resources": {"x": "2"}, "InstanceType": "big"})
    assert draft.workers.variables == {"ray_resources": {"x": 2}}
    assert_left(draft, "worker_nodes.InstanceType")


def test_addresses() -> None:
    draft = converted(
        provider=PROVIDER
        | {
            "worker_ips": ["192.0.2.1", "h", "2001:db8::1"],
            "external_worker_ips": ["a.example.org", "h", "2001:db8::1"],
        },
        auth={"ssh_proxy_command": "ssh -W %h:%p gate"},
    )
    assert draft.workers.hosts == {
        "192.0.2.1": {"ansible_host": "a.example.org", "ray_node_ip": "192.0.2.1"},
        "worker3": {"ansible_host": "2001:db8::1"},
    }
    assert draft.cluster == {"ansible_ssh_common_args": "-o 'ProxyCommand=ssh -W %h:%p gate'"}
    assert_left(draft, "h: it is listed already")


def test_other_sections_are_listed_unless_blank() -> None:
    draft = converted(cluster_name="a b", docker={"image": "ray"}, file_mounts={}, colour="red")
    assert_left(draft, "cluster_name", "docker", "colour")
