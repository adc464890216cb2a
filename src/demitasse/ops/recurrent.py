"""Recurrent nets: a loop over time, which tracing unrolls, and the LSTM's cell."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from demitasse.core.context import located
from demitasse.core.errors import ShapeError
from demitasse.core.spec import shapes_differ
from demitasse.core.tensor import Tensor, TensorLike, tensor
from demitasse.ops import elementwise as e
from demitasse.ops.shape import split, stack
from demitasse.ops.slopes import with_slope
from demitasse.ops.stepping import Cut

State = TypeVar("State")
Function = Callable[[Any], Any]


def _rows(x: Tensor) -> list[Tensor]:
    return [row.reshape(x.shape[1:]) for row in Cut((1,) * len(x)).apply(x)]


def scan(
    step: Callable[..., tuple[State, Tensor]], state: State, sequences: Sequence[TensorLike]
) -> tuple[State, Tensor]:
    """Run `state, output = step(state, *rows)` along the first axis. Return the last state, and the outputs stacked."""
    tensors = [tensor(sequence) for sequence in sequences]
    if len({x.shape[:1] for x in tensors}) != 1 or not tensors[0].ndim or not len(tensors[0]):
        shapes = ", ".join(str(x.shape) for x in tensors)
        raise located(ShapeError(f"got sequences of shape {shapes}, but needs one length of at least 1"), "scan")
    outputs = []
    for rows in zip(*map(_rows, tensors), strict=True):
        state, output = step(state, *rows)
        outputs.append(output)
    return state, stack(outputs)


def lstm_cell(
    cell: TensorLike, gates: TensorLike, *, order: str = "ifog", keep: TensorLike | None = None
) -> tuple[Tensor, Tensor]:
    """Return the new cell, c = sigmoid(f) * cell + sigmoid(i) * tanh(g), and the output, sigmoid(o) * tanh(c).

    The last axis of `gates` holds i, f, o and g in the given order. `keep` multiplies the forget gate: it is 0 where a
    new sequence starts, and 1 elsewhere. The product p has the slope p * (1 - p), which is exact for those two values.
    """
    cell, gates = tensor(cell), tensor(gates)
    if not cell.ndim or shapes_differ(gates.shape, (*cell.shape[:-1], 4 * cell.shape[-1])):
        problem = f"got a cell of shape {cell.shape} and gates of shape {gates.shape}"
        raise located(ShapeError(f"{problem}, but needs (..., n) and (..., 4 * n)"), "lstm_cell")

    def forget(x: Tensor) -> Tensor:
        kept = e.sigmoid(x) * keep
        return with_slope(kept, x, kept * (1 - kept))

    named = dict(zip(order, split(gates, [cell.shape[-1]] * 4, -1), strict=True))
    return lstm_step(cell, named, None, e.sigmoid, e.tanh, e.tanh, None if keep is None else forget)[:2]


def lstm_step(
    cell: Any,
    inputs: dict[str, Any],
    peepholes: Sequence[Any] | None,
    gate: Function,
    candidate: Function,
    squash: Function,
    forget: Function | None = None,
) -> tuple[Any, Any, dict[str, Any]]:
    """The LSTM's formula, for tensors and arrays alike. Return the new cell, the output, and i, f, g and o."""

    def peeping(name: str, cell: Any) -> Any:
        return inputs[name] if peepholes is None else inputs[name] + peepholes["ifo".index(name)] * cell

    f, i, g = (forget or gate)(peeping("f", cell)), gate(peeping("i", cell)), candidate(inputs["g"])
    cell = f * cell + i * g
    o = gate(peeping("o", cell))
    return cell, o * squash(cell), {"i": i, "f": f, "g": g, "o": o}
