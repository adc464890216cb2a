"""Which kernels run."""

import functools
import os
from contextlib import AbstractContextManager

from demitasse.backends.base import Backend
from demitasse.backends.cpu.backend import CpuBackend, supported_builds
from demitasse.core.context import changed, context
from demitasse.core.errors import ArgumentError


def available() -> list[str]:
    """The sets of kernels that this machine can run, best first. The last is "reference", which is NumPy alone."""
    return [*supported_builds(), "reference"]


def current() -> str:
    """The set of kernels in use: that of `use`, else `DEMITASSE_KERNELS`, else the best."""
    return active_backend().name


def use(name: str) -> AbstractContextManager[None]:
    """Run this thread's ops on one of `available()` for the length of a block."""
    return changed(backend=_backend(name))


def active_backend() -> Backend:
    backend: Backend = context.backend or _default()
    return backend


@functools.cache
def _default() -> Backend:
    return _backend(os.environ.get("DEMITASSE_KERNELS") or available()[0])


@functools.cache
def _backend(name: str) -> Backend:
    if name not in available():
        raise ArgumentError(f"got the kernels {name!r}, but this machine can run only: {', '.join(available())}")
    return Backend() if name == "reference" else CpuBackend(name)
