"""The training step that every front end shares: accumulate, reduce, apply."""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from demitasse import ops
from demitasse.compiler.compiled import Training
from demitasse.compiler.plan import Plan
from demitasse.core import tree
from demitasse.core.context import changed, context, record
from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.rows import Gradient, RowGradient, numbers_of, whole
from demitasse.core.tape import pull_back_rows, trainable_variables
from demitasse.core.tensor import Tensor
from demitasse.core.trace import feed
from demitasse.core.variable import Variable, slot_for, transaction
from demitasse.core.wording import a_type
from demitasse.ops.embedding import padded
from demitasse.ops.ragged import Ragged
from demitasse.ops.rules import require_list
from demitasse.optim.optimizer import Optimizer
from demitasse.ranks.aligning import require_same_update, warn_if_same
from demitasse.ranks.collectives import combined
from demitasse.ranks.joining import group, together
from demitasse.train.sharing import Roster

Reduce = Callable[[list[Tensor]], list[Tensor]]


def check_gradients(gradients: Mapping[Variable, Gradient], layers: Mapping[Variable, str]) -> None:
    """Raise, naming the parameter's layer, if a gradient is not finite."""
    for w, g in gradients.items():
        with changed(layer=layers[w]):
            ops.check_finite(numbers_of(g), "a gradient")


def gradients_of(loss: Tensor, among: Collection[Variable] | None = None) -> dict[Variable, Gradient]:
    """A recorded loss's gradient for each trainable Variable that has one. Raise if anything is not finite."""
    ops.check_finite(loss, "the loss")
    layers = trainable_variables(loss)
    wanted = list(layers) if among is None else [w for w in among if w in layers]
    found = zip(wanted, pull_back_rows([loss], [np.ones(loss.shape)], wanted), strict=True)
    gradients = {w: g for w, g in found if g is not None}
    check_gradients(gradients, layers)
    return gradients


def apply_gradients(
    optimizer: Optimizer, gradients: Mapping[Variable, Gradient], *, checked: bool, reduce: Reduce | None = None
) -> None:
    """The step's last two parts, also for a front end that has a backward pass of its own."""
    values = list(gradients.values())
    if reduce:
        reduced = reduce(list(map(whole, values)))
        require_list(reduced, "the result of reduce", "gradients")
        values, checked = list(reduced), False
    for g in () if checked else values:
        ops.check_finite(numbers_of(g), "a combined gradient")
    optimizer.update(list(gradients), values)


