"""An opened model's layers are steps with names, which give a graph its labels and a cut its outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from demitasse.core.context import context
from demitasse.exporting.refusals import Untraceable
from demitasse.opening.steps import Step, SteppedModel


def label_of(step: Step) -> str:
    return f"{step.name} ({step.kind})"


@dataclass(frozen=True)
class _Labelling:
    step: Step

    def __call__(self, values: Sequence[Any], training: bool) -> Sequence[Any]:
        assert context.trace
        label, nodes = label_of(self.step), context.trace.nodes
        start = len(nodes)
        try:
            results = self.step.compute(values, training)
        except Untraceable as error:
            error.layer = label
            raise
        for node in nodes[start:]:
            node.layer = label
        return results


def labelled(model: SteppedModel) -> SteppedModel:
    """The same model, for tracing only."""
    steps = [replace(step, compute=_Labelling(step)) for step in model._runner.steps]
    return SteppedModel(model._source, model.inputs, steps, model.outputs, model._runner._public)


def without(model: SteppedModel, labels: Sequence[str]) -> SteppedModel:
    """Less these layers and all that follows from them. What they read from the others becomes an output."""
    kept: list[Step] = []
    lost: set[str] = set()
    ends: list[str] = []
    for step in model._runner.steps:
        if label_of(step) in labels or not lost.isdisjoint(step.reads):
            ends += [name for name in step.reads if name not in lost]
            lost.update(step.writes)
        else:
            kept.append(step)
            lost.difference_update(step.writes)
    made = {name for step in kept for name in step.writes}
    outputs = [name for name in dict.fromkeys([*(y for y in model.outputs if y not in lost), *ends]) if name in made]
    return SteppedModel(model._source, model.inputs, kept, outputs, model._runner._public)
