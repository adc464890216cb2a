"""Running a written file in ONNX Runtime, against the engine's result for the same inputs."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from demitasse.compiler.subgraph import Subgraph
from demitasse.core.context import changed
from demitasse.core.errors import RangeError
from demitasse.core.graph import Graph, Value
from demitasse.core.op import run_reference
from demitasse.core.spec import Array, is_known
from demitasse.core.threads import get_threads
from demitasse.exporting.refusals import ExportError
from demitasse.exporting.tracing import Traced
from demitasse.ops.checks import CheckRange
from demitasse.ops.elementwise import Cast

TOLERANCE = 1e-3


def open_session(file: Path | bytes) -> Any:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = get_threads(), 4  # its errors are raised anyway
    if isinstance(file, Path) and not str(file).isprintable():  # it takes only paths in UTF-8
        file = file.read_bytes()
    try:
        return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # its classes have no other base in common
        raise ExportError(f"ONNX Runtime cannot load the export: {error}") from None


def largest_difference(
    session: Any, model: Traced, examples: Mapping[str, Array | None], where: str, *, inner: bool = False
) -> float:
    """Raise ExportError if it exceeds the tolerance. Inputs without an example get seeded random values.

    `inner` values that are far below 1 saturate nothing, and may be all rounding, so 1 is their least scale.
    """
    inputs, ours = _inputs_and_results(model, list(examples.values()))
    try:
        theirs = session.run(None, dict(zip(examples, inputs, strict=True)))
    except Exception as error:
        raise ExportError(f"ONNX Runtime cannot run the export{where}: {error}") from None
    differences = []
    for name, found, expected in zip(model.output_names, theirs, ours, strict=True):
        problem = f"the export was not kept: in ONNX Runtime{where}, {name if inner else f'the output {name}'}"
        if found.shape != expected.shape:
            raise ExportError(f"{problem} has the shape {found.shape}, but ours is {expected.shape}")
        differences.append(difference(found, expected, least_scale=float(inner)))
        if not differences[-1] <= TOLERANCE:
            raise ExportError(f"{problem} differs from ours by {differences[-1]:.2g}, but {TOLERANCE:g} is allowed")
    return max(differences)


def difference(found: Array, expected: Array, least_scale: float = 0) -> float:
    """The largest error, relative to |value| + the root mean square. For integers, the share that differs."""
    unlike = (found != expected) & ((found == found) | (expected == expected))
    if not unlike.any():
        return 0.0
    if expected.dtype.kind != "f":  # rounding decides between near ties
        return float(unlike.mean())
    finite = expected[np.abs(expected) < 1e30].astype(float)  # the lowest float often stands for minus infinity
    size = max(np.sqrt(np.mean(finite**2)) if finite.size else 0, least_scale)
    with np.errstate(all="ignore"):
        errors = np.abs(found[unlike].astype(float) - expected[unlike]) / (np.abs(expected[unlike]) + size)
    return float(np.where(np.isnan(errors), np.inf, errors).max())


def _inputs_and_results(model: Traced, examples: Sequence[Array | None]) -> tuple[list[Array], list[Array]]:
    """Random inputs have both signs, unless that leaves nothing to compare, as for a logarithm or for regions."""
    with suppress(RangeError):
        results = _engine_result(model, inputs := _inputs(model.graph, examples, least=-1))
        if all(np.isfinite(y).all() for y in results) or all(x is not None for x in examples):
            return inputs, results
    inputs = _inputs(model.graph, examples, least=0)
    return inputs, _engine_result(model, inputs)


def _engine_result(model: Traced, inputs: Sequence[Array]) -> list[Array]:
    """From a plan of the trace, since a call of the model could change its state, and has no outputs at a cut."""
    graph = model.graph.with_nodes(model.graph.nodes)
    if all(is_known(y.shape) for node in graph.nodes for y in node.outputs):
        with changed(recording=False):
            return [y.numpy() for y in Subgraph(graph).apply(*inputs)]
    arrays = dict(zip(graph.inputs, inputs, strict=True))  # no plan has sizes that depend on values
    for node in graph.nodes:
        results = run_reference(node.op, [arrays.get(x, x.array) for x in node.inputs], [y.spec for y in node.outputs])
        arrays.update(zip(node.outputs, results, strict=True))
    return [arrays.get(y, y.array) for y in graph.outputs]


def _inputs(graph: Graph, examples: Sequence[Array | None], least: float) -> list[Array]:
    generator, limits = np.random.default_rng(0), _index_limits(graph)
    arrays = []
    for x, example in zip(graph.inputs, examples, strict=True):
        if example is not None:  # for another batch size, its items are repeated
            array = example[np.ix_(*(np.arange(n) % max(m, 1) for n, m in zip(x.shape, example.shape, strict=True)))]
        elif x.dtype.kind == "f" and x not in limits:
            array = generator.uniform(least, 1, x.shape)
        else:
            array = generator.integers(0, max(limits.get(x, 2), 1), x.shape)
        arrays.append(np.asarray(array, x.dtype, order="C"))
    return arrays


def _index_limits(graph: Graph) -> dict[Value, int]:
    """For the values that serve as indices or labels, the number that they must stay below."""
    limits: dict[Value, int] = {}
    for node in reversed(graph.nodes):
        if isinstance(node.op, CheckRange):
            limit = node.op.limit
        elif (node.op.is_view or isinstance(node.op, Cast)) and node.outputs[0] in limits:
            limit = limits[node.outputs[0]]
        else:
            continue
        limits[node.inputs[0]] = min(limit, limits.get(node.inputs[0], limit))
    return limits
