"""Caffe's six update rules, as chains of the engine's stages."""

import math
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from demitasse import ops
from demitasse.caffe.errors import SettingError, UsageError
from demitasse.caffe.flow import Gradients
from demitasse.caffe.parameters import Learnable
from demitasse.compiler.compiled import Training
from demitasse.core.changes import STRUCTURE, Watch
from demitasse.core.pins import Pinned
from demitasse.core.spec import Array
from demitasse.core.variable import Variable
from demitasse.optim import stages as s
from demitasse.optim.optimizer import Optimizer
from demitasse.ranks.collectives import combined
from demitasse.ranks.joining import joined
from demitasse.train.step import apply_gradients, check_gradients

# What each type does to a gradient, given the settings and the stage that multiplies by the rate.
RULES: dict[str, Callable[[Any, s.Stage], list[s.Stage]]] = {
    "SGD": lambda p, rate: [rate, s.Momentum(p.momentum)],
    "Nesterov": lambda p, rate: [rate, s.Momentum(p.momentum, nesterov=True), s.KeepUpdate()],
    "AdaGrad": lambda p, rate: [s.ScaleByAdaGrad(p.delta), rate, s.KeepUpdate()],
    "RMSProp": lambda p, rate: [s.ScaleByRMS(p.rms_decay, p.delta), rate, s.KeepUpdate()],
    "AdaDelta": lambda p, rate: [s.ScaleByAdaDelta(p.momentum, p.delta), rate, s.KeepUpdate()],
    "Adam": lambda p, rate: [s.ScaleByAdam(p.momentum, p.momentum2, p.delta, early_epsilon=True), rate, s.KeepUpdate()],
}
_settings_of = attrgetter(
    "momentum", "momentum2", "rms_decay", "delta", "weight_decay", "regularization_type", "clip_gradients", "iter_size"
)
_variable_of = attrgetter("blob._data.variable")


def _check(kind: str, param: Any) -> None:
    if kind in ("AdaGrad", "RMSProp") and param.momentum:
        raise SettingError(f"got `momentum: {param.momentum:g}`, but {kind} has no momentum", "momentum")
    if param.weight_decay and param.regularization_type not in ("L1", "L2"):
        name = "regularization_type"
        raise SettingError(f"got the {name} {param.regularization_type!r}, but needs 'L1' or 'L2'", name)
    for name in {"Adam": ["momentum", "momentum2"], "RMSProp": ["rms_decay"]}.get(kind, ["momentum"]):
        if not 0 <= getattr(param, name) < 1:
            raise SettingError(f"got `{name}: {getattr(param, name):g}`, but needs a number from 0 to below 1", name)
    for name in "weight_decay", "delta":
        if not 0 <= getattr(param, name) < math.inf:
            raise SettingError(f"got `{name}: {getattr(param, name):g}`, but needs a finite number of at least 0", name)


class Updater:
    """Turns the parameters' gradients into their update. It serves one set of settings and Variables."""

    def __init__(self, kind: str, param: Any, learnables: Sequence[Learnable]) -> None:
        _check(kind, param)
        self._learnables, self._variables = learnables, list(map(_variable_of, learnables))
        self._variable_ids = Watch(lambda: list(map(id, map(_variable_of, learnables))), STRUCTURE)
        self._marks = self._marks_of(param)
        self._moved = {each.blob._data.variable: each for each in learnables if not each.is_statistic}
        for each, w in zip(learnables, self._variables, strict=True):
            if (other := self._moved.get(w, each)) is not each:
                problem = f"layers {each.node.label} and {other.node.label} have come to share a parameter"
                raise UsageError(f"{problem}, which a solver can update only if both give it one `name`")
        rate = s.ScaleByRate(factors={w: each.rate_factor for w, each in self._moved.items()})
        decays = {w: each.decay_factor for w, each in self._moved.items()}
        stages: list[s.Stage] = [s.ClipByGlobalNorm(param.clip_gradients)] if param.clip_gradients >= 0 else []
        stages += [s.ScaleByConstant(1 / param.iter_size)] if param.iter_size > 1 else []
        stages += [s.WeightDecay(param.weight_decay, l1=param.regularization_type == "L1", factors=decays)]
        self.optimizer = Optimizer(0.0, stages + RULES[kind](param, rate))
        self._apply = Training(self.__call__, warn=False)
        self._history_names = [name for name in self.optimizer._slot_names() if name not in s.KeepUpdate.slots]
        kept = self.optimizer._slot_names()[-1:]  # SGD's history is its update
        self._updates = [self.optimizer._slots.of(kept, w)[0] for w in self._moved]

    def serves(self, param: Any) -> bool:
        return self._marks == self._marks_of(param)

    def _marks_of(self, param: Any) -> list[Any]:
        return [_settings_of(param), joined(), self._variable_ids()]

    def __call__(self, gradients: Gradients) -> None:
        """Update the weights. A parameter without a gradient still decays, and follows its momentum."""
        found = {w: gradients.get(each.blob._diff) for w, each in self._moved.items()}
        given = {w: gradient.reshape(w.shape) for w, gradient in found.items() if gradient is not None}
        check_gradients(given, {w: each.node.label for w, each in self._moved.items()})
        whole = {w: given[w] if w in given else ops.zeros(*w.spec) for w in self._moved}
        if ranks := joined():  # a frozen parameter's zeros need not travel
            sent = {w: g for w, g in whole.items() if w in given or self._moved[w].rate_factor}
            return apply_gradients(self.optimizer, {**whole, **combined(ranks, sent)}, checked=True)
        apply_gradients(self.optimizer, whole, checked=True)

    def apply_diffs(self) -> None:
        """Update the weights by what their diffs hold."""
        blobs = [each.blob for each in self._moved.values()]
        self._apply({blob._diff: blob._gradient() for blob in blobs if blob._diff.constant != 0})

    def subtracted(self) -> Pinned:
        """The latest update of each Variable."""
        return Pinned(self._updates, self._moved)

    def leave_update_in_diffs(self) -> None:
        for each, update in zip(self._moved.values(), self._updates, strict=True):
            each.blob._diff.write(update._pin().tensor)

    def _history(self) -> list[tuple[Learnable, Variable | None]]:
        """In the order of a solver state: the first history of every parameter, then the second."""
        slots = self.optimizer._slots
        return [
            (each, None if each.is_statistic else slots.of([name], w)[0])
            for name in self._history_names
            for each, w in zip(self._learnables, self._variables, strict=True)
        ]

    def history(self) -> list[Array]:
        """In the parameters' present shapes. One that a script has resized starts anew."""
        return [
            np.asarray(slot).reshape(each.blob.shape)
            if slot is not None and slot.size == each.blob.count
            else np.zeros(each.blob.shape, np.float32)
            for each, slot in self._history()
        ]

    def restore(self, history: Sequence[Array], iteration: int) -> None:
        for (_, slot), values in zip(self._history(), history, strict=True):
            if slot is not None:
                slot.assign(values.reshape(slot.shape))
        self.optimizer._steps.assign(iteration)
