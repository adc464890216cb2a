"""Stages as functions of tensors, for callers that keep the parameters and slots themselves."""

from collections.abc import Sequence
from typing import Any

from demitasse.core.errors import ShapeError
from demitasse.core.operand import Operand
from demitasse.core.rows import Gradient, RowGradient, RowUpdate, numbers_of, whole
from demitasse.core.spec import Spec, shapes_differ
from demitasse.core.tensor import Tensor
from demitasse.ops.embedding import merged
from demitasse.ops.index import Take
from demitasse.optim.stages import Stage, StepState


class _Cell(Operand):
    """A tensor, or some of its rows, that is read and assigned as a Variable is."""

    def __init__(self, value: Tensor, rows: Tensor | None) -> None:
        self._whole, self._rows = value, rows
        self._value = value if rows is None else Take()(value, rows)

    @property
    def spec(self) -> Spec:
        return self._value.spec

    def _read(self) -> Tensor:
        return self._value

    def assign(self, value: Tensor) -> None:
        self._value = value

    def result(self) -> Tensor | RowUpdate:
        return self._value if self._rows is None else RowUpdate(self._whole, self._rows, self._value)


def stepped(
    stages: Sequence[Stage], w: Tensor, g: Gradient, rate: Tensor, slots: Sequence[Tensor] = (), *, lazy: bool = False
) -> tuple[Tensor | RowUpdate, ...]:
    """The parameter, and then the stages' slots in order, after one step. No stage may ask for the step's number.

    A gradient of some rows gives updates of those rows if the others would stay as they are, or with `lazy` anyway.
    A slot without axes belongs to the whole parameter.
    """
    for name, x in (("a gradient", g), *(("state", slot) for slot in slots if slot.ndim)):
        if shapes_differ(x.shape, w.shape):
            raise ShapeError(f"got {name} of shape {x.shape}, but its parameter has {w.shape}")
    by_rows = isinstance(g, RowGradient) and (lazy or all(stage._rests(w) for stage in stages))  # type: ignore[arg-type]
    g = merged(g) if by_rows and isinstance(g, RowGradient) else whole(g)
    rows = g.indices if isinstance(g, RowGradient) else None
    cells: list[Any] = [_Cell(x, rows if x.ndim else None) for x in (w, *slots)]
    update, left = numbers_of(g).astype(w.dtype), iter(cells[1:])
    for stage in stages:
        own = [next(left) for _ in stage.slots]
        update = stage.update(update, cells[0], StepState(rate, None, lambda _, own=own: own))  # type: ignore[arg-type, misc]
    cells[0].assign(cells[0] - update)
    return tuple(cell.result() for cell in cells)


def filtered(stage: Stage, gradients: Sequence[Gradient]) -> list[Gradient]:
    """What a stage such as clipping makes of the gradients. It has no slots, and leaves a gradient of 0 as it is."""
    gradients = [merged(g) if isinstance(g, RowGradient) else g for g in gradients]
    nothing: Any = None
    results = stage(list(map(numbers_of, gradients)), [nothing] * len(gradients), nothing)
    return [g._replace(values=y) if isinstance(g, RowGradient) else y for g, y in zip(gradients, results, strict=True)]
