"""An optimizer's settings and each parameter's own, as chains of the engine's stages."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from demitasse import ops
from demitasse.compiler.compiled import Training
from demitasse.core.context import locating, record
from demitasse.core.errors import ArgumentError
from demitasse.core.rows import Gradient, numbers_of, whole
from demitasse.core.spec import Array
from demitasse.core.tensor import Tensor
from demitasse.core.variable import Variable
from demitasse.core.warning import warn
from demitasse.ops.embedding import steadied
from demitasse.ops.rules import real_number
from demitasse.optim import optimizer as engine
from demitasse.optim import stages as s
from demitasse.optim.averaging import WindowAverage
from demitasse.optim.regularizing import ProximalStep, ScaleWithDecay
from demitasse.paddle.v2.optimizer import ModelAverage, Optimizer
from demitasse.paddle.v2.parameter_spec import ParameterSpec

_LEAST_WINDOW = 10000  # batches, until a pass has ended


@dataclass(frozen=True)
class _Settings:
    """Parameters with the same ones share a chain."""

    factor: float
    momentum: float
    l1: float
    l2: float
    threshold: float

    @classmethod
    def of(cls, spec: ParameterSpec, optimizer: Optimizer) -> "_Settings":
        """A parameter's own 0 counts as not set."""
        with locating(f"parameter {spec.name}"):
            settings = cls(
                real_number(spec.learning_rate, "learning_rate", 0),
                s.Momentum(spec.momentum or optimizer._momentum).momentum,
                real_number(spec.decay_rate_l1, "l1_rate", 0),
                real_number(spec.decay_rate or optimizer._decay, "l2_rate", 0),
                real_number(spec.gradient_clipping_threshold or optimizer._threshold, "gradient_clipping_threshold", 0),
            )
            if settings.l1 and settings.momentum:
                raise ArgumentError(f"got an l1_rate with the momentum {settings.momentum:g}, but L1 needs momentum 0")
        return settings

    def chain(self, stage: s.Stage | None) -> list[s.Stage]:
        start: list[s.Stage] = [s.ClipByValue(self.threshold)] if self.threshold else []
        rate = [s.ScaleByConstant(self.factor), s.ScaleByRate()] if self.factor != 1 else [s.ScaleByRate()]
        if not isinstance(stage, s.Scaling | None):
            return [*start, stage, *([ProximalStep(None, self.l1, self.l2, factor=self.factor)] if self.l1 else rate)]
        if self.l1:
            return [*start, ProximalStep(stage, self.l1, self.l2, factor=self.factor)]
        return [*start, ScaleWithDecay(stage, self.l2), *rate, *([s.Momentum(self.momentum)] if self.momentum else [])]


class _Windows:
    """Says when a ModelAverage's window is full."""

    def __init__(self, settings: ModelAverage, variables: Iterable[Variable]) -> None:
        self._settings, self.average = settings, WindowAverage(variables)
        self.restart()

    def restart(self) -> None:
        self._most: float = self._settings.max_average_window or math.inf
        self._least = min(_LEAST_WINDOW, self._most)
        self._batches = self._batches_before_pass = 0
        self.average.forget()

    def counters(self) -> list[tuple[object, str]]:
        """In the order in which checkpoints hold them."""
        own = [(self, name) for name in ("_most", "_least", "_batches", "_batches_before_pass")]
        return [*own, (self.average, "length"), (self.average, "_previous_length")]

    def count_batch(self) -> None:
        self._batches += 1
        self.average.length += 1
        if self.average.length >= max(self._least, min(self._most, int(self._batches * self._settings.average_window))):
            self.average.start_window()

    def end_pass(self) -> None:
        if self._settings.max_average_window is None:
            self._most = self._batches - self._batches_before_pass
        self._least, self._batches_before_pass = min(self._least, self._batches), self._batches


