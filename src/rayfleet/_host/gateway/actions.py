"""The actions that install Caddy, issue its certificate and put its config in force."""

from __future__ import annotations

from collections.abc import Sequence

from rayfleet._host.frozen import frozen
from rayfleet._host.gateway.certificate import NewCertificate
from rayfleet._host.system import disk, programs, services
from rayfleet._host.system.ledger import Ledger
from rayfleet._host.system.programs import HostError
from rayfleet._host.system.workbench import install_program, whole
from rayfleet._host.system.writing import Write
from rayfleet._host.wire import layout
from rayfleet._host.wire.entry import Entry
from rayfleet._host.wire.messages import Action, Receiving


@frozen
class InstallCaddy(Receiving):
    version: str

    def run(self, ledger: Ledger) -> None:
        archive = whole(self.delivery, "Caddy")
        install_program(ledger, archive, layout.caddy(self.version), "bin/caddy")


@frozen
class IssueCertificate(Action):
    """Makes the gateway a key and a certificate, with this head's copy of the authority."""

    env: str
    cluster: str
    names: Sequence[str]
    days: int

    def run(self, ledger: Ledger) -> None:
        authority = disk.read_text(layout.AUTHORITY) or ""
        call = NewCertificate(authority, self.cluster, self.names, self.days)
        pem = programs.run_under(f"{self.env}/bin/python", call)
        Write([Entry(layout.GATEWAY_PEM, content=pem, mode=0o600)]).run(ledger)


@frozen
class LoadGateway(Action):
    """Starts the gateway, or reloads it. systemd alone would not say why that fails."""

    verb: str = "reload-or-restart"

    def run(self, ledger: Ledger) -> None:
        try:
            services.Enable([layout.GATEWAY_SERVICE], self.verb).run(ledger)
        except HostError as error:
            said = services.journal(layout.GATEWAY_SERVICE, 30)
            causes = [line for line in said if line.startswith("the gateway cannot")]
            raise HostError(causes[-1] if causes else str(error)) from None
