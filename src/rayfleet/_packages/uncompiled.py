"""Which of an environment's folders get no bytecode. Compiling is half of installing."""

from collections.abc import Iterable

from packaging.utils import canonicalize_name

from rayfleet._packages.lock import Need

# Ray runs these only to build a job's runtime_env, which takes far longer than compiling them.
_TOOLS = ("pip", "virtualenv", "distlib", "python_discovery")
# Ray's libraries, under a package that they cannot be imported without.
_LIBRARIES = {
    "pyarrow": ("ray/data", "ray/rllib", "ray/train", "ray/tune"),
    "starlette": ("ray/llm", "ray/serve"),
}
# What comes with Ray's dependencies, and Ray itself never loads.
_NEVER_LOADED = (
    *("google/api_core", "google/auth", "google/oauth2", "proto", "pyasn1", "pyasn1_modules"),
    *("cffi", "cryptography", "pycparser", "pydantic/v1"),
)


def folders(need: Need, packages: Iterable[str]) -> list[str]:
    """Such a folder can still be imported, only more slowly."""
    present = set(map(canonicalize_name, packages))
    only_ray = not need.packages.wanted and "cryptography" not in need.requirements
    return [
        *_TOOLS,
        *(folder for name in _LIBRARIES if name not in present for folder in _LIBRARIES[name]),
        *(_NEVER_LOADED if only_ray else ()),
    ]
