"""Carry over what `pip install` commands ask for."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from rayfleet._declare.spec import Settings
from rayfleet._host.frozen import frozen
from rayfleet._init.draft import ALL, Draft, NotCarriedError, Part, advice
from rayfleet._init.options import split_options
from rayfleet._init.shell import literal, shown

_INDEX = ("--index-url", "-i", "--default-index")
_EXTRA_INDEX = ("--extra-index-url", "--index")
INDEX_VARIABLES = {
    **dict.fromkeys(("PIP_INDEX_URL", "UV_INDEX_URL", "UV_DEFAULT_INDEX"), _INDEX[0]),
    **dict.fromkeys(("PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_INDEX"), _EXTRA_INDEX[0]),
}
_PYPI = re.compile(r"https://pypi\.(python\.)?org/simple/?")
_VENDOR = re.compile(r"pytorch|nvidia|/whl\b")
# Every other option that takes a value is named, or its value would pass for a package.
_OTHER_VALUED = """
    -C -c -e -f -p -r -t --abi --build-constraint --cache-dir --cert --client-cert --config-settings
    --constraint --default-timeout --editable --exclude-newer --exists-action
    --extra --find-links --global-option --group --implementation --index-strategy
    --install-option --keyring-provider --link-mode --log --no-binary --only-binary --override
    --platform --prefix --prerelease --progress-bar --proxy --python --python-version --report
    --requirement --retries --root --root-user-action --src --target --timeout --torch-backend
    --trusted-host --upgrade-strategy --use-deprecated --use-feature
