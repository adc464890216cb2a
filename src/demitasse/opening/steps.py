"""A model as a list of steps over named values. Each front end only has to make the steps."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from demitasse.compiler.compiled import Compiled
from demitasse.core.context import context
from demitasse.core.errors import ArgumentError
from demitasse.core.observe import tap
from demitasse.core.spec import Spec
from demitasse.core.tensor import Tensor
from demitasse.core.variable import Variable
from demitasse.opening.model import OpenedModel, Source, Visit, Visitor, no_such_layer

Values = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Step:
    """A layer. It is no Module, so that a plan has only one Module to check before each call, however deep the net."""

    name: str
    kind: str
    reads: tuple[str, ...]
    writes: tuple[str, ...]  # a name may be written again
    compute: Callable[[Sequence[Any], bool], Sequence[Any]]  # from what it reads, and whether it is training
    variables: Mapping[str, Variable] = field(default_factory=dict)
    results: tuple[str, ...] = ()  # what a cut at it gives, if not all that it writes

    @property
    def shown(self) -> tuple[str, ...]:
        return self.results or self.writes


def needed_steps(steps: Sequence[Step], outputs: Iterable[str]) -> tuple[list[Step], set[str]]:
    """The steps that the outputs depend on, and the names that those need from outside."""
    wanted, kept = set(outputs), []
    for step in reversed(steps):
        if not wanted.isdisjoint(step.writes):
            wanted = wanted.difference(step.writes).union(step.reads)
            kept.append(step)
    return kept[::-1], wanted


def unique(name: str, taken: set[str]) -> str:
    """Nets do repeat names. The later ones become NAME#2 and so on."""
    found, count = name, 1
    while found in taken:
        count += 1
        found = f"{name}#{count}"
    taken.add(found)
    return found


class _Runner:
    """Runs steps from a plan, as far as the first that needs to see values, such as a detector's decoding."""

    def __init__(self, steps: Sequence[Step], outputs: Sequence[str], public: Callable[[Any], Any]) -> None:
        self.steps, self._outputs, self._public = tuple(steps), tuple(outputs), public
        self._planned = len(steps)
        self._plan = Compiled(self._run_planned, warn=False)
        self._live: dict[int, set[str]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Runner, (self.steps, self._outputs, self._public)  # a copy must not replay the original's plans

    def __call__(self, values: Values, training: bool, visit: Visitor | None) -> Values:
        start = 0 if context.trace or visit else self._planned
        if start:
            values = dict(self._plan(values, training, start))
        for step in self.steps[start:]:
            self._run(step, values, training)
            if visit:
                results = {name: self._public(values[name]) for name in step.shown if name in values}
                visit(Visit(step.name, step.kind, step.reads, results, list(step.variables.values())))
        return {name: self._public(values[name]) for name in self._outputs}

    def _run_planned(self, given: Values, training: bool, count: int) -> Values:
        values, last_break = dict(given), 0
        for place, step in enumerate(self.steps[:count]):
            if was_traced := context.trace is not None:
                # Only tensors can leave a plan.
                last_break = place if all(isinstance(x, Tensor) for x in values.values()) else last_break
            self._run(step, values, training)
            if was_traced and context.trace is None:
                self._planned = last_break
        if count not in self._live:
            self._live[count] = needed_steps(self.steps[count:], self._outputs)[1]
        return {name: x for name, x in values.items() if name in self._live[count]}

    def _run(self, step: Step, values: Values, training: bool) -> None:
        results = step.compute([values.get(name) for name in step.reads], training)
        values.update({name: x for name, x in zip(step.writes, results, strict=True) if x is not None})
        if context.observers and isinstance(shown := self._public(values.get(step.shown[0])), Tensor):
            tap(step.name, shown)


def _as_it_is(x: Any) -> Any:
    return x


class SteppedModel(OpenedModel):
    """`public` turns a front end's own kind of value into a Tensor or a Ragged."""

    def __init__(
        self,
        source: Source,
        inputs: Mapping[str, Spec],
        steps: Sequence[Step],
        outputs: Sequence[str],
        public: Callable[[Any], Any] = _as_it_is,
    ) -> None:
        steps, wanted = needed_steps(steps, outputs)
        super().__init__(source, {name: spec for name, spec in inputs.items() if name in wanted}, outputs)
        self._runner = _Runner(steps, outputs, public)
        self.training = False

    @property
    def layers(self) -> tuple[str, ...]:
        return tuple(step.name for step in self._runner.steps)

    def _members(self) -> Iterator[tuple[str, Variable]]:
        for step in self._runner.steps:
            yield from step.variables.items()

    def _compute(self, inputs: Values, visit: Visitor | None = None) -> Values:
        return self._runner(inputs, self.training, visit)

    def _cut(self, names: list[str]) -> OpenedModel:
        """A name means a blob's last value, after the layers that work on it in place; failing that, a layer."""
        steps = self._runner.steps
        blobs = {name: place for place, step in enumerate(steps) for name in step.writes}
        layers = {step.name: place for place, step in enumerate(steps)}
        ends: dict[str, int] = {}
        for name in names:
            if name in blobs or name in self.inputs:
                found = {name: blobs.get(name, -1)}
            elif name in layers:
                found = dict.fromkeys(steps[layers[name]].shown, layers[name])
            else:
                raise no_such_layer(name, [*layers, *blobs])
            ends |= found
        kept = steps[: max(ends.values()) + 1]
        for place, step in enumerate(kept):
            if lost := [blob for blob in step.writes if ends.get(blob, place) < place]:
                raise ArgumentError(f"layer {step.name} overwrites {lost[0]} before the last of {names}; cut twice")
        return SteppedModel(self._source, self.inputs, kept, list(ends), self._runner._public)
