"""Which files are Python 2, and how they get to run."""

import functools
import io
import os
import sys
import sysconfig
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Any


@functools.cache
def install() -> None:
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _OwnModules())
    sys.path_hooks.append(_Script)
    for stream in sys.stdin, sys.stdout:
        if isinstance(stream, io.TextIOWrapper) and not stream.closed:
            stream.reconfigure(encoding="utf-8", errors="surrogateescape")  # bytes passed through, in any locale


class Loader(SourceFileLoader):
    """Translates a file each time that it is run, and leaves no bytecode for Python 3 to mistake for its own."""

    def get_code(self, fullname: str) -> CodeType:
        # Code takes its built-in names from where it starts to run, and `runpy` does not let a loader prepare that.
        start = f"__import__('sys').modules[{__name__!r}].execute({self.path!r}, globals())"
        return compile(start, __file__, "exec")


def execute(path: str, namespace: dict[str, Any]) -> None:
    from demitasse.runner.python2 import builtin_names, translation  # the parser takes a while to load

    if sys.path[:1] == [path]:  # `_Script` found it; now make all look as it does for any script
        sys.path[0] = os.path.dirname(os.path.realpath(path))
        namespace.update(__spec__=None, __package__=None, __cached__=None)
    builtin_names.run(translation.read_source(path), path, namespace)


class _Script:
    """Python asks its path hooks about the script that it is to run, in case that is an archive with a `__main__`."""

    def __init__(self, path: str) -> None:
        if not os.path.isfile(path) or path.endswith(".pyc"):
            raise ImportError("not a script", path=path)
        self._path = path

    def find_spec(self, name: str, target: object = None) -> ModuleSpec | None:
        if name != "__main__":
            return None
        return ModuleSpec(name, Loader(name, self._path), origin=self._path)


class _OwnModules:
    """Finds the modules that belong to the program: all but the installed ones."""

    def __init__(self) -> None:
        given = {os.path.abspath(folder) for folder in ["", *os.environ.get("PYTHONPATH", "").split(os.pathsep)]}
        self._installed = {os.path.abspath(folder) for folder in sys.path} - given
        self._installed |= {sysconfig.get_path("stdlib"), str(Path(__file__).parents[3])}

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec and spec.origin and type(spec.loader) is SourceFileLoader and self._is_own(name, Path(spec.origin)):
            spec.loader = Loader(name, spec.origin)
        return spec

    def _is_own(self, name: str, file: Path) -> bool:
        top = sys.modules.get(name.partition(".")[0]) if "." in name else None
        if getattr(top, "__file__", None):  # a package is of one language
            return isinstance(getattr(top, "__loader__", None), Loader)
        depth = name.count(".") + (file.stem == "__init__")
        folder = file.absolute().parents[min(depth, len(file.absolute().parents) - 1)]
        script = getattr(sys.modules.get("__main__"), "__file__", None)
        if script and folder == Path(script).resolve().parent:
            return True
        return str(folder) not in self._installed and not any(folder.glob("*.dist-info"))
