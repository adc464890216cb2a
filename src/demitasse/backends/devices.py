"""What becomes of a program's request for a GPU."""

import os
import warnings

from demitasse.core.errors import ArgumentError, DemitasseWarning


def request_gpu() -> None:
    """Raise, since there is no GPU back end, unless the user has sent such requests to the CPU."""
    if os.environ.get("DEMITASSE_DEVICE") != "cpu":
        raise ArgumentError(
            "a GPU was asked for, but this version of demitasse runs on the CPU only. "
            "Set DEMITASSE_DEVICE=cpu to run the program there as it is"
        )
    warnings.warn("DEMITASSE_DEVICE is cpu, so the CPU stands in for the GPU", DemitasseWarning, stacklevel=1)
