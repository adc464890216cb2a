"""An elementwise op as a C++ expression: its own reference, run on names in place of arrays.

So a new row in the table of ops fuses at once, unless it calls a function that is not known here.
"""

import functools
from collections.abc import Callable
from typing import Any

from demitasse.backends.cuda.tasks import c_type, literal
from demitasse.core.op import Op
from demitasse.core.spec import DType, float32

# From NumPy's and SciPy's names. CUDA's own functions end in `f` for float32; the prelude's are overloaded.
_OF_CUDA = {name: name for name in "ceil cos erf erfinv exp floor log log1p rint sin sqrt tanh trunc".split()}  # noqa: SIM905
_OF_CUDA |= {"arccos": "acos", "arcsin": "asin", "arctan": "atan", "power": "pow"}
_OF_PRELUDE = {name: name for name in ("floor_divide", "logaddexp", "maximum", "minimum", "sign")}
_OF_PRELUDE |= {"abs": "absolute", "isfinite": "is_finite", "remainder": "modulo"}


class _UnknownFunction(Exception):
    pass


class _Names:
    """Stands in for `xp`. Numbers take the type that the op computes in."""

    def __init__(self, dtype: DType) -> None:
        self._dtype = dtype

    def term(self, pattern: str, *operands: Any) -> "_Term":
        texts = [x.text if isinstance(x, _Term) else literal(x, self._dtype) for x in operands]
        return _Term(self, pattern.format(*texts))

    def where(self, *operands: Any) -> "_Term":
        return self.term("({} ? {} : {})", *operands)

    def __getattr__(self, name: str) -> Callable[..., "_Term"]:
        if name not in _OF_CUDA | _OF_PRELUDE:
            raise _UnknownFunction(name)
        function = _OF_PRELUDE.get(name) or _OF_CUDA[name] + "f" * (self._dtype == float32)
        return lambda *operands: self.term(f"{function}({', '.join(['{}'] * len(operands))})", *operands)


def _operator(pattern: str) -> Any:
    return lambda self, *other: self.names.term(pattern, self, *other)


def _both_ways(symbol: str) -> tuple[Any, Any]:
    return _operator(f"({{0}} {symbol} {{1}})"), _operator(f"({{1}} {symbol} {{0}})")


class _Term:
    def __init__(self, names: _Names, text: str) -> None:
        self.names, self.text = names, text

    def astype(self, dtype: DType) -> "_Term":
        return self.names.term(f"{c_type(dtype)}({{}})", self)

    def __array_ufunc__(self, function: Any, method: str, *operands: Any) -> Any:
        return getattr(self.names, function.__name__)(*operands)

    __add__, __radd__ = _both_ways("+")
    __sub__, __rsub__ = _both_ways("-")
    __mul__, __rmul__ = _both_ways("*")
    __truediv__, __rtruediv__ = _both_ways("/")
    __gt__, __lt__ = _both_ways(">")
    __ge__, __le__ = _both_ways(">=")
    __eq__, __ne__ = _operator("({} == {})"), _operator("({} != {})")
    __floordiv__, __mod__ = _operator("floor_divide({}, {})"), _operator("modulo({}, {})")
    __neg__ = _operator("(-{})")
    # Only bools meet these.
    __invert__, __and__, __or__ = _operator("(!{})"), _operator("({} && {})"), _operator("({} || {})")


@functools.lru_cache(maxsize=1024)
def pattern(op: Op, operands: int, dtype: DType) -> str | None:
    """The expression, with {0}, {1}... for the operands. `dtype` is the last operand's."""
    names = _Names(dtype)
    try:
        term: _Term = op.reference(names, *(_Term(names, f"{{{number}}}") for number in range(operands)))
    except _UnknownFunction:
        return None
    return term.text
