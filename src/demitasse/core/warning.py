"""Warnings point to the line of the user's program, however deep in the package they arise."""

import os
import sys
import warnings
from pathlib import Path
from types import FrameType

from demitasse.core.errors import DemitasseWarning

_PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"


def warn(message: str) -> None:
    warnings.warn(message, DemitasseWarning, stacklevel=_user_frame()[1])


def user_line() -> tuple[str, int]:
    """The file and line of the call that led here from outside the package."""
    frame, _ = _user_frame()
    return frame.f_code.co_filename, frame.f_lineno


def _user_frame() -> tuple[FrameType, int]:
    """The first frame that is not ours, and its level, where this function's caller is 1."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and _is_ours(frame.f_code.co_filename):
        frame, level = frame.f_back, level + 1
    return frame, level


def _is_ours(file: str) -> bool:
    return file.startswith(_PACKAGE) or file.endswith("contextlib.py")
