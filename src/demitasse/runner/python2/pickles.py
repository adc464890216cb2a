"""Reading the pickles of Python 2, whose strings hold text or an array's bytes, and do not say which."""

import codecs
import io
import pickle
from typing import Any

from demitasse.runner.python2.strings import bytes_of

_TEXT_IF_POSSIBLE = "demitasse_python2"


def _decode(data: Any, errors: str = "strict") -> tuple[str, int]:
    data = bytes(data)
    try:
        return data.decode("latin-1" if b"\0" in data else "utf-8"), len(data)
    except UnicodeDecodeError:
        return data.decode("latin-1"), len(data)  # the form in which NumPy takes its bytes back


codecs.register(lambda name: codecs.CodecInfo(codecs.utf_8_encode, _decode) if name == _TEXT_IF_POSSIBLE else None)


def load(file: Any, **python_3_options: Any) -> Any:
    if python_3_options or not getattr(file, "seekable", bool)():
        return pickle.load(file, **{"encoding": "latin-1", **python_3_options})
    start = file.tell()
    try:
        return pickle.load(file, encoding=_TEXT_IF_POSSIBLE)
    except (ValueError, TypeError):  # the bytes of a small array happened to be UTF-8
        file.seek(start)
        return pickle.load(file, encoding="latin-1")


def loads(data: str | bytes, **python_3_options: Any) -> Any:
    return load(io.BytesIO(bytes_of(data)), **python_3_options)
