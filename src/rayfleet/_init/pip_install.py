"""Carry over what `pip install` commands ask for."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from rayfleet._init.draft import Draft, Group, NotCarriedError
from rayfleet._init.options import split_options
from rayfleet._init.shell import literal, shown

_OLDEST_RAY = Version("2.52.0")
_INDEX = ("-i", "--index-url")
_EXTRA_INDEX = "--extra-index-url"
# Every other option that takes a value is named, or its value would pass for a package.
_OTHER_VALUED = """
    -C -c -e -f -p -r -t --abi --build-constraint --cache-dir --cert --client-cert --config-settings
    --constraint --default-index --default-timeout --editable --exclude-newer --exists-action
    --extra --find-links --global-option --group --implementation --index --index-strategy
    --install-option --keyring-provider --link-mode --log --no-binary --only-binary --override
    --platform --prefix --prerelease --progress-bar --proxy --python --python-version --report
    --requirement --retries --root --root-user-action --src --target --timeout --torch-backend
    --trusted-host --upgrade-strategy --use-deprecated --use-feature
"""
_NEEDLESS = re.compile(
    r"-[Uqv]+|--(upgrade|quiet|verbose|user|system|no-cache(-dir)?|no-input|force-reinstall"
    r"|break-system-packages|disable-pip-version-check)"
)
_NOT_A_REQUIREMENT = "ray_pip_packages takes requirements such as NAME==1.0 or NAME @ URL"


@dataclass(frozen=True)
class PipInstall:
    """One `pip install`, with its words as the shell module gives them."""

    section: str
    arguments: Sequence[str]
    groups: Sequence[Group]


def carry_installs(draft: Draft, installs: Sequence[PipInstall]) -> None:
    indexes: list[str | None] = []
    for install in installs:
        try:
            options, rest = split_options(
                install.arguments, (*_INDEX, _EXTRA_INDEX, *_OTHER_VALUED.split())
            )
        except NotCarriedError as why:
            draft.leave(_origin(install, *install.arguments), why)
            continue
        indexes += list(_carry_options(draft, install, options)) or [None]
        for word in rest:
            try:
                _carry_word(draft, install, word)
            except NotCarriedError as why:
                draft.leave(_origin(install, word), why)
    _carry_index(draft, indexes)


def _carry_options(
    draft: Draft, install: PipInstall, options: dict[str, list[str]]
) -> Iterator[str]:
    """Yields the main index, which can be judged only beside that of the other installs."""
    for option, words in options.items():
        for word in words:
            try:
                if option in _INDEX:
                    yield literal(word)
                elif option == _EXTRA_INDEX:
                    _extend(draft, "ray_pip_extra_index_urls", literal(word))
                else:
                    raise NotCarriedError(_reason(option))
            except NotCarriedError as why:
                draft.leave(_origin(install, option, word), why)


def _carry_index(draft: Draft, indexes: Sequence[str | None]) -> None:
    match list(dict.fromkeys(indexes)):
        case [str(only)]:
            draft.cluster["ray_pip_index_url"] = only
        case several:
            for index in filter(None, several):
                draft.leave(
                    f"pip install --index-url {index}",
                    "only some packages came from it, and a cluster has one main index; "
                    "ray_pip_extra_index_urls takes others",
                )


def _carry_word(draft: Draft, install: PipInstall, word: str) -> None:
    if _NEEDLESS.fullmatch(word):
        return
    if word.startswith("-"):
        raise NotCarriedError(_reason(word))
    requirement = _requirement(literal(word))
    if canonicalize_name(requirement.name) == "ray":
        _carry_ray(draft, requirement, _origin(install, word))
        return
    for group in install.groups:
        _add_package(group.variables.setdefault("ray_pip_packages", []), requirement)


def _requirement(text: str) -> Requirement:
    try:
        requirement = Requirement(text)
    except InvalidRequirement as error:
        raise NotCarriedError(_NOT_A_REQUIREMENT) from error
    if requirement.name.endswith((".whl", ".tar.gz", ".zip")):
        raise NotCarriedError(_NOT_A_REQUIREMENT)
    return requirement


def _add_package(packages: list[str], new: Requirement) -> None:
    """As with pip, a later version replaces an earlier one, and a bare name changes nothing."""
    for position, old in enumerate(packages):
        if _identity(Requirement(old)) == _identity(new):
            if new.specifier or new.url:
                packages[position] = str(new)
            return
    packages.append(str(new))


def _identity(requirement: Requirement) -> object:
    return canonicalize_name(requirement.name), requirement.extras, requirement.marker


def _carry_ray(draft: Draft, ray: Requirement, origin: str) -> None:
    if extras := sorted(ray.extras - {"default"}):
        _extend(draft, "ray_extras", "default", *extras)
    match list(ray.specifier):
        case [] if not ray.url:
            pass
        case [pin] if pin.operator == "==" and not pin.version.endswith("*"):
            if (version := Version(pin.version)) < _OLDEST_RAY:
                raise NotCarriedError(
                    f"rayfleet needs Ray {_OLDEST_RAY} or later, and will use its default version"
                )
            full = f"{version}.0" if re.fullmatch(r"\d+\.\d+", str(version)) else str(version)
            draft.put(draft.cluster, "ray_version", full, origin)
        case _:
            raise NotCarriedError("ray_version takes one exact release; the default will be used")


def _extend(draft: Draft, variable: str, *items: str) -> None:
    draft.cluster[variable] = list(dict.fromkeys([*draft.cluster.get(variable, []), *items]))


def _reason(option: str) -> str:
    if option in ("-r", "--requirement"):
        return "that file is on the hosts; copy its lines into ray_pip_packages"
    return "no variable stands for this option"


def _origin(install: PipInstall, *words: str) -> str:
    return f"{install.section}: pip install {shown(*words)}"
