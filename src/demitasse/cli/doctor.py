"""`demitasse doctor`: what is installed, and what this machine offers."""

import os
import platform
from collections.abc import Callable, Iterator
from functools import partial
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

import demitasse
from demitasse import backends, data
from demitasse.backends import devices
from demitasse.cli.terminal import say
from demitasse.core.errors import DemitasseError
from demitasse.core.extras import install_command
from demitasse.core.limits import machine_bytes

_FOR_DEVELOPERS = "dev", "docs"


def report() -> None:
    """A bad setting spoils only its own line, since that is when people ask."""
    for title, finding in _findings():
        try:
            text = finding()
        except DemitasseError as error:
            text = f"error: {error}"
        say(f"{title:<14}{text}")


def _findings() -> Iterator[tuple[str, Callable[[], object]]]:
    yield "demitasse", lambda: f"{demitasse.__version__}, in {Path(demitasse.__file__).parent}"
    yield "Python", lambda: f"{platform.python_version()}, on {platform.platform()}"
    yield "libraries", lambda: _versions(_needed(""))
    yield "kernels", lambda: f"{backends.current()} (this CPU can run {', '.join(backends.available())})"
    yield "threads", demitasse.get_threads
    yield "memory", lambda: f"{machine_bytes() / 2**30:.1f} GiB"
    yield "GPU", devices.summary
    for extra in metadata.metadata("demitasse").get_all("Provides-Extra", []):
        if extra not in _FOR_DEVELOPERS:
            yield f"extra {extra}", partial(_state_of, extra)
    yield "data folder", data.get_data_home
    yield "settings", _settings


def _settings() -> str:
    return " ".join(f"{name}={value}" for name, value in os.environ.items() if name.startswith("DEMITASSE_")) or "none"


def _needed(extra: str) -> list[Requirement]:
    requirements = map(Requirement, metadata.requires("demitasse") or [])
    return [each for each in requirements if not each.marker or each.marker.evaluate({"extra": extra})]


def _state_of(extra: str) -> str:
    needed = [each for each in _needed(extra) if each not in _needed("")]
    lacking = [each.name for each in needed if not _version(each.name)]
    return f"lacks {', '.join(lacking)}: {install_command(extra)}" if lacking else _versions(needed)


def _versions(requirements: list[Requirement]) -> str:
    return ", ".join(map(_described, requirements))


def _described(requirement: Requirement) -> str:
    version = _version(requirement.name)
    fits = version and requirement.specifier.contains(version, prereleases=True)
    return f"{requirement.name} {version or 'is missing'}" + ("" if fits else f" (needs {requirement.specifier})")


def _version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None