class Step:
    """Trains every trainable Variable that an objective depends on.

    `objective(*batch)` returns the loss, or a tuple that starts with it. Calling the Step runs all three parts as one
    plan, and returns that result. A label out of range, or a loss or gradient that is not finite, raises before
    anything changes, batch-norm statistics included. With a Ragged in the batch, only the update is a plan.

    `reduce`, if given, maps the list of gradients to a new one between the other two parts. It is traced, so plain
    Python in it belongs in `ops.python_call`.

    On several ranks, each gives a batch of its own and gets its own result, and `reduce` gets their mean gradients.
    """

    def __init__(
        self,
        objective: Callable[..., Any],
        optimizer: Optimizer,
        *,
        reduce: Reduce | None = None,
    ) -> None:
        if not isinstance(optimizer, Optimizer):
            raise ArgumentError(f"got the optimizer {optimizer!r}, but needs one such as optim.SGD(0.1)")
        if not callable(objective) or not (reduce is None or callable(reduce)):
            raise ArgumentError(f"Step got the objective {objective!r} and reduce={reduce!r}, but needs functions")
        self._objective, self._optimizer = objective, optimizer
        self._update = functools.partial(apply_gradients, optimizer, reduce=reduce)
        self._roster = Roster(ranks) if (ranks := group()) else None
        self._is_aligned, self._weight = False, 1 / ranks.count if ranks else 1.0
        self._sums: dict[Variable, Variable] = {}
        self._rests, self._was_ragged = optimizer._rests, False
        self._pending = 0  # batches accumulated ...
        self._reached: dict[Variable, None] = {}  # ... and the parameters that they gave a gradient
        self._whole = Training(self._run_whole, warn=False)
        self._backward = Training(self._differentiate, warn=False)
        self._finish = Training(self._update, warn=False)
        self._accumulate = Training(self._run_accumulate, warn=False)
        self._apply = Training(self._run_apply, warn=False)

    @property
    def gradients(self) -> dict[Variable, Variable]:
        """Each parameter's sum of gradients since the last `apply`. They may be read and assigned before the next."""
        return dict(self._sums)

    @property
    def plan(self) -> Plan | None:
        """The plan of the latest whole step, or None if it ran eagerly."""
        return None if self._was_ragged else self._whole.plan

    def __call__(self, *batch: Any) -> Any:
        if not self._pending:
            with record(False), together():
                self._was_ragged = bool(tree.flatten(batch, lambda item: isinstance(item, Ragged))[0])
                return self._run(self._run_ragged if self._was_ragged else self._whole, batch)
        result = self.accumulate(*batch)
        self.apply()
        return result

    def accumulate(self, *batch: Any) -> Any:
        """Run forward and backward, and add to `gradients`."""
        with record(False), together():
            result, reached = self._run(self._accumulate, batch)
        self._reached |= dict.fromkeys(reached)
        self._pending += 1
        return result

    def apply(self) -> None:
        """Reduce the mean of the accumulated gradients, update the parameters with it, and clear `gradients`."""
        if not self._pending:
            raise ArgumentError("apply got no gradients: call `accumulate` first")
        with record(False), together():
            self._apply(np.array(self._pending), tuple(self._reached), tuple(w.trainable for w in self._reached))
        self._pending, self._reached = 0, {}

    def _run(self, part: Callable[..., Any], batch: Sequence[Any]) -> Any:
        if self._roster is None:
            return part(*batch)
        self._align(batch)
        return self._roster.attempt(lambda: part(*batch))

    def _align(self, batch: Sequence[Any], named: Mapping[str, Variable] = {}, layers: Iterable[str] = ()) -> None:
        """Before the first step, take rank 0's values."""
        if self._is_aligned or not self._roster:
            return
        self._roster.begin(self._objective, batch, named, [*layers, f"{self._optimizer.steps} steps behind it"])
        if not named:
            warn_if_same(self._roster.ranks, batch, "choose each one's by `ranks.rank()`, or use `Trainer.fit`")
        self._is_aligned = True

    def _combined(self, gradients: Mapping[Variable, Gradient]) -> Mapping[Variable, Gradient]:
        if not self._roster:
            return gradients
        ranks, names = self._roster.ranks, self._roster.names
        require_same_update(ranks, [names[w] for w in gradients], lambda: self._optimizer.current_rate)
        weight = feed(lambda _: np.array(self._weight, np.float32), self)
        return combined(ranks, {w: g if self._rests(w) else whole(g) for w, g in gradients.items()}, weight)

    def _differentiate(self, *batch: Any) -> tuple[Any, dict[Variable, Gradient]]:
        with record():
            result = self._objective(*batch)
        loss = result[0] if isinstance(result, tuple) else result
        if not isinstance(loss, Tensor) or loss.size != 1:
            found = f"the shape {loss.shape}" if isinstance(loss, Tensor) else a_type(loss)
            raise ShapeError(f"the loss has {found}, but needs to be a tensor of one number")
        gradients = gradients_of(loss)
        if not gradients:
            raise ArgumentError("the loss has no gradient for any trainable parameter, so nothing would be learnt")
        if self._roster:
            self._roster.require(gradients, result)
        return result, gradients

    def _run_whole(self, *batch: Any) -> Any:
        result, gradients = self._differentiate(*batch)
        self._update(self._combined(gradients), checked=True)
        return result

    def _run_ragged(self, *batch: Any) -> Any:
        """The passes run eagerly, but the gradients' shapes repeat, so the update is still a plan."""
        outer = context.journal
        with transaction():
            result, gradients = self._backward(*batch)
            gradients = self._combined(gradients)
            with changed(journal=outer):  # it comes last and is all or nothing, so what it changes needs no copy
                self._finish({w: self._steady(w, g) for w, g in gradients.items()}, checked=True)
        return result

    def _steady(self, w: Variable, g: Gradient) -> Gradient:
        if isinstance(g, RowGradient) and self._rests(w):
            return padded(g, 1 << g.indices.size.bit_length())
        return whole(g)

    def _run_accumulate(self, *batch: Any) -> tuple[Any, tuple[Variable, ...]]:
        result, gradients = self._differentiate(*batch)
        for w, g in gradients.items():
            if w not in self._sums:
                self._sums[w] = slot_for(w)
            self._sums[w].assign(self._sums[w] + whole(g))
        return result, tuple(gradients)

    def _run_apply(self, count: Tensor, parameters: tuple[Variable, ...], trainable: tuple[bool, ...]) -> None:
        """The last two arguments are there to key the plan."""
        means = {w: self._sums[w] / count for w, moves in zip(parameters, trainable, strict=True) if moves}
        self._update(self._combined(means), checked=False)
        for w in parameters:
            self._sums[w].assign(ops.zeros(*w.spec))
