"""Others' files and accounts, where ours would go."""

from collections.abc import Iterator

from rayfleet import _digest
from rayfleet import _layout as layout
from rayfleet._declare.spec import NodeSpec, Settings
from rayfleet._findings import Code, Finding, some_of
from rayfleet._plan.observed import Host, scratch_folders

_FIRST_LOGIN_UID = 1000
_OTHERS_MAY_ENTER = 0o001


def check(node: NodeSpec, host: Host, settings: Settings) -> Iterator[Finding]:
    for path in filter(host.has_foreign, _needed_paths(node, host, settings)):
        yield foreign(host, path)
    for folder in filter(host.has_foreign, (layout.ETC, layout.OPT, layout.ENVS, layout.LIBEXEC)):
        if not host.files[folder].mode & _OTHERS_MAY_ENTER:
            message = f"{folder} is someone else's, and the service could not enter it"
            hint = f"Move it away, or run `chmod o+x {folder}`."
            yield Finding(Code.FOREIGN_FILE, host.name, message, hint, subject=folder)
    if host.has_foreign(layout.HOME) and host.files[layout.HOME].owner != "ray":
        message = f"{layout.HOME} exists, and only the group ray can enter it until an uninstall"
        hint = "What is in it stays as it is. Move it if others must reach it."
        yield Finding(Code.FOREIGN_FILE, host.name, message, hint, "warning", layout.HOME)
    yield from _check_accounts(node, host)


def check_token(host: Host, head: Host, settings: Settings) -> Iterator[Finding]:
    """One that we did not make may stay if it is the cluster's, and is ours once a node uses it."""
    wanted = _digest.of_text(settings.token) if settings.token else head.checksum(layout.TOKEN)
    is_in_use = host.record and host.record.auth
    is_needed = settings.auth and host.checksum(layout.TOKEN) != wanted
    if host.has_foreign(layout.TOKEN) and is_needed and not is_in_use:
        yield foreign(host, layout.TOKEN)


def foreign(host: Host, path: str) -> Finding:
    hint = "Stop what uses it and move it away; rayfleet replaces only what it made."
    return Finding(Code.FOREIGN_FILE, host.name, f"{path} is someone else's", hint, subject=path)


def _needed_paths(node: NodeSpec, host: Host, settings: Settings) -> Iterator[str]:
    """The token and the lock are judged by their content, since a backup may have brought them."""
    yield from (layout.UNIT, layout.RECORD, layout.CLIENT_ENV, layout.SERVICE_ENV, layout.HOLD)
    yield from (layout.RAY_RUN, layout.CURRENT, layout.MADE, layout.UNDO, layout.WORKBENCH)
    yield from (layout.TEMP, layout.RUN, layout.CHECKS, *scratch_folders(node, settings))
    yield from (f"{layout.LIBEXEC}/{name}" for name in layout.SUPERVISOR_FILES)
    if settings.tls:
        yield from (layout.NODE_PEM, layout.CA_PEM, layout.NEXT_KEY)
    if settings.firewall:
        yield from (
            layout.RULES,
            layout.FIREWALL_UNIT,
            layout.FIREWALL_DROPIN,
            *[layout.PEERS] * node.is_head,
        )
    if node.failover:
        yield from (layout.HEADS, f"{layout.UNITS}/{layout.FORWARDER_SERVICE}")
        yield from (f"{layout.LIBEXEC}/{name}" for name in layout.FAILOVER_FILES)
    if node.failover and node.is_head:
        yield from (layout.STORE_PEM, layout.STORE, layout.HEAD_TEMP)
        yield from (f"{layout.UNITS}/{unit}" for unit in layout.HEAD_UNITS)
    if node.is_head:
        yield from (layout.GCS, layout.UNDERWAY)
        yield from (layout.AUTHORITY, layout.ISSUED) if settings.tls and not host.authority else ()
        for name, app in settings.apps.items():
            yield from (layout.app_env(name), f"{layout.UNITS}/{layout.app_service(name)}")
            if app.version:
                yield from (layout.app_spec(name), f"{layout.UNITS}/{layout.app_timer(name)}")
                yield from (f"{layout.LIBEXEC}/{file}" for file in layout.APP_FILES)
    if any(app.version for app in settings.apps.values()):
        yield layout.COPIES


def _check_accounts(node: NodeSpec, host: Host) -> Iterator[Finding]:
    accounts = host.accounts
    if node.uid not in (None, accounts.service_uid):
        is_foreign = accounts.service_uid is not None and not accounts.is_ours
        if accounts.uid_holder or is_foreign:
            cause = (
                f"{accounts.uid_holder} has that id"
                if accounts.uid_holder
                else f"the user ray, which rayfleet did not make, has {accounts.service_uid}"
            )
            message, hint = (
                f"ray_uid is {node.uid}, but {cause}",
                "Choose another, or change that user's with `usermod -u`.",
            )
            yield Finding(Code.USER_CONFLICT, host.name, message, hint)
    is_meant = accounts.is_ours or node.uid == accounts.service_uid
    if (accounts.service_uid or 0) >= _FIRST_LOGIN_UID and not is_meant:
        message = f"the user ray (uid {accounts.service_uid}) is a login; jobs would run as them"
        hint = "Rename the login and its group: `usermod -l NEW ray && groupmod -n NEW ray`."
        yield Finding(Code.USER_CONFLICT, host.name, message, hint)
    elif strangers := sorted(set(accounts.primary_members).difference(node.users or ())):
        yield Finding(
            Code.USER_CONFLICT,
            host.name,
            f"ray is the primary group of {some_of(strangers)}, who could read the token",
            "Give them another with `usermod -g GROUP LOGIN`, or list them in ray_users."
            if host.has_our_service
            else "Rename that group with `groupmod -n NEW ray`, or list them in ray_users.",
            "warning" if host.has_our_service else "error",
        )
