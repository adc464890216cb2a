"""What becomes of a program's request for a GPU, in every front end."""

import functools
import os
import warnings

from demitasse.core.errors import ArgumentError, DemitasseWarning


def choose(device: str) -> None:
    """Send all requests to this device, here and in the processes that this one starts."""
    os.environ["DEMITASSE_DEVICE"] = _checked(device, "the device")


def cpu_stands_in() -> bool:
    """Whether the user has sent requests for a GPU to the CPU."""
    device = os.environ.get("DEMITASSE_DEVICE")
    return bool(device and _checked(device, "DEMITASSE_DEVICE"))


def gpu_count() -> int:
    """The number of GPUs that a program is told of."""
    return int(cpu_stands_in())


def request_gpu() -> None:
    """Raise, since there is no GPU back end, unless the user has sent such requests to the CPU."""
    if not cpu_stands_in():
        raise ArgumentError(
            "a GPU was asked for, but this version of demitasse runs on the CPU only. "
            "Set DEMITASSE_DEVICE=cpu, or use `demitasse run --device cpu`, to run the program there as it is"
        )
    _give_notice()


@functools.cache  # Python forgets what it has warned of whenever any library touches the filters
def _give_notice() -> None:
    warnings.warn("DEMITASSE_DEVICE is cpu, so the CPU stands in for the GPU", DemitasseWarning, stacklevel=1)


def _checked(device: str, what: str) -> str:
    if device != "cpu":
        raise ArgumentError(f"{what} is {device!r}, but this version of demitasse has only 'cpu'")
    return device
