"""Applying the operators of an update, in both modes. Unlike layers, they keep a gradient of rows as it is."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from demitasse.core.context import record
from demitasse.core.errors import DTypeError
from demitasse.core.rows import Gradient, RowGradient, RowUpdate, whole
from demitasse.core.spec import Spec
from demitasse.core.wording import a_type
from demitasse.paddle.fluid.catalog import updates  # noqa: F401
from demitasse.paddle.fluid.dygraph.variables import VarBase
from demitasse.paddle.fluid.graph.defaults import in_dygraph_mode, program_guard
from demitasse.paddle.fluid.graph.dtypes import VarType
from demitasse.paddle.fluid.graph.lowering import lowering_of
from demitasse.paddle.fluid.graph.operators import Role, as_list
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var

Pairs = Sequence[tuple[Var, Var]]  # parameters with their gradients


class _RowsVar(VarBase):
    """A sparse table's gradient. Layers see all its rows."""

    type = VarType.SELECTED_ROWS

    def __init__(self, rows: RowGradient) -> None:
        super().__init__()
        self.rows, self._declared = rows, Spec(rows.shape, rows.values.dtype)

    def _read(self) -> Any:
        return whole(self.rows) if self._tensor is None else super()._read()


def holding(gradient: Gradient) -> VarBase:
    return _RowsVar(gradient) if isinstance(gradient, RowGradient) else VarBase(gradient)


def held(x: Any) -> Any:
    """What `holding` was given, or the tensor of any other of dygraph's variables."""
    if not isinstance(x, VarBase):
        raise DTypeError(f"got {a_type(x)} for an update, but needs one of dygraph's variables")
    return x.rows if isinstance(x, _RowsVar) and x._tensor is None else x._rows()


@contextmanager
def updating(pairs: Pairs) -> Iterator[None]:
    """Operators go to the parameters' program as part of its update, which a clone for tests leaves out."""
    if in_dygraph_mode() or not pairs:
        yield
    else:
        program = pairs[0][0].block.program
        with program_guard(program), program._adding_to(program.current_block(), Role.OPTIMIZE):
            yield


def operate(type: str, inputs: Mapping[str, Any], state: Mapping[str, Var] | None = None, /, **attrs: Any) -> list[Var]:
    """Return the variables of the slot Out. The output slots in `state` are written to those variables instead."""
    if not in_dygraph_mode():
        return LayerHelper(type, name=type)._apply_all(type, inputs, state, **attrs).get("Out", [])
    lowering = lowering_of(type)
    with record(False):
        results = lowering({slot: list(map(held, as_list(x))) for slot, x in inputs.items()}, lowering.checked(attrs))
        for slot, variable in (state or {}).items():
            for y in results.pop(slot, ()):
                if isinstance(y, RowUpdate):
                    variable._variable._assign_rows(y.indices, y.rows)
                else:
                    variable._variable.assign(y)
    return list(map(holding, results.get("Out", ())))
