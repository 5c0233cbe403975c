"""`rayfleet check` for many inventories in one process, since starting Ansible takes a second.

Prints each report as a line of JSON. A process of its own keeps Ansible's import hooks out of
pytest.
"""

import json
import sys

from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader
from ansible.playbook.play import Play
from ansible.plugins.loader import init_plugin_loader
from ansible.template import Templar
from ansible.vars.hostvars import HostVars
from ansible.vars.manager import VariableManager

from rayfleet._ansible.variables import Inventory
from rayfleet._declare.fleet import declare
from rayfleet._findings import RefusalError
from rayfleet._report import Report
from rayfleet._verify.report import declared_report


def check(source):
    loader = DataLoader()
    hosts = InventoryManager(loader, [source])
    manager = VariableManager(loader, hosts)
    HostVars(hosts, manager, loader)
    play = Play.load({"hosts": "all", "tasks": [{"debug": None}]}, manager, loader)
    try:
        inventory = Inventory(play.tasks[0].block[0], Templar(loader))
        return declared_report(declare(inventory.groups, inventory.host))
    except RefusalError as refusal:
        return Report("check", findings=refusal.findings)


if __name__ == "__main__":
    init_plugin_loader()
    for report in map(check, sys.argv[1:]):
        print(json.dumps([report.status, report.to_dict()]))
