"""A native Module as an opened model. Its `forward` is any Python, so its layers are found by watching it run."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from demitasse.compiler.compiled import Compiled
from demitasse.core.context import changed, context
from demitasse.core.infer import infer
from demitasse.core.observe import Observer
from demitasse.core.spec import UNKNOWN, Spec
from demitasse.core.tensor import Tensor
from demitasse.core.variable import Variable
from demitasse.nn.module import Module, _calls
from demitasse.opening.model import OpenedModel, Source, Visit, Visitor, no_such_layer


class _Reached(BaseException):
    """Leaves the net's `forward` at the last layer of a cut."""


class _Listener(Observer):
    def __init__(self, names: Sequence[str], hear: Callable[[str, Tensor], None]) -> None:
        super().__init__(frozenset(names))
        self._hear = hear

    def __setitem__(self, name: str, x: Tensor) -> None:
        self._hear(name, x)


def _alone(net: Module, x: Tensor, listeners: Sequence[_Listener]) -> Any:
    """Call it as if no other Module were running, so that its layers keep the names that its weights file has."""
    outer = dict(vars(_calls))
    _calls.outermost = _calls.rows = None
    try:
        with changed(observers=(*context.observers, *listeners)):
            return net(x)
    finally:
        vars(_calls).clear()
        vars(_calls).update(outer)


def _layers_in_order(net: Module, spec: Spec) -> list[str]:
    names: list[str] = []
    listener = _Listener(list(net.named_modules()), lambda name, _: names.append(name))
    infer(lambda x: _alone(net, x, [listener]), [2 if size is UNKNOWN else size for size in spec.shape])
    return list(dict.fromkeys(names))


class NativeModel(OpenedModel):
    """With `ends`, it stops at those layers."""

    def __init__(self, source: Source, inputs: Mapping[str, Spec], net: Module, ends: Sequence[str] = ()) -> None:
        super().__init__(source, inputs, ends or ["scores"])
        order = _layers_in_order(net, *inputs.values())
        self._layers = tuple(order[: max(map(order.index, ends)) + 1] if ends else order)
        self._net, self._ends = net, tuple(ends)
        self._plan = Compiled(self._run_net, warn=False)
        self.training = False

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_plan": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _plan=Compiled(self._run_net, warn=False))

    @property
    def layers(self) -> tuple[str, ...]:
        return self._layers

    def _members(self) -> Iterator[tuple[str, Module | Variable]]:
        if not self._ends:
            yield from self._net._members()
            yield "_net", self._net  # all that it holds has been named by now, but it has a mode too
            return
        modules = self._net.named_modules()
        unfinished = {end.rsplit(".", depth)[0] for end in self._ends for depth in range(1, end.count(".") + 1)}
        for name, variable in self._net.named_variables().items():
            if name.rpartition(".")[0] in {"", *unfinished}:
                yield name, variable
        yield from ((name, modules[name]) for name in self._layers)

    def _cut(self, names: list[str]) -> OpenedModel:
        ends = self._ends if names == list(self.outputs) else names
        for name in ends:
            if name not in self._layers:
                raise no_such_layer(name, self._layers)
        # The same Variables in layers of its own, so that the two can be in different modes.
        net = copy.deepcopy(self._net, {id(x): x for x in self._net.named_variables().values()})
        return NativeModel(self._source, self.inputs, net, ends)

    def _compute(self, inputs: dict[str, Any], visit: Visitor | None = None) -> dict[str, Any]:
        (x,) = inputs.values()
        return self._run_net(x, visit) if visit or context.trace else dict(self._plan(x))

    def _run_net(self, x: Tensor, visit: Visitor | None = None) -> dict[str, Any]:
        results: dict[str, Tensor] = {}

        def keep(name: str, y: Tensor) -> None:
            results.setdefault(name, y)
            if len(results) == len(self._ends):
                raise _Reached

        listeners = [_Listener(self._ends, keep)]
        if visit:
            previous = list(self.inputs)
            listeners.insert(0, _Listener(self._layers, partial(_report, visit, self._net.named_modules(), previous)))
        with suppress(_Reached):
            return {self.outputs[0]: _alone(self._net, x, listeners)}
        return {name: results[name] for name in self._ends}


def _report(visit: Visitor, modules: Mapping[str, Module], previous: list[str], name: str, y: Tensor) -> None:
    layer = modules[name]
    own = [item for _, item in layer._members() if isinstance(item, Variable)]
    visit(Visit(name, type(layer).__name__, previous[-1:], {name: y}, own))
    previous.append(name)
