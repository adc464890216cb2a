"""A PaddlePaddle v2 net as steps, one for each node."""

import inspect
import os
import runpy
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from demitasse import ops
from demitasse.core.context import context
from demitasse.core.errors import ArgumentError, DataError, MissingFileError, ShapeError
from demitasse.core.spec import UNKNOWN, Spec, differ, float32, int64
from demitasse.core.tensor import Tensor, tensor
from demitasse.core.variable import Variable
from demitasse.opening import formats
from demitasse.opening.model import OpenedModel, Source
from demitasse.opening.shapes import GivenShapes, declared
from demitasse.opening.steps import Step, SteppedModel, unique
from demitasse.opening.user_code import blamed_on_user
from demitasse.ops.ragged import Ragged, offsets_of
from demitasse.paddle.v2 import graph, parameters, topology_files
from demitasse.paddle.v2.evaluation import Run
from demitasse.paddle.v2.graph import Node
from demitasse.paddle.v2.output import Output
from demitasse.paddle.v2.topology import Topology
from demitasse.runner import enabling

_COSTS = "cross_entropy", "square_error", "crf"


def open_net(net: Any, tar: Path | None, shapes: GivenShapes) -> OpenedModel:
    """`net` is a topology file, "FILE.py:FUNCTION", a function, or output layers."""
    ends = [node.inputs[0] if node.kind in _COSTS else node for node in Topology(_output_layers(net)).layers]
    topology = Topology(list(dict.fromkeys(ends)))
    if tar is None:
        saved = parameters.create(topology.layers)
    else:
        with opened_file(tar) as file:
            saved = parameters.Parameters.from_tar(file)
    variables = {name: saved._variable(spec) for name, spec in topology._parameter_specs().items()}
    for node in graph.with_loop_bodies(topology._nodes):
        for role, spec in node.parameters.items():  # a topology file does not say what is static
            if saved._specs[spec.name].is_static or (node.kind == "batch_norm" and role in ("mean", "variance")):
                variables[spec.name].trainable = False

    taken: set[str] = set()
    data = topology.data_layers()
    # A layer's projections have its name too, and come before it.
    names = {node: unique(node.name, taken) for node in dict.fromkeys([*data.values(), *reversed(topology._nodes)])}
    stream = ops.RandomStream()
    steps = [_step(node, names, variables, stream) for node in topology._nodes]
    inputs = declared({name: _spec(node, topology._nodes) for name, node in data.items()}, shapes)
    untrained = frozenset(() if tar else variables.values())
    path = Path(net) if isinstance(net, str | os.PathLike) else tar or Path()
    source = Source("v2", path, topology, tar, untrained, {name: node.level for name, node in data.items()})
    return SteppedModel(source, inputs, steps, [names[node] for node in topology.layers], _public)


@contextmanager
def opened_file(path: Path) -> Iterator[BinaryIO]:
    formats.head_of(path)  # says why it cannot be read
    with path.open("rb") as file:
        yield file


def _output_layers(net: Any) -> Any:
    if not isinstance(net, str | os.PathLike):
        return _built(net) if callable(net) else net
    path = os.path.expanduser(net)
    file, _, name = path.rpartition(":")
    if not os.path.exists(path) and file.endswith(".py"):
        return _built_by_file(file, name)
    if path.endswith(".py"):
        raise ArgumentError(f"name the function in {net} that builds the net, as in {net}:FUNCTION")
    with opened_file(Path(path)) as stream:
        return topology_files.read(stream)


def _built_by_file(file: str, name: str) -> Any:
    if not os.path.isfile(file):
        raise MissingFileError(f"there is no file {file}")
    enabling._install()  # so that its `import paddle.v2` finds ours
    before = list(sys.path)
    sys.path.append(os.path.dirname(os.path.abspath(file)))

    def build() -> Any:
        function = runpy.run_path(os.path.abspath(file), run_name="demitasse_user_net").get(name)
        if not callable(function):
            raise DataError(f"{file} has no function `{name}`")
        return _called(function)

    try:
        with blamed_on_user():
            return _built(build)
    finally:
        sys.path[:] = before


