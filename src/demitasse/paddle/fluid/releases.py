"""Which release of PaddlePaddle this stands for, and calls that were already without effect in it."""

import re
from typing import Any

from demitasse.core.errors import ArgumentError
from demitasse.paddle import __version__


def _numbers(version: Any) -> list[int]:
    if not isinstance(version, str) or not re.fullmatch(r"\d+(\.\d+){0,3}", version):
        raise ArgumentError(f"require_version got {version!r}, but needs a version such as '1.7.0'")
    return [*map(int, version.split(".")), 0, 0, 0][:4]


def require_version(min_version: str, max_version: str | None = None) -> None:
    """Raise unless 1.8.5 is within these versions."""
    if (
        not _numbers(min_version)
        <= _numbers(__version__)
        <= _numbers(__version__ if max_version is None else max_version)
    ):
        needed = f"{min_version} or later" if max_version is None else f"{min_version} to {max_version}"
        raise ArgumentError(f"the program needs PaddlePaddle {needed}, but demitasse offers the API of {__version__}")


def memory_optimize(
    input_program: Any, skip_opt_set: Any = None, print_log: bool = False, level: int = 0, skip_grads: bool = True
) -> None:
    """It has no effect: the memory of every plan is shared out anyway."""
