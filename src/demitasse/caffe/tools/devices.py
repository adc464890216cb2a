"""What the commands make of `-gpu`."""

import platform
from argparse import Namespace

from demitasse.backends import devices
from demitasse.caffe import log, settings
from demitasse.caffe.errors import UsageError
from demitasse.caffe.tools.flags import listed
from demitasse.core.threads import get_threads
from demitasse.ranks.joining import joined
from demitasse.ranks.launch import become


def choose(gpu_flag: str) -> None:
    """Ask for a GPU, if the flag names any: the ranks on a host take them in turn."""
    _request(gpu_flag)
    card = devices.setting().card
    log.info("Use CPU." if card is None else f"Use GPU with device ID {card}: {devices.description(card)['Name']}")


def start_a_rank_for_each(gpu_flag: str, arguments: list[str]) -> None:
    """If the flag names several GPUs, run Python with these arguments once for each, in place of this process."""
    if len(numbers := _numbers(gpu_flag)) > 1 and not joined():
        settings.set_mode_gpu()
        become(arguments, list(map(devices.environment_for, numbers)))


def query(flags: Namespace) -> None:
    """`caffe device_query`"""
    log.info(f"Querying GPUs {flags.gpu}")
    for number in (numbers := _numbers(flags.gpu)):
        devices.request_gpu(number)
        for name, value in () if devices.cpu_stands_in() else devices.description(number).items():
            log.info(f"{name + ':':<31}{value}")
    if devices.cpu_stands_in() or not numbers:
        log.info(f"Nets run on the CPU ({platform.machine()}), in {get_threads()} threads.")


def _numbers(gpu_flag: str) -> list[int]:
    numbers = list(map(str, range(max(devices.gpu_count(), 1)))) if gpu_flag == "all" else listed(gpu_flag)
    if not all(number.isdecimal() for number in numbers):
        raise UsageError(f"-gpu is {gpu_flag!r}, but needs numbers such as 0 or 0,1, or `all`")
    return list(map(int, numbers))


def _request(gpu_flag: str) -> None:
    if numbers := _numbers(gpu_flag):
        settings.set_device(numbers[ranks.local_rank % len(numbers) if (ranks := joined()) else 0])
        settings.set_mode_gpu()
