"""Which kernels run."""

import functools
import os
from contextlib import AbstractContextManager, nullcontext

from demitasse.backends import devices
from demitasse.backends.base import Backend
from demitasse.backends.cpu.backend import CpuBackend, supported_builds
from demitasse.core import device
from demitasse.core.context import changed, context
from demitasse.core.errors import ArgumentError

_AS_IT_IS = nullcontext()


def available() -> list[str]:
    """The sets of kernels that this CPU can run, best first. The last is "reference", which is NumPy alone."""
    return [*supported_builds(), "reference"]


def current() -> str:
    """The set of kernels in use: that of `use`, else "cuda" on a GPU, else `DEMITASSE_KERNELS`, else the best."""
    return active_backend().name


def use(name: str) -> AbstractContextManager[None]:
    """Run this thread's ops on one of `available()` for the length of a block."""
    return changed(backend=_backend(name))


def running_on(card: int | None) -> AbstractContextManager[None]:
    """Run this thread's ops on a GPU, or with None on the CPU, for the length of a block. DEMITASSE_DEVICE wins."""
    if card is None and not device.is_wanted:
        return _AS_IT_IS
    setting = devices.setting_for(card)
    if setting.card is None and active_backend().device is None:
        return _AS_IT_IS
    return changed(backend=_backend_for(setting))


def active_backend() -> Backend:
    backend: Backend = context.backend or (_backend_for(devices.setting()) if device.is_wanted else _default())
    return backend


def wait() -> None:
    """Return when the device in use has done all that it was given. A stopwatch needs that."""
    if device.is_wanted and (in_use := active_backend().device):
        in_use.wait()


@functools.cache
def _backend_for(setting: devices.Setting) -> Backend:
    if setting.card is None:
        return _default()
    from demitasse.backends.cuda.backend import CudaBackend  # late, since it imports CuPy

    return CudaBackend(devices.opened(setting.card), _default(), setting.precision, setting.deterministic)


@functools.cache
def _default() -> Backend:
    return _backend(os.environ.get("DEMITASSE_KERNELS") or available()[0])


@functools.cache
def _backend(name: str) -> Backend:
    if name not in available():
        raise ArgumentError(f"got the kernels {name!r}, but this machine can run only: {', '.join(available())}")
    return Backend() if name == "reference" else CpuBackend(name)


device.active = lambda: active_backend().device
