"""A Fluid inference model as steps, one for each operator."""

import copy
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from demitasse import ops
from demitasse.core.errors import ArgumentError, DataError
from demitasse.core.spec import UNKNOWN, Spec
from demitasse.core.variable import Variable
from demitasse.io.matching import listed
from demitasse.opening import formats
from demitasse.opening.model import OpenedModel, Source
from demitasse.opening.shapes import GivenShapes, declared
from demitasse.opening.steps import Step, SteppedModel, unique
from demitasse.paddle.fluid.files.disk import read_file
from demitasse.paddle.fluid.files.pickled import read_state
from demitasse.paddle.fluid.files.program_reading import parse_program
from demitasse.paddle.fluid.files.records import Record
from demitasse.paddle.fluid.files.selection import get_program_persistable_vars
from demitasse.paddle.fluid.files.values import store
from demitasse.paddle.fluid.files.variable_files import load_variables
from demitasse.paddle.fluid.graph.dtypes import widened
from demitasse.paddle.fluid.graph.lowering import lowering_of
from demitasse.paddle.fluid.graph.operators import Operator
from demitasse.paddle.fluid.graph.program import Program
from demitasse.paddle.fluid.graph.randomness import drawing_from
from demitasse.paddle.fluid.running.frame import Frame
from demitasse.paddle.fluid.running.scope import Scope, scope_guard
from demitasse.paddle.unsupported import NotSupportedError


def read_program(path: Path) -> Program:
    return parse_program(read_file(path), path)


def unsupported(path: Path) -> list[str]:
    """A line for each operator, attribute and input that we lack."""
    try:
        read_program(path)
    except NotSupportedError as error:
        return str(error).split("\n  ")[1:] or [str(error)]
    return []


def weight_names(program: Program) -> list[str]:
    return [variable.name for variable in get_program_persistable_vars(program)]


def weights_beside(path: Path, names: Collection[str]) -> Path | None:
    """The program's folder if it has a file for each variable, or else the one file there that has them all."""
    folder = path.parent
    if any(os.path.isfile(folder / name) for name in names):
        return folder
    files = formats.files_in(folder)
    found = [file for file in files if os.access(file, os.R_OK) and formats.kind_of_file(file) == "fluid weights"]
    usual = [file for file in files if file != path and file.name in _usual_names(path)]
    if len(choices := usual[:1] or found) > 1:
        raise ArgumentError(f"{folder} has {listed([file.name for file in found])}; choose one with --weights")
    return choices[0] if choices else None


def _usual_names(program: Path) -> tuple[str, ...]:
    return f"{program.stem}.pdiparams", program.name.replace("model", "params")


def open_program(path: Path, weights: Path | None, shapes: GivenShapes, looks_beside: bool = True) -> OpenedModel:
    program, scope = read_program(path), Scope()
    block, stored = program.global_block(), {x.name: x for x in get_program_persistable_vars(program)}
    feeds, fetches = program.desc.get_feed_target_names(), program.desc.get_fetch_target_names()
    if not fetches:
        raise DataError(f"{path} is a program without outputs; save it with fluid.io.save_inference_model")
    weights = weights or (weights_beside(path, stored) if stored and looks_beside else None)
    with scope_guard(scope):
        _load(stored, weights)
    variables = {name: variable for name in stored if (variable := scope._variable(name)) is not None}
    operators = [op for op in block.ops if op.type not in ("feed", "fetch")]
    for op in (inner for outer in operators for inner in outer._with_inner() if "batch_norm" in inner.type):
        for name in variables.keys() & {*op.input("Mean"), *op.input("Variance")}:
            variables[name].trainable = False
    wanted = {*fetches, *(name for op in operators for name in (*op._reads(), *_results(op)))}
    frame, stream = Frame(program, scope, {}, wanted), ops.RandomStream()
    taken: set[str] = set()
    steps = [_step(op, frame, stream, variables, taken) for op in operators if op._writes()]
    inputs = declared({name: _spec(block.var(name)) for name in feeds}, shapes)
    levels = {name: block.var(name).lod_level for name in feeds}
    source = Source("fluid", path, program, weights, frozenset(() if weights else variables.values()), levels)
    return SteppedModel(source, inputs, steps, list(dict.fromkeys(fetches)))


def _spec(variable: Any) -> Spec:
    return Spec(tuple(UNKNOWN if size < 0 else size for size in variable.shape), widened(variable.dtype))


def _load(stored: Mapping[str, Any], weights: Path | None) -> None:
    if weights is None:
        zeros = {name: np.zeros([max(n, 0) for n in x.shape], widened(x.dtype)) for name, x in stored.items()}
        store(stored, {name: Record(array) for name, array in zeros.items()}, "the program")
    elif os.path.isdir(weights):
        load_variables(stored, weights, None, "If the weights are in one file, name that with --weights")
    elif formats.kind_of_file(weights) == "pickle":
        state = read_state(weights)
        if missing := [name for name in stored if not isinstance(state.get(name), np.ndarray)]:
            raise DataError(f"nothing was loaded from {weights}: it lacks {listed(missing)}")
        store(stored, {name: Record(state[name]) for name in stored}, weights)
    else:
        load_variables(stored, weights.parent, weights.name)


def _results(op: Operator) -> list[str]:
    """What it is there for, without the by-products that only its gradient needed."""
    slots = lowering_of(op.type).outputs
    outer = [name for name in op.output_arg_names if op.block.has_var(name)]
    return (op.output(slots[0]) if slots else []) or outer or sorted(op._writes())


def _step(
    op: Operator, frame: Frame, stream: ops.RandomStream, variables: Mapping[str, Variable], taken: set[str]
) -> Step:
    results, lowering = tuple(_results(op)), lowering_of(op.type)
    used = dict.fromkeys(name for inner in op._with_inner() for name in inner.input_arg_names)
    own = {name: variables[name] for name in used if name in variables}
    if any(lowering_of(inner.type).random for inner in op._with_inner()):
        own["@random"] = stream
    writes = tuple(dict.fromkeys([*results, *sorted(op._writes() & frame.wanted - own.keys())]))
    # A loop or a branch may leave a name as it was.
    reads = tuple(dict.fromkeys([*used, *(writes if lowering.interprets else ())]))
    learning = copy.copy(op)
    if "is_test" in lowering.attributes:
        learning.attrs = op.attrs | {"is_test": False}
    compute = _Operation(op, learning, frame, stream, reads, writes)
    return Step(unique(results[0], taken), op.type, reads, writes, compute, own, results)


@dataclass(frozen=True, eq=False)
class _Operation:
    testing: Operator
    learning: Operator
    frame: Frame  # empty, and quicker to copy than to make
    stream: ops.RandomStream
    reads: tuple[str, ...]
    writes: tuple[str, ...]

    def __call__(self, values: Sequence[Any], training: bool) -> list[Any]:
        frame = copy.copy(self.frame)
        frame.values = {name: x for name, x in zip(self.reads, values, strict=True) if x is not None}
        frame.history, frame.first, frame.unstored = {}, {}, {}
        with drawing_from(self.stream):
            frame.run([self.learning if training else self.testing])
        return [frame.values.get(name) for name in self.writes]
