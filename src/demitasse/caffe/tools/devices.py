"""What the commands make of `-gpu`."""

import platform
from argparse import Namespace

from demitasse.caffe import log, settings
from demitasse.caffe.errors import UsageError
from demitasse.caffe.tools.flags import listed
from demitasse.core.threads import get_threads


def choose(gpu_flag: str) -> int:
    """Ask for the GPUs that the flag names, if it names any, and return how many those are."""
    count = _request(gpu_flag)
    log.info("Use CPU.")
    return count


def query(flags: Namespace) -> None:
    """`caffe device_query`"""
    log.info(f"Querying GPUs {flags.gpu}")
    _request(flags.gpu)
    log.info(f"Nets run on the CPU ({platform.machine()}), in {get_threads()} threads.")


def _request(gpu_flag: str) -> int:
    numbers = ["0"] if gpu_flag == "all" else listed(gpu_flag)
    if not all(number.isdecimal() for number in numbers):
        raise UsageError(f"-gpu is {gpu_flag!r}, but needs numbers such as 0 or 0,1, or `all`")
    if numbers:
        settings.set_device(int(numbers[0]))
        settings.set_mode_gpu()
    return len(numbers)
