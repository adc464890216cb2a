"""Devices."""

import os
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from demitasse.backends import devices
from demitasse.backends.selection import running_on
from demitasse.core.context import locating
from demitasse.core.errors import DTypeError
from demitasse.ops.rules import whole_number
from demitasse.paddle.processes import SELECTED_GPUS


@dataclass(frozen=True)
class CPUPlace:
    """The CPU, with all its cores."""

    def __repr__(self) -> str:
        return "CPUPlace"


@dataclass(frozen=True)
class CUDAPlace:
    """A GPU."""

    device_id: int

    def __post_init__(self) -> None:
        with locating("CUDAPlace"):
            whole_number(self.device_id, "device_id")
        devices.request_gpu(self.device_id)

    def __repr__(self) -> str:
        return f"CUDAPlace({self.device_id})"


Place = CPUPlace | CUDAPlace


def require_place(place: object, who: str) -> None:
    if not isinstance(place, Place | None):
        raise DTypeError(f"{who} got the place {place!r}, but needs fluid.CPUPlace() or fluid.CUDAPlace(0)")


def default_place() -> Place:
    """As in PaddlePaddle, a GPU if there is one."""
    card = devices.default_card()
    return CPUPlace() if card is None else CUDAPlace(card)


def running_at(place: Place) -> AbstractContextManager[None]:
    return running_on(getattr(place, "device_id", None))


def get_cuda_device_count() -> int:
    """The number of GPUs."""
    return devices.gpu_count()


def is_compiled_with_cuda() -> bool:
    """Whether a CUDAPlace can be used."""
    return get_cuda_device_count() > 0


def cpu_places(device_count: int | None = None) -> list[CPUPlace]:
    """As many as the variable CPU_NUM says, or one."""
    given = os.environ.get("CPU_NUM", "1") if device_count is None else device_count
    return [CPUPlace()] * whole_number(
        int(given) if isinstance(given, str) and given.isdecimal() else given, "CPU_NUM", 1
    )


def cuda_places(device_ids: int | Iterable[int] | None = None) -> list[CUDAPlace]:
    """By default, those that the variable FLAGS_selected_gpus lists, or else every GPU."""
    selected: list[Any] = [text.strip() for text in os.environ.get(SELECTED_GPUS, "").split(",") if text]
    every = [int(text) if text.isdecimal() else text for text in selected] or range(max(get_cuda_device_count(), 1))
    ids = every if device_ids is None else device_ids
    return list(map(CUDAPlace, ids if isinstance(ids, Iterable) else [ids]))