"""
_NEEDLESS = re.compile(
    r"-[Uqv]+|--(upgrade|quiet|verbose|user|system|no-cache(-dir)?|no-input|force-reinstall"
    r"|break-system-packages|disable-pip-version-check)"
)
_OPTIONS = {
    r"-r|--requirement": "that file is on the hosts; copy its lines into ray_pip_packages",
    r"-c|--constraint": "that file is on the hosts; pin the versions in ray_pip_packages",
    r"-e|--editable": "that folder is on the hosts; give ray_pip_packages the controller's copy",
    r"-f|--find-links|--no-index": "ray_wheelhouse takes a folder of wheels on the controller",
    r"-p|--python": "ray_python names the Python",
    r"--torch-backend": "name PyTorch's index in ray_pip_extra_index_urls",
}
_ANY_OPTION = "no variable stands for this option"
_NOT_A_REQUIREMENT = (
    "ray_pip_packages takes requirements such as NAME==1.0 or NAME @ git+URL, and local wheels"
)


@frozen
class PipCall:
    """One `pip install` or `pip config`, with its words as the shell module gives them."""

    section: str
    name: str
    arguments: Sequence[str]
    environment: Mapping[str, str]
    groups: Sequence[str]

    def origin(self, *words: str) -> str:
        return f"{self.section}: {shown(self.name, *words)}"


def carry_pip(draft: Draft, calls: Sequence[PipCall]) -> None:
    wants = _Wants(draft)
    for call in calls:
        with draft.part(ALL, call.origin(*call.arguments)):
            if call.name == "pip config":
                wants.configure(call)
            else:
                wants.install(call)
    wants.propose_indexes()
    wants.propose_extras()
    for requirement, part in wants.rays:  # after the extras, so that it gives way to Serve
        with draft.part(ALL, part.origin):
            _propose_version(part, requirement)
    for requirement, part in wants.packages.values():
        part.propose("ray_pip_packages", [str(requirement)])


@dataclass
class _Wants:
    """What all the calls ask for. Each thing can be judged only beside the others."""

    draft: Draft
    packages: dict[object, tuple[Requirement, Part]] = field(default_factory=dict)
    rays: list[tuple[Requirement, Part]] = field(default_factory=list)
    extras: dict[str, Part] = field(default_factory=dict)
    indexes: dict[str, Part] = field(default_factory=dict)
    have_ray: set[str] = field(default_factory=set)
    """The indexes that stood in for PyPI when Ray was installed."""

    def configure(self, call: PipCall) -> None:
        match [word for word in call.arguments if not word.startswith("--")]:
            case ["set", "global.index-url" | "global.extra-index-url" as key, word]:
                option = f"--{key.removeprefix('global.')}"
                self.have_ray.update(self._read_option(call, option, word))
            case _:
                raise NotCarriedError(_ANY_OPTION)

    def install(self, call: PipCall) -> None:
        given, rest = split_options(
            call.arguments, (*_INDEX, *_EXTRA_INDEX, *_OTHER_VALUED.split())
        )
        inherited = [
            (option, call.environment[name])
            for name, option in INDEX_VARIABLES.items()
            if name in call.environment
        ]
        main = [url for pair in [*inherited, *given] for url in self._read_option(call, *pair)]
        for word in rest:
            if _NEEDLESS.fullmatch(word):
                continue
            with self.draft.part(ALL, call.origin(word)) as part:
                requirement = _requirement(word)
                if canonicalize_name(requirement.name) == "ray":
                    self.have_ray.update(main[-1:])
                    self.extras |= dict.fromkeys(sorted(requirement.extras), part)
                    self.rays.append((requirement, part))
                else:
                    for group in call.groups:
                        self._add(requirement, Part(self.draft, group, part.origin))

    def _read_option(self, call: PipCall, option: str, word: str) -> Iterator[str]:
        """Yields the index that the option puts in PyPI's place."""
        with self.draft.part(ALL, call.origin(option, word)) as part:
            if option not in (*_INDEX, *_EXTRA_INDEX):
                raise NotCarriedError(advice(_OPTIONS, option, _ANY_OPTION))
            for url in literal(word).split():
                self.indexes[url] = part
                if option in _INDEX:
                    yield url

    def _add(self, new: Requirement, part: Part) -> None:
        """As with pip, a later version replaces an earlier one, and a bare name changes nothing."""
        identity = part.scope, canonicalize_name(new.name), frozenset(new.extras), str(new.marker)
        if new.specifier or new.url or identity not in self.packages:
            self.packages[identity] = new, part

    def propose_indexes(self) -> None:
        """An index replaces PyPI only if Ray came from it: a vendor's has its own wheels alone."""
        others = {url: part for url, part in self.indexes.items() if not _PYPI.fullmatch(url)}
        is_pypi_named = len(others) < len(self.indexes)
        for url, part in others.items():
            if url in self.have_ray and not _VENDOR.search(url) and not is_pypi_named:
                part.propose("ray_pip_index_url", url)
            else:
                part.propose("ray_pip_extra_index_urls", [url])

    def propose_extras(self) -> None:
        """The extra `default` is what brings the dashboard."""
        extras = {extra: part for extra, part in self.extras.items() if extra != "default"}
        if flag := self.draft.no_dashboard:
            flag.propose("ray_extras", [])
            if Settings(extras=tuple(extras)).has_dashboard:
                flag.leave(f"ray_extras has {', '.join(extras)}, which brings the dashboard")
        for extra, part in extras.items():
            part.propose("ray_extras", [extra] if flag else ["default", extra])


def _requirement(word: str) -> Requirement:
    if word.startswith("-"):
        raise NotCarriedError(advice(_OPTIONS, word, _ANY_OPTION))
    try:
        requirement = Requirement(literal(word))
    except (ValueError, SyntaxError, RecursionError) as error:  # the last two from a marker
        raise NotCarriedError(_NOT_A_REQUIREMENT) from error
    if requirement.name.endswith((".whl", ".tar.gz", ".zip")):
        raise NotCarriedError(_NOT_A_REQUIREMENT)
    return requirement


def _propose_version(part: Part, ray: Requirement) -> None:
    match list(ray.specifier):
        case [] if not ray.url:
            pass
        case [pin] if pin.operator == "==" and not pin.version.endswith("*"):
            part.propose("ray_version", re.sub(r"^\d+\.\d+$", r"\g<0>.0", pin.version))
        case _:
            raise NotCarriedError("ray_version takes one exact release; the default will be used")
