"""Runs as any Python of our environments starts, from `rayfleet.pth`. It must stay light."""

import os
import sys

TYPE_CHECKING = False  # importing `typing` would slow every start
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from typing import Any

# Ray has no hook that sees every job, task and actor. So these functions of ours extend these
# modules of Ray's, each as it is imported.
_EXTENSIONS = {
    "ray._private.worker": ("packages.pinning", "extend_drivers"),
    "ray.remote_function": ("packages.pinning", "extend_tasks"),
    "ray.actor": ("packages.pinning", "extend_actors"),
    "ray.util.placement_group": ("packages.pinning", "extend_placement_groups"),
    "ray.util.client.server.proxier": ("packages.pinning", "extend_client_sessions"),
    "ray.dashboard.modules.job.sdk": ("packages.submitting", "extend_job_client"),
    "ray._private.runtime_env.plugin": ("packages.plugin", "extend_agent"),
    "ray._private.runtime_env.pip": ("packages.plugin", "extend_pip"),
    "ray._private.runtime_env.uv": ("packages.plugin", "extend_uv"),
    "ray._private.runtime_env.virtualenv_utils": ("packages.plugin", "extend_cloning"),
}
# These reach further into Serve, and so extend only the release that they are tested with.
_SERVE_RELEASE = "2.61."
_SERVE_EXTENSIONS = {
    "ray.serve._private.deployment_scheduler": ("apps.spreading", "extend_scheduler"),
    "ray.serve._private.proxy": ("gateway.nearby", "extend_proxy"),
    "ray.serve._private.request_router.request_router": ("gateway.nearby", "extend_routing"),
}
_ARCHIVE = __file__.removesuffix("/rayfleet/_host/packages/startup.py")
_PR_SET_PTRACER, _ANY_PROCESS = 0x59616D61, -1


def run() -> None:
    _leave_the_link()
    if getattr(sys, "orig_argv", [])[1:5] == ["-m", "uv", "pip", "install"]:
        os.execv(sys.executable, [sys.executable, _ARCHIVE, "packages.uv_install", *sys.argv[1:]])
    if os.environ.get("RAY_DASHBOARD_ENABLE_PROFILING"):
        _allow_tracing()
    if not any(isinstance(finder, _Extender) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Extender())


def _leave_the_link() -> None:
    """Has a Python that was started through a link stay where it is when a run moves that link."""
    link, folder = sys.prefix, os.path.realpath(sys.prefix)
    sys.path[:] = dict.fromkeys(path.replace(f"{link}/", f"{folder}/", 1) for path in sys.path)
    sys.executable = sys.executable.replace(f"{link}/", f"{folder}/", 1)
    sys.prefix = sys.exec_prefix = folder


def _allow_tracing() -> None:
    """Lets other processes of the same user trace this one, as py-spy must."""
    import ctypes

    ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_long(_ANY_PROCESS), 0, 0, 0)


def wait_for_a_head_that_returns() -> None:
    """Has a driver outlast a restart of a head that keeps its state on disk, as nodes do."""
    from rayfleet._host.system import disk
    from rayfleet._host.wire import layout

    if disk.read_map(layout.RECORD).get("storage") == "disk":
        os.environ.setdefault("RAY_gcs_rpc_server_reconnect_timeout_s", "600")


def _extension_of(name: str) -> "tuple[str, str] | None":
    """Our module and its function that extend a module of Ray's."""
    if name in _SERVE_EXTENSIONS and sys.modules["ray"].__version__.startswith(_SERVE_RELEASE):
        return _SERVE_EXTENSIONS[name]
    return _EXTENSIONS.get(name)


class _Extender:
    def find_spec(self, name: str, path: "Sequence[str] | None", *_: object) -> "ModuleSpec | None":
        if name == "ray":
            from rayfleet._host.importing import use_archive

            use_archive(_ARCHIVE)  # or each of Ray's workers would compile our extensions
            wait_for_a_head_that_returns()  # Ray reads its settings as it is imported
        if not (extension := _extension_of(name)):
            return None
        from importlib import import_module
        from importlib.machinery import PathFinder

        if not (spec := PathFinder.find_spec(name, path)):
            return None
        loader: Any = spec.loader
        load, (ours, function) = loader.exec_module, extension

        def load_and_extend(module: object) -> None:
            load(module)
            getattr(import_module(f"rayfleet._host.{ours}"), function)(module)

        loader.exec_module = load_and_extend
        return spec
