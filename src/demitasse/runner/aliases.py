"""What `import paddle`, `import caffe`, `import scipy.misc` and a missing `cv2` mean to an old program."""

import importlib
import importlib.util
import os
import pkgutil
import sys
from collections.abc import Sequence
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from demitasse.core.errors import ArgumentError
from demitasse.ranks.aligning import align_generators
from demitasse.ranks.joining import group

_OURS = "demitasse.paddle"
_INSTALLED = str(Path(__file__).parents[2])  # holds our `caffe`, beside `demitasse`


def install() -> None:
    for name in "paddle", "caffe":
        file = getattr(sys.modules.get(name), "__file__", None)
        if file and not Path(file).is_relative_to(_INSTALLED if name == "caffe" else Path(__file__).parents[1]):
            raise ArgumentError(f"another {name} is already imported, from {file}; restart, and call enable() first")
    sys.meta_path.insert(0, _FrontEnds())
    sys.meta_path.append(_Missing())


class _FrontEnds:
    """Comes before every other finder, so that nothing on `sys.path` can hide the front ends."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name == "caffe":
            return PathFinder.find_spec(name, [_INSTALLED])
        if name == "scipy.misc":
            return ModuleSpec(name, _Alias("demitasse.runner.scipy_pictures"))
        if name == "paddle":
            return ModuleSpec(name, _Alias(_OURS), is_package=True)
        if not name.startswith("paddle."):
            return None
        parent_name, _, last = name.rpartition(".")
        parent = sys.modules[parent_name]
        offered = getattr(parent, last, None)  # as paddle.v2.reader is paddle.reader
        real = offered.__name__ if isinstance(offered, ModuleType) else f"{parent.__name__}.{last}"
        if last == "__main__" and (found := importlib.util.find_spec(real)):  # `python -m` needs its code
            return importlib.util.spec_from_file_location(name, found.origin)
        if real in sys.modules or importlib.util.find_spec(real):
            return ModuleSpec(name, _Alias(real), is_package=True)
        if _only_asking():
            return None
        raise _unsupported(name, parent)


class _Alias(Loader):
    def __init__(self, real: str) -> None:
        self._real = real

    def exec_module(self, module: ModuleType) -> None:
        # Every rank is to make the same batches, unless the script was launched as one of its own trainers.
        if self._real == _OURS and (ranks := group()) and os.environ.get("PADDLE_TRAINERS_NUM", "1") == "1":
            align_generators(ranks)
        __import__(self._real)
        real = sys.modules[self._real]
        vars(real).setdefault("__path__", [])  # Python asks no finder about what lies below a plain module
        sys.modules[module.__name__] = real  # an import gives whatever it finds here afterwards


class _Missing:
    """Comes after every other finder, to say more than "No module named"."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        if name == "cv2" and not _only_asking():
            raise ModuleNotFoundError("No module named 'cv2'; get it with: pip install opencv-python", name=name)
        if name.startswith(f"{_OURS}.") and not _only_asking():  # `from paddle import x` looks under the real name
            raise _unsupported(name.removeprefix("demitasse."), sys.modules[name.rpartition(".")[0]])


def _only_asking() -> bool:
    """Whether the finder that calls this serves `importlib.util.find_spec`, whose callers expect None and no error."""
    return sys._getframe(3).f_globals.get("__name__") == "importlib.util"


def _unsupported(name: str, parent: ModuleType) -> ModuleNotFoundError:
    offered = getattr(parent, "__all__", None) or [found.name for found in pkgutil.iter_modules(parent.__path__)]
    return ModuleNotFoundError(importlib.import_module(f"{_OURS}.unsupported").refusal(name, offered), name=name)
