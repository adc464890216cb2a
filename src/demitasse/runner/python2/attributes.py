"""The attributes that Python 3 dropped or changed. Each is a function from an object to what Python 2 gave."""

import configparser
import functools
import hashlib
import io
import subprocess
import tarfile
import tempfile
from collections.abc import Callable, ItemsView, KeysView, Mapping, ValuesView
from typing import Any

import lmdb
import numpy as np

from demitasse.runner.python2 import files, strings

_Getter = Callable[[Any], Any]


def _dropped(name: str, successor: str, make: _Getter) -> _Getter:
    """For objects that lack the name, but have its successor."""

    def get(owner: Any) -> Any:
        return getattr(owner, name) if hasattr(owner, name) or not hasattr(owner, successor) else make(owner)

    return get


def _changed(name: str, kind: Any, method: Callable[..., Any]) -> _Getter:
    """For objects of this kind, unless the program's own subclass has a method of that name."""

    def get(owner: Any) -> Any:
        if isinstance(owner, kind) and "<class>" not in _builtins_of(getattr(type(owner), name, None)):
            return functools.partial(method, owner)
        return getattr(owner, name)

    return get


def _builtins_of(function: object) -> Any:
    return getattr(function, "__builtins__", ())


def _listed(method: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
    result = method(*arguments, **named)
    return list(result) if isinstance(result, ItemsView | KeysView | ValuesView) else result


def _of_mappings(name: str) -> dict[str, _Getter]:
    def listing(owner: Any) -> Any:
        value = getattr(owner, name)
        if callable(value) and (isinstance(owner, Mapping | super) or owner is dict):
            return functools.partial(_listed, value)
        return value

    return {
        name: listing,
        f"iter{name}": _dropped(f"iter{name}", name, lambda owner: lambda *of: iter(getattr(owner, name)(*of))),
        f"view{name}": _dropped(f"view{name}", name, lambda owner: getattr(owner, name)),
    }


def sort(items: list[Any], cmp: Any = None, key: Any = None, reverse: bool = False) -> None:
    if cmp is None:
        list.sort(items, key=key, reverse=bool(reverse))
    else:
        ranked = functools.cmp_to_key(cmp)
        list.sort(items, key=lambda item: ranked(key(item) if key else item), reverse=bool(reverse))


def _extract_file(archive: tarfile.TarFile, member: Any) -> Any:
    file: Any = archive.extractfile(member)
    return file and files.Reader(file)


def _communicate(process: "subprocess.Popen[Any]", input: Any = None) -> tuple[Any, ...]:
    given = input if process.universal_newlines else strings.bytes_of(input)
    return tuple(map(strings.text_of, process.communicate(given)))


def _needing_bytes(name: str, kind: type) -> _Getter:
    def get(owner: Any) -> Any:
        method = getattr(owner, name)
        return strings.on_bytes(method) if isinstance(owner, kind) else method

    return get


def _parsing(name: str) -> _Getter:
    return lambda message: strings.on_bytes(getattr(message, name))


def _from_buffer(owner: Any) -> Any:
    if owner is not np:
        return owner.frombuffer
    return lambda buffer, *options, **named: np.frombuffer(strings.bytes_of(buffer), *options, **named)


def _write(file: Any) -> Any:
    """For the files that libraries open, such as `sys.stdout` and those of `tempfile`."""
    write = file.write
    real = file.file if isinstance(file, tempfile._TemporaryFileWrapper) else file
    if isinstance(real, io.TextIOBase):
        return lambda data: write(strings.text_of(data))
    if isinstance(real, io.BufferedIOBase | io.RawIOBase):
        return lambda data: write(strings.bytes_of(data))
    return write


CHANGED: dict[str, _Getter] = {
    **_of_mappings("items"),
    **_of_mappings("keys"),
    **_of_mappings("values"),
    "has_key": _dropped("has_key", "keys", lambda owner: owner.__contains__),
    "message": _dropped("message", "with_traceback", lambda error: error.args[0] if len(error.args) == 1 else ""),
    "next": _dropped("next", "__next__", lambda owner: owner.__next__),
    "xreadlines": _dropped("xreadlines", "readline", lambda file: file.__iter__),
    "sort": _changed("sort", list, sort),
    "decode": _changed("decode", (str, bytes), strings.decode),
    "encode": _changed("encode", (str, bytes), strings.encode),
    "read": _changed("read", files.File, files.read),
    "readline": _changed("readline", files.File, files.read_line),
    "readfp": _changed("readfp", configparser.RawConfigParser, configparser.RawConfigParser.read_file),
    "extractfile": _changed("extractfile", tarfile.TarFile, _extract_file),
    "communicate": _changed("communicate", subprocess.Popen, _communicate),
    "frombuffer": _from_buffer,
    "write": _write,
    "update": _needing_bytes("update", type(hashlib.sha256())),
    **{name: _needing_bytes(name, lmdb.Transaction) for name in ("delete", "get", "put")},
    **{name: _parsing(name) for name in ("FromString", "MergeFromString", "ParseFromString")},
}
