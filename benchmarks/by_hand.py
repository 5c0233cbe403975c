"""The baselines: what an operator would script over parallel SSH, and Ray's own launcher."""

import io
import json
import tarfile
import time
import zipfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.rig import ssh
from lab.system import RUN

RAY = "RAY_AUTH_MODE=disabled RAY_USAGE_STATS_ENABLED=0 ~/venv/bin/ray"
STORE = "--object-store-memory=209715200"
LAUNCHER_SECONDS = 60


def _on_each(hosts: Sequence[str], work: Callable[[str], object]) -> None:
    with ThreadPoolExecutor(5) as pool:  # as many as Ansible's forks
        list(pool.map(work, hosts))


def pack(wheels: Path) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for wheel in wheels.glob("*.whl"):
            archive.add(wheel, f"wheels/{wheel.name}")
    return packed.getvalue()


def install(hosts: Sequence[str], wheels: Path, packed: bytes) -> None:
    wheel = next(wheels.glob("uv-*.whl"))
    uv = next(name for name in zipfile.ZipFile(wheel).namelist() if name.endswith("/scripts/uv"))
    script = (
        f"tar -x && python3 -m zipfile -e wheels/{wheel.name} uv && chmod +x uv/{uv} && "
        f"uv/{uv} venv --offline venv && "
        f"uv/{uv} pip install -p venv --offline --no-index --compile-bytecode wheels/*.whl"
    )
    _on_each(hosts, lambda host: ssh(host, script, packed))


def start(hosts: Sequence[str]) -> None:
    def join(host: str) -> None:
        number = hosts.index(host)
        where = "--address=10.77.0.10:6379" if number else "--head"
        flags = f"--node-ip-address=10.77.0.{10 + number} --resources='{{\"slot{number}\": 2}}'"
        ssh(host, f"{RAY} start {where} {flags} {STORE} > start.log 2>&1")

    join(hosts[0])
    _on_each(hosts[1:], join)


def ray_up(hosts: Sequence[str]) -> str:
    """Run on the head, since Ray must stay on hosts with no route out. Says how far it got."""
    address = "--node-ip-address=$(hostname -I | cut -d' ' -f1)"
    config = {
        "cluster_name": "bench",
        "provider": {
            "type": "local",
            "head_ip": "10.77.0.10",
            "worker_ips": [f"10.77.0.{10 + number}" for number in range(1, len(hosts))],
        },
        "auth": {"ssh_user": "ops", "ssh_private_key": "~/key"},
        "min_workers": len(hosts) - 1,
        "max_workers": len(hosts) - 1,
        "setup_commands": [],
        "head_start_ray_commands": [
            f"{RAY} start --head {address} {STORE} --autoscaling-config=~/ray_bootstrap_config.yaml"
        ],
        "worker_start_ray_commands": [f"{RAY} start --address=$RAY_HEAD_IP:6379 {address} {STORE}"],
    }
    ssh("head", "umask 077; cat > key", (RUN / "key").read_bytes())
    ssh("head", "cat > cluster.yaml", json.dumps(config).encode())
    began = time.monotonic()
    ssh("head", f"{RAY} up --yes --no-config-cache cluster.yaml > up.log 2>&1")
    returned, up, last = time.monotonic() - began, 0, 0.0
    while up < len(hosts) - 1 and time.monotonic() - began < LAUNCHER_SECONDS:
        now = sum(int(ssh(host, "pgrep -cx raylet || true")) for host in hosts[1:])
        up, last = (now, time.monotonic() - began) if now > up else (up, last)
        time.sleep(1)
    return f"returned after {returned:.0f} s; {up} of {len(hosts) - 1} workers after {last:.0f} s"
