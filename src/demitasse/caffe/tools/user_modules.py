"""Users' own code in a command: the modules of `-layers`, and those that Python layers name."""

import importlib
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from demitasse.caffe import log
from demitasse.caffe.errors import NoSuchFileError
from demitasse.caffe.tools.flags import listed
from demitasse.core.errors import DemitasseError
from demitasse.runner import enabling
from demitasse.runner.python2 import hints, loading


@contextmanager
def loaded(layers_flag: str, py2: bool = False) -> Iterator[None]:
    """Run the flag's files and modules. Within the block, imports also search the working directory."""
    if py2:
        enabling.enable(py2=True)
    before = list(sys.path)
    _get_ahead_of_old_pycaffe()
    sys.path.append(os.getcwd())  # last, so that no file there hides a library that we import late
    try:
        for name in listed(layers_flag):
            try:
                if name.endswith(".py") or os.sep in name:
                    _run_file(Path(name).expanduser())
                else:
                    _import(name)
            except DemitasseError as error:
                raise type(error)(f"-layers {name}: {error}") from error
        yield
    except Exception as error:
        if not enabling.reads_python_2() and hints.suggests_python_2(error):
            log.warning("a layer's code looks like Python 2; try the flag -py2")
        raise
    finally:
        sys.path[:] = before


def _get_ahead_of_old_pycaffe() -> None:
    """Old scripts put a checkout's `python/` on PYTHONPATH. A layer's `import caffe` would find that, unbuilt."""
    whole = list(sys.path)
    sys.path[:] = [folder for folder in whole if not os.path.isfile(os.path.join(folder, "caffe", "pycaffe.py"))]
    try:
        if sys.path != whole:
            importlib.import_module("caffe")
    finally:
        sys.path[:] = whole


def _import(name: str) -> None:
    if not all(part.isidentifier() for part in name.split(".")):
        raise NoSuchFileError("that is neither a module's name nor the path of a .py file")
    try:
        importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # the module is there, and one of its own imports failed
        raise NoSuchFileError("there is no such module, on PYTHONPATH or in the working directory") from None


def _run_file(path: Path) -> None:
    if not path.is_file():
        raise NoSuchFileError("there is no such file")
    path = path.absolute()
    sys.path.append(str(path.parent))  # for the files beside it
    found = importlib.util.find_spec(path.stem) if path.stem.isidentifier() and path.stem not in sys.modules else None
    # Under its own name if that is free, so that a Python layer or another file that imports it gets this very module.
    name = path.stem if found and found.origin == str(path) else f"caffe_layers_{path.stem}"
    loader = (loading.Loader if enabling.reads_python_2() else importlib.machinery.SourceFileLoader)(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