class Updater:
    """Turns gradients into the update of one trainer's parameters, in one plan."""

    def __init__(
        self, optimizer: Optimizer, variables: Mapping[str, Variable], specs: Mapping[str, ParameterSpec]
    ) -> None:
        self._schedule = optimizer._schedule
        self._moved = {name: w for name, w in variables.items() if not specs[name].is_static}
        groups: dict[_Settings, list[str]] = {}
        for name in self._moved:
            groups.setdefault(_Settings.of(specs[name], optimizer), []).append(name)
        self._chains = [(engine.Optimizer(0.0, key.chain(optimizer._stage)), names) for key, names in groups.items()]
        self._windows = _Windows(optimizer._average, self._moved.values()) if optimizer._average else None
        # The tables of which a step visits only the rows in use, each with the number of rows that the plan takes.
        self._room = {
            name: 1
            for chain, names in self._chains
            for name in names
            if specs[name].sparse_update and chain._rests(self._moved[name]) and not self._windows
        }
        self._samples = 0
        self._apply = Training(self._update, warn=False)
        self._warn_of_dropped(optimizer, [specs[name] for name in self._moved])

    def _warn_of_dropped(self, optimizer: Optimizer, specs: list[ParameterSpec]) -> None:
        def warn_of(message: str, names: list[str]) -> None:
            if names:
                warn(message.format(", ".join(names)))

        if optimizer._has_own_step:
            ignores = f"{type(optimizer).__name__} ignores the %s of {{}}, as it did in PaddlePaddle"
            warn_of(ignores % "l2_rate", [spec.name for spec in specs if spec.decay_rate and not spec.decay_rate_l1])
            warn_of(ignores % "momentum", [spec.name for spec in specs if spec.momentum])
        shared = {"l2_rate": 0 if optimizer._has_own_step else optimizer._decay, "momentum": optimizer._momentum}
        for option, value in shared.items():
            warn_of(
                f"{option}=0 counts as not set, as in PaddlePaddle, so the optimizer's {value:g} applies to {{}}",
                [spec.name for spec in specs if value and option in spec.given_as_zero],
            )
        warn_of(
            "each step visits all of {} in spite of sparse_update: only Momentum(momentum=0) and AdaGrad, with no "
            "regularization and no ModelAverage, leave the unused rows alone",
            [spec.name for spec in specs if spec.sparse_update and spec.name not in self._room],
        )

    def variables(self) -> dict[str, Variable]:
        """All its state but the `counts`, by names that another trainer of the same net would give."""
        found: dict[str, Variable] = {}
        for chain, names in self._chains:
            for name in names:
                slots = zip(chain._slot_names(), chain._slots.of(chain._slot_names(), self._moved[name]), strict=True)
                found |= {f"optimizer/{slot}/{name}": variable for slot, variable in slots}
            found[f"optimizer/steps/{names[0]}"] = chain._steps
        if self._windows:
            for name, w in self._moved.items():
                found[f"average/current/{name}"], found[f"average/previous/{name}"] = self._windows.average._means[w]
        return found

    def _counters(self) -> list[tuple[object, str]]:
        of_windows = [] if self._windows is None else self._windows.counters()
        return [(self, "_samples"), *of_windows]

    def counts(self) -> list[float]:
        return [getattr(owner, name) for owner, name in self._counters()]

    def set_counts(self, counts: list[float]) -> None:
        for (owner, name), count in zip(self._counters(), counts, strict=True):
            setattr(owner, name, count)

    def begin_training(self) -> None:
        """Count samples and batches from 0 again. Velocities and accumulators stay."""
        self._samples = 0
        for chain, _ in self._chains:
            chain._steps.assign(0)
        if self._windows:
            self._windows.restart()

    def apply(self, gradients: Mapping[str, Gradient | None], samples: int, pass_id: int) -> None:
        """Take the step of a batch of `samples`. If a gradient is not finite, raise and change nothing."""
        rate = self._schedule(self._samples + samples, pass_id)
        for chain, _ in self._chains:
            chain.rate = rate
        with record(False):
            given = {name: self._steady(name, g) for name in self._moved if (g := gradients.get(name)) is not None}
            self._apply(given, self._windows and self._windows.average.share())
        self._samples += samples
        if self._windows:
            self._windows.count_batch()

    def _steady(self, name: str, gradient: Gradient) -> Gradient:
        """The gradient in a shape that seldom changes, however many rows the batch used."""
        return steadied(gradient, self._room, name) if name in self._room else whole(gradient)

    def _update(self, gradients: dict[str, Gradient], share: Tensor | None) -> None:
        for name, gradient in gradients.items():
            ops.check_finite(numbers_of(gradient), f"the gradient of {name}")
        for chain, names in self._chains:
            # A parameter without a gradient still decays, and follows its momentum.
            moved = {
                self._moved[n]: gradients.get(n) for n in names if n in gradients or not chain._rests(self._moved[n])
            }
            chain.update(list(moved), [ops.zeros(*w.spec) if g is None else g for w, g in moved.items()])
        if self._windows:
            self._windows.average.include(share)

    def end_pass(self) -> None:
        if self._windows:
            self._windows.end_pass()

    def averages(self) -> dict[str, Array]:
        """What ModelAverage saves in place of the weights."""
        means = self._windows.average.means() if self._windows else {}
        return {name: means[w].numpy() for name, w in self._moved.items() if w in means}
