"""An elementwise op as a C++ expression: its own reference, run on names in place of arrays.

So a new row in the table of ops fuses at once, unless it calls a function that is not known here.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from demitasse.backends.cuda.tasks import c_type, literal
from demitasse.core.op import Op
from demitasse.core.spec import DType, float32

# From NumPy's and SciPy's names. CUDA's own functions end in `f` for float32; the prelude's are overloaded.
_ALIKE = "ceil cos cosh erf erfinv exp expm1 floor log log10 log1p log2 rint sin sinh sqrt tan tanh trunc"
_OF_CUDA = {name: name for name in _ALIKE.split()} | {"power": "pow"}
_OF_CUDA |= {f"arc{name}": f"a{name}" for name in ("cos", "cosh", "sin", "sinh", "tan", "tanh")}
_OF_PRELUDE = {name: name for name in ("absolute", "floor_divide", "logaddexp", "maximum", "minimum", "sign")}
_OF_PRELUDE |= {"isfinite": "is_finite", "remainder": "modulo"}
# fmt: off
_INFIX = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "equal": "==", "not_equal": "!=",
    "greater": ">", "greater_equal": ">=", "less": "<", "less_equal": "<=",
    "bitwise_and": "&&", "bitwise_or": "||", "bitwise_xor": "!=",  # only bools meet these, and `invert`
}
# fmt: on
_FORMS = {name: f"({{0}} {symbol} {{1}})" for name, symbol in _INFIX.items()}
_FORMS |= {"negative": "(-{0})", "invert": "(!{0})", "square": "({0} * {0})", "isnan": "({0} != {0})"}


class _UnknownFunction(Exception):
    pass


class _Term(NDArrayOperatorsMixin):
    """Stands in for an array, to which NumPy hands its operators and functions."""

    def __init__(self, text: str, dtype: DType) -> None:
        """`dtype` is the type that the op computes in, which numbers take."""
        self.text, self._dtype = text, dtype

    def _formed(self, form: str, operands: Sequence[Any]) -> "_Term":
        texts = [x.text if isinstance(x, _Term) else literal(x, self._dtype) for x in operands]
        return _Term(form.format(*texts), self._dtype)

    def astype(self, dtype: DType) -> "_Term":
        return self._formed(f"{c_type(np.dtype(dtype))}({{}})", [self])

    def __array_ufunc__(self, function: np.ufunc, method: str, *operands: Any, **options: Any) -> "_Term":
        if (name := function.__name__) in _FORMS:
            return self._formed(_FORMS[name], operands)
        if name not in _OF_CUDA | _OF_PRELUDE:
            raise _UnknownFunction
        called = _OF_PRELUDE.get(name) or _OF_CUDA[name] + "f" * (self._dtype == float32)
        return self._formed(f"{called}({', '.join(['{}'] * len(operands))})", operands)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> "_Term":
        if function is not np.where:
            raise _UnknownFunction
        return self._formed("({} ? {} : {})", operands)


@functools.lru_cache(maxsize=1024)
def pattern(op: Op, operands: int, dtype: DType) -> str | None:
    """The expression, with {0}, {1}... for the operands. `dtype` is the last operand's."""
    try:
        term: _Term = op.reference(np, *(_Term(f"{{{number}}}", dtype) for number in range(operands)))
    except _UnknownFunction:
        return None
    return term.text
