"""The built-in names that Python 2 code sees."""

import abc
import builtins
import decimal
import functools
import importlib
import io
import itertools
import math
import sys
from collections.abc import Iterable
from types import ModuleType
from typing import Any

from demitasse.runner.python2 import attributes, files, library, operations, translation

_SURROGATES = 0xDC00  # a byte that is not text is kept as this much more than its value


class _Names(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        return vars(builtins)[name]


def _map(function: Any, *sequences: Iterable[Any]) -> list[Any]:
    if len(sequences) == 1:
        return list(sequences[0] if function is None else map(function, sequences[0]))
    rows = itertools.zip_longest(*sequences)
    return list(rows if function is None else itertools.starmap(function, rows))


def _filter(function: Any, sequence: Iterable[Any]) -> Any:
    kept = filter(function, sequence)
    return "".join(kept) if isinstance(sequence, str) else tuple(kept) if isinstance(sequence, tuple) else list(kept)


def _sorted(iterable: Iterable[Any], cmp: Any = None, key: Any = None, reverse: bool = False) -> list[Any]:
    items = list(iterable)
    attributes.sort(items, cmp, key, reverse)
    return items


def _round(number: Any, ndigits: int = 0) -> float:
    """A float, with halves going away from zero."""
    value = float(number)
    if not math.isfinite(value):
        return value
    exact = decimal.Context(prec=decimal.MAX_PREC, rounding=decimal.ROUND_HALF_UP)
    return float(exact.quantize(decimal.Decimal(value), decimal.Decimal(f"1e{-ndigits}")))


def _chr(code: int) -> str:
    return chr(int(code) + _SURROGATES if 128 <= code < 256 else code)


def _ord(character: Any) -> int:
    code = character if isinstance(character, int) else ord(character)  # an item of plain bytes is a number already
    return code - _SURROGATES if 128 <= code - _SURROGATES < 256 else code


def _reload(module: ModuleType) -> ModuleType:
    return module if isinstance(module, library.OldModule) else importlib.reload(module)


def _scopes(globals: Any, locals: Any) -> tuple[Any, Any]:
    """Where code runs that the program hands to the function which calls this."""
    caller = sys._getframe(2)
    if globals is None:
        return caller.f_globals, caller.f_locals if locals is None else locals
    return globals, locals


def _exec(code: Any, globals: Any = None, locals: Any = None) -> None:
    source = str(code.read(), "utf-8") if isinstance(code, files.File) else code
    if isinstance(source, str):
        run(source, "<string>", *_scopes(globals, locals))
    else:
        exec(source, *_scopes(globals, locals))


def _execfile(path: str, globals: Any = None, locals: Any = None) -> None:
    run(translation.read_source(path), path, *_scopes(globals, locals))


def _eval(code: Any, globals: Any = None, locals: Any = None) -> Any:
    return _evaluated(code, *_scopes(globals, locals))


def _input(prompt: object = "") -> Any:
    return _evaluated(input(prompt), *_scopes(None, None))


def _evaluated(code: Any, globals: dict[str, Any], locals: Any) -> Any:
    if globals.setdefault("__builtins__", NAMES) is NAMES and isinstance(code, str):
        code = translation.expression(code.strip())
    return eval(code, globals, locals)


def run(source: str, path: str, globals: dict[str, Any], locals: Any = None) -> None:
    """Execute Python 2 among these names. What can only be Python 3 runs as that."""
    tree = translation.translated(source, path)
    if tree is not None:
        globals["__builtins__"] = NAMES
    exec(translation.compiled(tree or source, path), globals, locals)


class _AnyFile(abc.ABC):  # noqa: B024 (it stands for the classes that it registers)
    def __new__(cls, *arguments: Any, **named: Any) -> Any:
        return files.open_file(*arguments, **named)


_AnyFile.register(io.IOBase)

_OF_PYTHON_2 = {
    "StandardError": Exception,
    "__import__": library.import_module,
    "apply": lambda function, arguments=(), named=None: function(*arguments, **named or {}),
    "basestring": (str, bytes),
    "buffer": memoryview,
    "chr": _chr,
    "cmp": operations.compare,
    "eval": _eval,
    "exec": _exec,
    "execfile": _execfile,
    "file": _AnyFile,
    "filter": _filter,
    "input": _input,
    "intern": sys.intern,
    "long": int,
    "map": _map,
    "open": files.open_file,
    "ord": _ord,
    "range": lambda *limits: list(range(*limits)),
    "raw_input": lambda prompt="": input(prompt),  # a notebook brings its own `input` for each cell
    "reduce": functools.reduce,
    "reload": _reload,
    "round": _round,
    "sorted": _sorted,
    "unichr": chr,
    "unicode": str,
    "xrange": range,
    "zip": lambda *sequences: list(zip(*sequences, strict=False)),
}
_OF_REWRITTEN_CODE = {
    "<class>": operations.modernised,
    "<divide>": operations.divide,
    "<divide in place>": operations.divide_in_place,
    "<print>": operations.print_statement,
    **{f"<.{name}>": get for name, get in attributes.CHANGED.items()},
}
NAMES = _Names(vars(builtins) | _OF_PYTHON_2 | _OF_REWRITTEN_CODE)
