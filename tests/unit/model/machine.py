"""A host in memory, which answers our modules as a real one does."""

import json
import re
import shlex
from dataclasses import asdict, dataclass, replace

from benchmarks.simulation import bare_host
from module_utils import certificates
from rayfleet import _digest
from rayfleet import _layout as layout
from rayfleet._plan import stored
from rayfleet._plan.command import offer_in
from rayfleet._plan.observed import Environment, File, Unit

NFT = {"nft": "/usr/sbin/nft", "table": None, "ssh_ports": [22]}


class ActionError(Exception):
    pass


@dataclass
class Process:
    """One start of ray.service."""

    number: int
    command: list
    record: dict
    token: str | None
    is_broken: bool
    revision: str | None
    joined: int | None = None
    """The number of the head's start whose cluster it is in."""


def _certificate(text):
    return "".join((text or "").partition("-----BEGIN CERTIFICATE")[1:]) or None


class Machine:
    def __init__(self, name, address):
        self.base = bare_host(name, address, firewall=NFT, wants_reboot=False)
        self.address = address
        self.files, self.claimed, self.envs, self.journal = {}, set(), {}, {}
        self.enabled, self.active = set(), set()
        self.table = None
        self.process = None
        self.starts = self.boots = 0
        self.is_on = True
        self.copies, self.primary = set(), None

    def alter(self, **changes):
        self.base = replace(self.base, **changes)

    def text(self, path):
        return self.files[path].text if path in self.files else None

    def put(self, path, text, mode=0o644, owner="root", group="root", *, ours=True):
        self.files[path] = File(mode, owner, group, None, _digest.of_text(text), text, ours)
        self.claimed |= {path} if ours else set()

    def observe(self, asked):
        token = self.text(layout.TOKEN)
        flaw = None if token is None or len(token) >= 16 else "short" if token else "empty"
        seen = replace(
            self.base,
            files=self.files,
            claimed=sorted(self.claimed),
            free=dict.fromkeys(asked.get("folders", ()), 1 << 40) | self.base.free,
            envs=self.envs,
            copies=sorted(self.copies),
            primary=self.primary if layout.STORE in self.files else None,
            units={name: self.unit(name) for name in self._units()},
            token_flaw=flaw,
            certificate=_certificate(self.text(layout.NODE_PEM)),
            trusted=self.text(layout.CA_PEM),
            authority=_certificate(self.text(layout.AUTHORITY)),
            firewall=self.base.firewall | {"table": self.table},
        )
        return {name: value for name, value in asdict(seen).items() if name != "name"}

    def _units(self):
        return [path.rpartition("/")[2] for path in self.files if path.startswith(layout.UNITS)]

    def unit(self, name=layout.SERVICE):
        unit = Unit(name in self._units(), enabled=name in self.enabled, uptime=100)
        if name == layout.SERVICE and self.process:
            state = "activating" if self.process.joined is None else "active"
            return replace(unit, state=state, command=self.process.command, restarts=1)
        if name in self.active:
            revision = re.search(r"REVISION=(\w+)", self.text(f"{layout.UNITS}/{name}"))
            return replace(unit, state="active", revision=revision and revision[1])
        return unit

    def offer(self):
        resources, labels = offer_in(stored.flags_of(self.process.command))
        resources |= stored.from_json(self.text(layout.RESIZE)).get("resources", {})
        return {name: total for name, total in resources.items() if total}, labels

    def launch(self):
        """What systemd and the supervisor do, by the files as they are now."""
        self.process, unit = None, self.text(layout.UNIT)
        if unit is None or layout.HOLD in self.files:
            return
        self.starts += 1
        command = unit.partition("ExecStart=")[2].partition("\nEnvironment")[0]
        revision = re.search(r"RAYFLEET_REVISION=(\w+)", unit)[1]
        self.process = Process(
            self.starts,
            shlex.split(command.replace("\\\n", " ")),
            json.loads(self.text(layout.RECORD)),
            self.text(layout.TOKEN),
            "BROKEN" in self.text(layout.SERVICE_ENV),
            revision,
        )
        read = {path: self.files[path].checksum for path in layout.INPUTS if path in self.files}
        settings = json.loads(re.search(r"RAYFLEET_SETTINGS=(.*)'", unit)[1])
        self.put(layout.STARTED, stored.Started(read, settings, revision).to_json())
        self.files.pop(layout.RESIZE, None)
        self.active |= {name for name in self.enabled if name != layout.FIREWALL_SERVICE}

    def power_off(self):
        self.is_on, self.process, self.table, self.active = False, None, None, set()

    def power_on(self):
        self.is_on, self.boots = True, self.boots + 1
        if layout.FIREWALL_SERVICE in self.enabled:
            self.enable([layout.FIREWALL_SERVICE], "restart")
        if layout.SERVICE in self.enabled:
            self.launch()

    def do(self, kind, arguments):
        method = re.sub(r"(?<!^)([A-Z])", r"_\1", kind).lower()
        return getattr(self, method)(**arguments) or {}

    def make_account(self, uid):
        self.alter(accounts=replace(self.base.accounts, members=[], is_ours=True))
        self.set_uid(uid or 999)

    def set_uid(self, uid):
        self.alter(accounts=replace(self.base.accounts, service_uid=uid))

    def set_member(self, user, member):
        members = {*self.base.accounts.members, user} - (set() if member else {user})
        self.alter(accounts=replace(self.base.accounts, members=sorted(members)))

    def build(self, name, manifest, **_):
        packages = ["-".join(wheel.split("-")[:2]) for wheel in manifest["wheels"]]
        self.envs[name] = Environment(packages, manifest["contents"], manifest["wheels"])

    add_packages = build

    def write(self, entries, journal=None):
        if journal:
            before = {e["path"]: self.files.get(e["path"]) for e in entries}
            self.journal = {journal: before | self.journal.get(journal, {})}
        for entry in entries:
            path, kind = entry["path"], entry["kind"]
            if path in self.files and not self.files[path].ours and not entry.get("take_over"):
                raise ActionError(f"{path} is someone else's")
            self.claimed.add(path)
            permissions = (entry["mode"], entry["owner"], entry["group"])
            if kind == "file":
                self.put(path, entry["content"], *permissions)
            elif kind == "absent":
                self.files.pop(path, None)
            elif kind != "reserved":
                self.files[path] = File(*permissions, entry["target"])

    def restore(self, journal):
        for path, before in self.journal.get(journal, {}).items():
            unit = path.removeprefix(f"{layout.UNITS}/")
            if path.endswith(".service"):
                self.enable([unit]) if before else self.disable([unit])
            self.files.pop(path, None)
            self.files |= {path: before} if before else {}
        if layout.FIREWALL_UNIT in self.files:
            self.enable([layout.FIREWALL_SERVICE], "restart")

    def _put_secret(self, path, content, journal):
        secret = {"kind": "file", "mode": 0o640, "owner": "root", "group": "ray", "take_over": True}
        self.write([{"path": path, "content": content, **secret}], journal)

    def share_token(self):
        if layout.TOKEN not in self.files:
            self.put_token(f"a-token-that-{self.base.name}-made")
        return {"token": self.text(layout.TOKEN)}

    def put_token(self, token, journal=None):
        self._put_secret(layout.TOKEN, token, journal)

    def share_file(self, path):
        return {path: self.text(path)}

    def put_file(self, path, content):
        self._put_secret(path, content, None)

    def install_valkey(self, version, delivery):
        self.put(layout.valkey(version), "")

    def join_store(self, address, primary, ports, majority):
        self.stop(layout.STORE_SERVICES)
        self.put(layout.STORE, "")
        self.primary = primary

    def put_copy(self, copy, delivery):
        self.copies.add(copy)

    def remove_copies(self, names):
        self.copies -= set(names)

    def retire_app(self, name):
        pass

    def make_key(self, env):
        return {"public_key": certificates.new_key()["public"]}

    def make_authority(self, env, cluster, replace):
        if replace or layout.AUTHORITY not in self.files:
            self.put(layout.AUTHORITY, "".join(certificates.new_authority(cluster).values()))

    def sign(self, env, days, subjects):
        authority = self.text(layout.AUTHORITY)
        issued = certificates.issue(authority, subjects, days)
        return {"certificates": issued, "authority": _certificate(authority)}

    def put_certificate(self, public_key, certificate, authority, journal):
        self._put_secret(layout.NODE_PEM, certificate, journal)
        self._put_secret(layout.CA_PEM, authority, journal)

    def enable(self, units, then=None, wait=True):
        self.enabled |= set(units)
        self.active |= set(units if then else ())
        if then and layout.FIREWALL_SERVICE in units:
            self.table = self.text(layout.RULES)

    def stop(self, units, wait=True):
        self.active -= set(units)
        if layout.SERVICE in units:
            self.process = None
            self.active &= {layout.FIREWALL_SERVICE, *layout.HEAD_UNITS}
        if layout.FIREWALL_SERVICE in units:
            self.table = None

    def disable(self, units):
        self.enabled -= set(units)
        self.stop(units)

    def start(self, env):
        self.enabled.add(layout.SERVICE)
        self.launch()

    def reboot(self):
        answer = {"boot": f"boot {self.boots}"}
        self.power_off()
        self.power_on()
        return answer

    def uninstall(self):
        self.disable(self._units())
        self.files = {path: file for path, file in self.files.items() if not file.ours}
        self.claimed, self.envs = set(), {}
