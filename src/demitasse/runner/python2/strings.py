"""Python 2's `str` was both text and bytes. Ours is text, and keeps any other byte as a surrogate, so none is lost."""

import codecs
import functools
import re
from collections.abc import Callable
from typing import Any

_RAW_BYTE = re.compile("[\udc80-\udcff]")


def text_of(data: Any) -> Any:
    """Bytes as text: UTF-8 if all of them are, or else one character for each, so that offsets hold."""
    if not isinstance(data, bytes):
        return data
    try:
        return data.decode("ascii" if b"\0" in data else "utf-8")
    except UnicodeDecodeError:
        return data.decode("ascii", "surrogateescape")


def bytes_of(text: Any) -> Any:
    return text.encode("utf-8", "surrogateescape") if isinstance(text, str) else text


def decode(text: str | bytes, encoding: str = "utf-8", errors: str = "strict") -> Any:
    codec = _codec(encoding)
    if isinstance(text, str) and codec._is_text_encoding and not text.isascii() and not _RAW_BYTE.search(text):
        return text  # it was decoded on its way in
    return text_of(codec.decode(bytes_of(text), errors)[0])


def encode(text: str | bytes, encoding: str = "utf-8", errors: str = "strict") -> Any:
    codec = _codec(encoding)
    return text_of(codec.encode(text_of(text) if codec._is_text_encoding else bytes_of(text), errors)[0])


def _codec(encoding: str) -> Any:
    return codecs.lookup("unicode_escape" if encoding in ("string_escape", "string-escape") else encoding)


class Bytes(bytes):
    """What a binary file or `struct.pack` gives: bytes that also meet strings as their equals."""

    __hash__ = bytes.__hash__

    def __eq__(self, other: object) -> bool:
        return super().__eq__(bytes_of(other))

    def __ne__(self, other: object) -> bool:
        return super().__ne__(bytes_of(other))

    def __contains__(self, part: Any) -> bool:
        return super().__contains__(bytes_of(part))

    def __add__(self, other: Any) -> "Bytes":
        return Bytes(super().__add__(bytes_of(other)))

    def __radd__(self, other: Any) -> "Bytes":
        return Bytes(bytes_of(other) + bytes(self))

    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        return Bytes(part if isinstance(index, slice) else [part])

    def __iter__(self) -> Any:
        return (Bytes([byte]) for byte in super().__iter__())

    def __reduce__(self) -> Any:
        return bytes, (bytes(self),)  # so that a pickle does not depend on us

    def __str__(self) -> str:
        return str(text_of(self))


def _searching(name: str) -> Callable[..., Any]:
    def search(data: Bytes, part: Any, *options: Any) -> Any:
        return getattr(bytes, name)(
            data, tuple(map(bytes_of, part)) if type(part) is tuple else bytes_of(part), *options
        )

    return search


def _cutting(name: str) -> Callable[..., Any]:
    def cut(data: Bytes, *options: Any) -> Any:
        result = getattr(bytes, name)(data, *map(bytes_of, options))
        return text_of(result) if isinstance(result, bytes) else type(result)(map(text_of, result))

    return cut


for _name in "count", "endswith", "find", "index", "rfind", "startswith":
    setattr(Bytes, _name, _searching(_name))
for _name in "lstrip", "partition", "replace", "rsplit", "rstrip", "split", "splitlines", "strip":
    setattr(Bytes, _name, _cutting(_name))


def on_bytes(function: Callable[..., Any], result: Callable[[bytes], Any] = Bytes) -> Callable[..., Any]:
    """Let a function that needs bytes take strings. Bytes that it returns pass through `result`."""

    @functools.wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        value = function(*map(bytes_of, arguments), **named)
        return result(value) if isinstance(value, bytes) else value

    return call
