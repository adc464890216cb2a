"""Passes over a range of layers. Function layers run in stretches, as plans; any other layer runs on its blobs."""

from collections.abc import Callable

import numpy as np

from demitasse.caffe import cautions, debugging
from demitasse.caffe.assembly import Assembly
from demitasse.caffe.errors import UsageError
from demitasse.caffe.layer import FunctionLayer
from demitasse.caffe.node import Node, blaming
from demitasse.caffe.passes import Pass
from demitasse.caffe.python_layers import Input
from demitasse.caffe.run import Run, Update

Stage = Run | int  # a stretch of function layers, or the index of another layer
HOOKS = "before_forward", "after_forward", "before_backward", "after_backward"


class Execution:
    def __init__(self, assembly: Assembly) -> None:
        self._assembly, self._nodes = assembly, assembly.nodes
        self.everything = range(len(assembly.nodes))
        self.hooks: dict[str, list[Callable[[int], object]]] = {name: [] for name in HOOKS}
        self.debug_info = False
        self.checks_statistics = True  # until the first pass; not in a net whose results are known to mean nothing yet
        self._has_gone_back = False
        self._stages: dict[range, list[Stage]] = {}
        self._last_runs: list[Run | None] = [None] * len(assembly.nodes)  # which took each layer forward
        self._last_noted: Run | None = None
        self._losses = [
            (position, assembly.blobs[index])
            for position, node in enumerate(assembly.nodes)
            for index, weight in zip(node.tops, node.loss_weights, strict=True)
            if weight
        ]

    def span(self, first: int, last: int, may_be_empty: bool = False) -> range:
        try:
            layers, count = range(first, last + 1), len(self._nodes)
        except TypeError:
            raise UsageError(f"got the layers {first!r} and {last!r}, but needs their indices") from None
        is_idle = count and not (layers or may_be_empty)
        if is_idle and last >= 0 and first < count:
            raise UsageError(f"layer {first} comes after {last}, so no layer would run: exchange `start` and `end`")
        if first < 0 or last >= count or is_idle:
            raise UsageError(f"got the layers {first} and {last}, but the net has 0 to {count - 1}")
        return layers

    def forward(self, layers: range) -> float:
        """Return the layers' weighted loss."""
        self._check_statistics()
        if not self._is_watched("before_forward", "after_forward"):
            for stage in self.stages(layers):
                self._forward(stage)
            return self.loss(layers)
        for index in layers:
            self._call("before_forward", index)
            for stage in self.stages(range(index, index + 1)):
                self._forward(stage)
            if self.debug_info:
                debugging.after_forward(self._assembly, self._nodes[index])
            self._call("after_forward", index)
        return self.loss(layers)

    def backward(self, layers: range) -> None:
        if not self._has_gone_back:
            self._has_gone_back = True
            cautions.of_idle_backward(self._nodes)
        if not self._is_watched("before_backward", "after_backward"):
            for stage in reversed(self.stages(layers)):
                self._backward(stage)
            return
        for index in reversed(layers):
            self._call("before_backward", index)
            for stage in self.stages(range(index, index + 1)):
                self._backward(stage)
            if self.debug_info and self._nodes[index].needs_backward:
                debugging.after_backward(self._assembly, self._nodes[index])
            self._call("after_backward", index)
        if self.debug_info and layers == self.everything:
            debugging.after_whole_backward(self._assembly)

    def forward_backward(self) -> float:
        """Go both ways through the whole net."""
        if not self._ends_in_a_plan():
            loss = self.forward(self.everything)
            self.backward(self.everything)
            return loss
        self.train(None)
        loss = self.loss(self.everything)
        for stage in reversed(self.stages(self.everything)[:-1]):
            self._backward(stage)
        return loss

    def train(self, update: Update | None) -> None:
        """Go forward, and back through the last stretch. If `can_update`, that is all of a backward pass."""
        self._check_statistics()
        *others, last = self.stages(self.everything)
        assert isinstance(last, Run)
        for stage in others:
            self._forward(stage)
        self._note(last)
        last.forward_backward(update)

    def can_update(self) -> bool:
        """Whether one plan makes all gradients, so that a solver's update can be part of it."""
        others = self.stages(self.everything)[:-1]
        return self._ends_in_a_plan() and not any(map(self._has_gradients, others))

    def stages(self, layers: range) -> list[Stage]:
        if layers not in self._stages:
            groups: list[list[int] | int] = []
            is_open = False  # whether the last group is a stretch that can grow
            for index in layers:
                node = self._nodes[index]
                if isinstance(node.layer, Input):
                    continue
                if not isinstance(node.layer, FunctionLayer):
                    is_open &= not node.bottoms  # a source can go ahead of the stretch, instead of cutting it
                    groups.insert(len(groups) - is_open, index)
                    continue
                alone = node.layer._sizes_follow_data
                if is_open and not alone and isinstance(stretch := groups[-1], list):
                    stretch.append(index)
                else:
                    groups.append([index])
                is_open = not alone
            self._stages[layers] = [g if isinstance(g, int) else Run(self._assembly, layers, g) for g in groups]
        return self._stages[layers]

    def _check_statistics(self) -> None:
        if self.checks_statistics:
            self.checks_statistics = False
            cautions.of_empty_statistics(self._nodes)

    def first_non_finite(self) -> str | None:
        """The label of the first layer with a top that is not finite."""
        bad = (n for n in self._nodes if not all(np.isfinite(top._value()).all() for top in self._assembly.tops(n)))
        return next((node.label for node in bad), None)

    def _is_watched(self, *hooks: str) -> bool:
        return self.debug_info or any(map(self.hooks.get, hooks))

    def _ends_in_a_plan(self) -> bool:
        stages = self.stages(self.everything)
        if not stages or self._is_watched(*HOOKS) or not isinstance(stages[-1], Run):
            return False
        return not stages[-1].flow.layers[-1]._sizes_follow_data  # its seeds' shapes are not known ahead

    def _has_gradients(self, stage: Stage) -> bool:
        if isinstance(stage, Run):
            return stage.needs_backward
        node = self._nodes[stage]
        return node.needs_backward and bool(node.bottoms or node.layer.blobs)

    def _call(self, hook: str, index: int) -> None:
        for callback in self.hooks[hook]:
            callback(index)

    def _note(self, run: Run) -> None:
        if run is not self._last_noted:
            self._last_noted = run
            for index in run.indices:
                self._last_runs[index] = run

    def _forward(self, stage: Stage) -> None:
        if isinstance(stage, Run):
            self._note(stage)
            return stage.forward()
        node = self._nodes[stage]
        self._assembly.reshape(node)
        with blaming(node.label):
            node.layer.forward(self._assembly.bottoms(node), self._assembly.tops(node))

    def _backward(self, stage: Stage) -> None:
        if not self._has_gradients(stage):
            return
        if isinstance(stage, int):
            node = self._nodes[stage]
            with blaming(node.label):
                node.layer.backward(self._assembly.tops(node), list(node.propagate_down), self._assembly.bottoms(node))
        elif all(self._last_runs[index] is stage for index in stage.indices) and stage.is_as_forward_left_it():
            assert stage.latest.forward
            stage.backward(stage.latest.forward.inputs, stage.latest.forward.state)
        else:
            for index in reversed(stage.indices):
                if self._nodes[index].needs_backward:
                    self._backward_from_blobs(index)

    def _backward_from_blobs(self, index: int) -> None:
        """As in Caffe, a layer goes back from whatever its bottoms hold now, unless a layer has overwritten them."""
        node, owners, (run,) = self._nodes[index], self._assembly.owners, self.stages(range(index, index + 1))
        assert isinstance(run, Run)
        earlier = self._last_pass(index)
        overwritten = {owners[top] for later in self._nodes[index:] for top in _in_place(later)}
        inputs = [
            earlier.bottoms(node)[position] if earlier and owners[blob] in overwritten else held._value()
            for position, (blob, held) in enumerate(zip(node.bottoms, self._assembly.bottoms(node), strict=True))
        ]
        run.backward(inputs, earlier.state if earlier else {})

    def _last_pass(self, index: int) -> Pass | None:
        run = self._last_runs[index]
        return run.latest.forward if run else None

    def loss(self, layers: range) -> float:
        """The weighted sum of what the layers' tops hold."""
        total = 0.0
        for position, blob in self._losses:
            if position in layers:
                weight, value = blob._diff.constant, blob._value()
                if weight is None:
                    total += float((value * blob._gradient()).sum())
                else:
                    total += weight * float(value if value.size == 1 else value.sum())
        return total


def _in_place(node: Node) -> list[int]:
    return [top for top in node.tops if top in node.bottoms]