def _called(function: Callable[..., Any]) -> Any:
    try:
        inspect.signature(function).bind()
    except TypeError:
        problem = f"{getattr(function, '__name__', 'the function')} needs arguments"
        raise ArgumentError(f"{problem}; write one without any that makes the data layers and calls it") from None
    return function()


def _built(function: Callable[..., Any]) -> Any:
    """Automatic names count the layers of the process, so the net is built in a graph of its own."""
    scopes, counts, specs = list(graph._scopes), dict(graph._counts), dict(graph._parameters)
    graph.reset_graph()
    try:
        return _called(function)
    finally:
        graph.reset_graph()
        graph._scopes[:] = scopes
        graph._counts.update(counts)
        graph._parameters.update(specs)


def _spec(data: Node, nodes: Sequence[Node]) -> Spec:
    """A vector that a layer reads as a picture is declared as one."""
    if data.holds == "ids":
        return Spec((UNKNOWN,), int64)
    frames = [node.options["frame"] for node in nodes if data in node.inputs and "frame" in node.options]
    frames += [[data.num_filters, data.height, data.width]] if data.height else []
    return Spec((UNKNOWN, *(frames[0] if frames else [data.size])), float32)


def _step(node: Node, names: Mapping[Node, str], variables: Mapping[str, Variable], stream: ops.RandomStream) -> Step:
    name, parts = names[node], list(graph.with_loop_bodies([node]))
    if node.kind == "data":
        return Step(name, "data", (name,), (name,), _Feeding(node))
    own = {spec.name: variables[spec.name] for part in parts for spec in part.parameters.values()}
    if any(part.drop_rate for part in parts):
        own["@random"] = stream
    reads = tuple(names[source] for source in node.inputs)
    return Step(name, node.kind, reads, (name,), _Evaluation(node, variables, stream), own)


@dataclass(frozen=True, eq=False)
class _Evaluation:
    node: Node
    variables: Mapping[str, Variable]
    stream: ops.RandomStream

    def __call__(self, values: Sequence[Output], training: bool) -> list[Output]:
        given = dict(zip(self.node.inputs, values, strict=True))
        return [Run(self.variables, self.stream, training).evaluate([self.node], given)[self.node]]


@dataclass(frozen=True, eq=False)
class _Feeding:
    node: Node

    def __call__(self, values: Sequence[Tensor | Ragged], training: bool) -> list[Output]:
        node, (x,) = self.node, values
        rows, offsets = (x.rows, tuple(x.offsets)) if isinstance(x, Ragged) else (x, ())
        if len(offsets) != node.level:
            needed = f"a Ragged of {node.level} level{'s' * (node.level > 1)}" if node.level else "a plain array"
            raise ShapeError(f"the input {node.name} needs {needed}")
        width = 1 if node.holds == "ids" else node.size
        if not rows.ndim or differ(Spec(rows.shape[1:], rows.dtype).size, width):
            raise ShapeError(f"the input {node.name} got the shape {rows.shape}, but needs rows of {width}")
        if node.holds == "ids":
            return [Output(ids=rows.reshape(rows.shape[0]), offsets=offsets)]
        if node.holds == "dense":
            return [Output(rows if rows.ndim == 4 else rows.reshape(rows.shape[0], width), offsets=offsets)]
        if context.trace and context.trace.runnable:
            context.trace.abandon(None)
        full = rows.numpy().reshape(-1, width)  # a sparse input is given in full
        places = np.nonzero(full)
        columns = Ragged(places[1].astype(int64), [offsets_of(np.count_nonzero(full, axis=1))])
        return [Output(offsets=offsets, columns=columns, entries=tensor(full[places]))]


def _public(output: Any) -> Any:
    if not isinstance(output, Output):
        return output
    x = output.ids if output.value is None else output.value
    return Ragged(x, output.offsets) if x is not None and output.offsets else x
