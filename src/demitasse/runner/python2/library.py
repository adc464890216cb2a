"""`import`, as Python 2 had it: a package's own modules come first, and the standard ones are as they were."""

import base64
import binascii
import builtins
import configparser
import functools
import hashlib
import importlib
import importlib.util
import itertools
import math
import os
import string
import struct
import subprocess
import sys
import zlib
from collections.abc import Sequence
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

from demitasse.runner.python2 import files, fixers, loading, operations, pickles
from demitasse.runner.python2.strings import Bytes, on_bytes, text_of

# The modules among which an old one's names are now found.
SUCCESSORS: dict[str, list[str]] = {
    **fixers.MOVED_MODULES,
    "UserDict": ["collections"],
    "exceptions": ["builtins"],
    "md5": ["hashlib"],
}


def _on_bytes(module: ModuleType, names: str, result: Any = Bytes) -> dict[str, Any]:
    return {name: on_bytes(getattr(module, name), result) for name in names.split()}


def _load_source(name: str, path: str, file: object = None) -> ModuleType:
    module = sys.modules.setdefault(name, ModuleType(name))
    module.__file__ = path
    loading.execute(path, vars(module))
    return module


_PICKLE: dict[str, Any] = {"load": pickles.load, "loads": pickles.loads}
_STRING_METHODS = "capitalize count find lower lstrip replace rfind rstrip split strip upper zfill"
_TYPES = {old: getattr(builtins, new) for old, new in fixers.TYPE_NAMES.items()}
_CHANGES: dict[str, dict[str, Any]] = {
    "ConfigParser": {"SafeConfigParser": configparser.ConfigParser},
    "StringIO": {"StringIO": files.StringIO},
    "base64": _on_bytes(base64, "b64decode urlsafe_b64decode")
    | _on_bytes(base64, "b64encode urlsafe_b64encode", text_of)
    | {"decodestring": on_bytes(base64.decodebytes), "encodestring": on_bytes(base64.encodebytes, text_of)},
    "binascii": _on_bytes(binascii, "crc32 unhexlify") | _on_bytes(binascii, "b2a_hex hexlify", text_of),
    "bz2": {"BZ2File": files.BZ2File},
    "cPickle": _PICKLE,
    "cStringIO": {"StringIO": files.StringIO},
    "gzip": {"GzipFile": files.GzipFile, "open": files.GzipFile},
    "hashlib": _on_bytes(hashlib, "md5 sha1 sha224 sha256 sha384 sha512"),
    "imp": {"load_source": _load_source},
    "itertools": {
        "ifilter": filter,
        "ifilterfalse": itertools.filterfalse,
        "imap": map,
        "izip": zip,
        "izip_longest": itertools.zip_longest,
    },
    "math": {"ceil": lambda x: float(math.ceil(x)), "floor": lambda x: float(math.floor(x))},
    "md5": {"md5": on_bytes(hashlib.md5), "new": on_bytes(hashlib.md5)},
    "operator": {"div": operations.divide, "idiv": operations.divide_in_place},
    "os": {"fdopen": files.open_file, "getcwdu": os.getcwd},
    "pickle": _PICKLE,
    "string": {name: getattr(str, name) for name in _STRING_METHODS.split()}
    | {name: getattr(string, f"ascii_{name}") for name in ("letters", "lowercase", "uppercase")}
    | {"atof": float, "atoi": int, "join": lambda words, sep=" ": sep.join(words), "maketrans": str.maketrans},
    "struct": _on_bytes(struct, "pack unpack unpack_from"),
    "subprocess": {"check_output": lambda *given, **named: text_of(subprocess.check_output(*given, **named))},
    "sys": {"exc_clear": lambda: None, "maxint": sys.maxsize, "setdefaultencoding": lambda encoding: None},
    "types": _TYPES | {"StringType": str, "StringTypes": (str,)},
    "zlib": _on_bytes(zlib, "adler32 compress crc32 decompress"),
}


class OldModule(ModuleType):
    """A standard module as the program sees it. The real one stays as it is, for everyone else."""

    _successors: list[ModuleType]

    def __init__(self, name: str) -> None:
        super().__init__(name)
        successors = [importlib.import_module(new) for new in SUCCESSORS.get(name, [name])]
        vars(self).update(_CHANGES.get(name, {}), _successors=successors)

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            offered = (getattr(module, "__all__", vars(module)) for module in self._successors)
            return [name for name in itertools.chain(vars(self), *offered) if not name.startswith("_")]
        for module in self._successors:
            if hasattr(module, name):
                return getattr(module, name)
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")

    def __setattr__(self, name: str, value: object) -> None:
        vars(self).pop(name, None)
        setattr(self._successors[0], name, value)


@functools.cache
def _old_module(name: str) -> OldModule | None:
    if name in SUCCESSORS and name not in sys.stdlib_module_names and importlib.util.find_spec(name):
        return None  # the program has a module of that name
    return OldModule(name)


def import_module(
    name: str,
    globals: dict[str, Any] | None = None,
    locals: object = None,
    fromlist: Sequence[str] | None = (),
    level: int = 0,
) -> ModuleType:
    """The program's `__import__`."""
    first = name.partition(".")[0]
    from_statement = not isinstance(fromlist, list)  # C code imports with a list, and means the absolute name
    if (level == -1 or (level == 0 and from_statement)) and _is_sibling(first, globals or {}):
        level = 1
    if level <= 0 and (name in SUCCESSORS or name in _CHANGES) and (old := _old_module(name)):
        return old
    module = __import__(name, globals, None, fromlist, max(level, 0))
    return (
        level <= 0 and not fromlist and first in _CHANGES and _old_module(first)
    ) or module  # as in `import os.path`


def _is_sibling(name: str, importer: dict[str, Any]) -> bool:
    package = sys.modules.get(importer.get("__package__") or "")
    if package is None or "absolute_import" in importer:
        return False
    found = PathFinder.find_spec(name, package.__path__)
    return found is not None and found.origin is not None
