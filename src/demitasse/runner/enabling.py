"""Making a process, and those that it starts, fit for old programs."""

import functools
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from demitasse.backends import devices
from demitasse.ranks.launch import launched
from demitasse.runner import aliases, old_names, tracebacks
from demitasse.runner.python2 import loading, notebooks

_STARTUP = str(Path(__file__).with_name("startup"))
_PY2 = "_DEMITASSE_PY2"  # how a process tells those that it starts
_STARTED = "_DEMITASSE_RUN"  # the id of the process that `demitasse run` became, and its folder then
SAME_HASHES = {"PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED") or "0"}  # so that ranks order a set of words alike


def enable(*, py2: bool = False, device: str | None = None) -> None:
    """Do for this process what `demitasse run` does for a script. Call it at the top of a notebook.

    With `py2`, the program's own modules are read as Python 2, and so are a notebook's later cells. `device`, which is
    "cpu", "cuda" or "cuda:N", runs the program there, whatever it asks for. All of it lasts until the process ends,
    and holds in the Python processes that it starts.
    """
    _pass_on(py2, device)
    _install()
    if py2:
        loading.install()
        notebooks.translate_cells()


def launch(
    script: str, arguments: Sequence[str], *, py2: bool, device: str | None, is_module: bool = False
) -> NoReturn:
    """Become `python SCRIPT ARGUMENTS`. Signals, exit status and the rest are then Python's own."""
    os.environ.pop(_PY2, None)
    _pass_on(py2, device)
    os.environ[_STARTED] = f"{os.getpid()} {os.getcwd()}"
    os.environ.update(SAME_HASHES if launched() else {})
    sys.stdout.flush()
    os.execv(sys.executable, [sys.executable, "-m" if is_module else "--", script, *arguments])


def starting_folder() -> str | None:
    """Where `demitasse run` started this very process, if it did."""
    process, _, folder = os.environ.get(_STARTED, "").partition(" ")
    return folder if process == str(os.getpid()) else None


def inherit() -> None:
    """What a new process does before its program begins."""
    enable(py2=reads_python_2())


def reads_python_2() -> bool:
    return _PY2 in os.environ


def _pass_on(py2: bool, device: str | None) -> None:
    if device is not None:
        devices.choose(device)
    if devices.cpu_stands_in():
        os.environ["CUDA_VISIBLE_DEVICES"] = "0"  # scripts count their devices by its commas
    if py2:
        os.environ[_PY2] = "1"
    folders = os.environ["PYTHONPATH"].split(os.pathsep) if os.environ.get("PYTHONPATH") else []
    os.environ["PYTHONPATH"] = os.pathsep.join([_STARTUP, *(folder for folder in folders if folder != _STARTUP)])


@functools.cache
def _install() -> None:
    aliases.install()
    old_names.restore()
    tracebacks.install(reads_python_2)
