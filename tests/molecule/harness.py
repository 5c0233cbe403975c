"""Driving the lab as an operator would: edit an inventory, run a command, log in to a host."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import yaml

from lab.system import SSH_CONFIG

ROOT = Path(__file__).parents[2]
INVENTORIES = Path(__file__).parent / "inventories"
BIN = Path(sys.executable).parent
# The developer's own Ansible settings must not reach the commands under test.
ENV = {name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")}
# The moments at which tests kill a run, each with a part of its task's name.
TASKS = {"prepare": ": Prepare]", "stop the head": ": Stop the head]", "verify": ": See how that"}


def run(*argv, expect=0, stdin="", env=None, cwd=ROOT, timeout=600):
    """`expect` is an exit code, "failure" for any but 0, or None for any."""
    done = subprocess.run(
        list(map(str, argv)),
        input=stdin,
        capture_output=True,
        text=True,
        env=ENV | (env or {}),
        cwd=cwd,
        timeout=timeout,
    )
    done.output = done.stdout + done.stderr
    as_expected = done.returncode != 0 if expect == "failure" else expect in (None, done.returncode)
    assert as_expected, f"{argv} exited with {done.returncode}:\n{done.output[-6000:]}"
    return done


def ssh_argv(host, command, user="ops"):
    return ["ssh", "-F", str(SSH_CONFIG), "-l", user, host, command]


def ssh(host, command, user="ops", **options):
    return run(*ssh_argv(host, command, user), **options)


def root(host, command, **options):
    return ssh(host, f"sudo sh -c {shlex.quote(command)}", **options).stdout.strip()


def lab(*arguments):
    return run(sys.executable, "-m", "lab", *arguments).stdout


def install(package, venv):
    """Install rayfleet as a user would, and return the folder of its programs."""
    run(BIN / "uv", "venv", "--python", BIN / "python", venv)
    run(BIN / "uv", "pip", "install", "--python", venv, package)
    return venv / "bin"


def driver(script, host="head", arguments="", **options):
    """Run a Ray program to its end, and return what it printed."""
    return ssh(host, f"ray-run python - {arguments}", stdin=script, timeout=180, **options).stdout


def example(name):
    return (ROOT / "examples" / f"{name}.py").read_text()


def task_on_worker1(seconds):
    """A driver for `running` that prints "finished" if its task, which has no retries, does."""
    return f"""
import time, ray
ray.init()
task = ray.remote(resources={{"slot1": 1}}, max_retries=0)(lambda: time.sleep({seconds}))
result = task.remote()
while ray.available_resources()["slot1"] == 2:
    time.sleep(0.1)
print("ready")
input()
print(ray.get(result) or "finished")
"""


@contextmanager
def running(script, host="head"):
    """A driver that has printed "ready". It gets a line on its input when the block ends."""
    command = f"ray-run python -u -c {shlex.quote(script)}"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(ssh_argv(host, command), **pipes) as process:
        try:
            assert "ready\n" in iter(process.stdout.readline, "")
            yield process
            process.output = process.communicate("\n", timeout=120)[0]
        finally:
            process.kill()


@contextmanager
def meanwhile(host, do, undo):
    root(host, do)
    try:
        yield
    finally:
        root(host, undo)


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition did not come true in time"
        time.sleep(0.5)
    return result


def starts(*hosts):
    """An id of each host's current start of ray.service."""
    return {host: root(host, "systemctl show ray -P InvocationID") for host in hosts}


def restarted(before):
    return {host for host, start in starts(*before).items() if start != before[host]}


def listing(host):
    """Every file and account of a host, less what any login or boot leaves behind."""
    noise = "^/(var/(log|tmp|cache|lib/systemd)|home/ops|root/.ansible|etc/.*-( |$)|usr/lib/.*pyc)"
    files = f"find / -xdev -printf '%p %U:%G %m\\n' | grep -Ev '{noise}' | sort"
    return root(host, f"{files}; cat /etc/passwd /etc/group").split("\n")


def codes(report, host=...):
    return {f["code"] for f in report["findings"] if host in (..., f["host"])}


def finding(report, code):
    return next(f for f in report["findings"] if f["code"] == code)


def words(done):
    """Output with its line breaks and indentation undone."""
    return " ".join(done.output.split())


class Site:
    """An inventory that a test may edit, and the installation of rayfleet that runs it."""

    def __init__(self, path, programs=BIN):
        self.path = path
        self.programs = programs

    def using(self, programs):
        """The same inventory under another installation, such as the fixture `release`."""
        return Site(self.path, programs)

    def set(self, target, **variables):
        """Set variables of a host or of `all`; None takes one away."""
        path = self.path / ("group_vars" if target == "all" else "host_vars") / f"{target}.yml"
        path.parent.mkdir(exist_ok=True)
        merged = (yaml.safe_load(path.read_text()) if path.exists() else {}) | variables
        kept = {name: value for name, value in merged.items() if value is not None}
        path.write_text(yaml.safe_dump(kept, sort_keys=False))

    @contextmanager
    def edited(self, target, **variables):
        kept = Path(shutil.copytree(self.path, self.path.with_name(f"kept{time.time_ns()}")))
        self.set(target, **variables)
        try:
            yield
        finally:
            shutil.rmtree(self.path)
            kept.rename(self.path)

    def list_workers(self, *names):
        (self.path / "workers").write_text("\n".join(["[ray_worker]", *names]))

    def argv(self, playbook="site", *arguments):
        name = playbook if "/" in str(playbook) else f"rayfleet.cluster.{playbook}"
        return [self.programs / "ansible-playbook", name, "-i", self.path, *arguments]

    def play(self, playbook="site", *arguments, **options):
        return run(*self.argv(playbook, *arguments), **options)

    def kill_during(self, moment, seconds, playbook="site", after=None):
        """Kill a run some time into a task, the first such that follows the words `after`."""
        env = ENV | {"PYTHONUNBUFFERED": "1", "ANSIBLE_DISPLAY_SKIPPED_HOSTS": "true"}
        pipes = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.DEVNULL,  # Ansible refuses ours if ssh has left it non-blocking
        }
        with subprocess.Popen(self.argv(playbook), env=env, text=True, **pipes) as process:
            assert not after or any(after in line for line in process.stdout)
            assert any(TASKS[moment] in line for line in process.stdout)
            time.sleep(seconds)
            # Ansible's workers lead sessions, so find them first.
            workers = run("ps", "-o", "pid=", "--ppid", process.pid, expect=None).stdout.split()
            process.kill()
            for worker in workers:
                with suppress(ProcessLookupError):
                    os.killpg(int(worker), signal.SIGKILL)

    def refused(self, playbook="site", *arguments):
        said = words(self.play(playbook, *arguments, expect="failure"))
        assert "Refused, with nothing changed" in said, said
        return said

    def verify(self, *arguments, **options):
        command = (self.programs / "ray-verify", "-i", self.path, "--format", "json", *arguments)
        return json.loads(run(*command, **options).stdout)

    def heals(self, seconds=120):
        return self.verify("--wait", seconds)


def changed_hosts(done):
    recap = [line.split() for line in done.stdout.partition("PLAY RECAP")[2].splitlines()[1:]]
    return {row[0] for row in recap if row and "changed=0" not in row}
