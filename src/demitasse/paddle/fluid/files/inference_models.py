"""A program pruned to its targets, with its weights."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from demitasse.core.errors import ArgumentError, DTypeError
from demitasse.core.warning import warn
from demitasse.io.matching import listed
from demitasse.io.tensor_files import PathLike
from demitasse.paddle.fluid import unique_name
from demitasse.paddle.fluid.files import disk
from demitasse.paddle.fluid.files.program_reading import drop_unused_blocks, parse_program
from demitasse.paddle.fluid.files.selection import by_name, get_program_persistable_vars, program_of, require_executor
from demitasse.paddle.fluid.files.values import records_of
from demitasse.paddle.fluid.files.variable_files import contents_of, load_variables
from demitasse.paddle.fluid.graph.defaults import in_dygraph_mode
from demitasse.paddle.fluid.graph.dtypes import VarType
from demitasse.paddle.fluid.graph.lowering import lowering_of
from demitasse.paddle.fluid.graph.operators import Operator, as_list
from demitasse.paddle.fluid.graph.program import Program
from demitasse.paddle.fluid.graph.variables import Variable
from demitasse.paddle.unsupported import NotSupportedError


def save_inference_model(
    dirname: PathLike,
    feeded_var_names: str | Sequence[str],
    target_vars: Variable | Sequence[Variable],
    executor: Any,
    main_program: Program | None = None,
    model_filename: PathLike | None = None,
    params_filename: PathLike | None = None,
    export_for_deployment: bool = True,
    program_only: bool = False,
) -> list[str]:
    """Save what computes the targets from the named inputs, in test mode, and return the names of its outputs.

    The weights get a file each, unless `params_filename` names one for all. Without `export_for_deployment` the whole
    program is saved as it is, to `__model__.main_program`.
    """
    require_executor(executor)
    if in_dygraph_mode() and not program_of(main_program).global_block().ops:
        raise ArgumentError(
            "save_inference_model needs a program, but in dygraph mode layers add nothing to one; build the net again "
            'outside that mode, as under "Deploying" in docs/dygraph.md'
        )
    folder, program = disk.path_of(dirname, "dirname"), program_of(main_program).clone()
    inputs = _inputs(program, feeded_var_names)
    outputs = _add_outputs(program, as_list(target_vars))
    model = folder / (_base_name(model_filename, "model_filename") or disk.MODEL)
    if export_for_deployment:
        program = _deployed(program, inputs, outputs)
    else:
        model = disk.beside(model, ".main_program")
    contents: dict[Path, Iterable[bytes]] = {}
    if not program_only and (weights := by_name(get_program_persistable_vars(program), "the program")):
        contents = contents_of(records_of(weights, folder), folder, _base_name(params_filename, "params_filename"))
    if model in contents:
        raise ArgumentError(f"the program and its weights would both go to {model}")
    disk.write_files({model: [program.desc.serialize_to_string()], **contents})
    return outputs


def load_inference_model(
    dirname: PathLike | None,
    executor: Any,
    model_filename: Any = None,
    params_filename: Any = None,
    pserver_endpoints: Sequence[str] | None = None,
) -> list[Any]:
    """Load the weights into the global scope, and return the program, the names of its inputs, and its outputs.

    If `dirname` is None, the two file names are the files' contents.
    """
    require_executor(executor)
    if pserver_endpoints:
        raise NotSupportedError("parameter servers are not supported")
    if dirname is None:
        program = Program.parse_from_string(model_filename)
    else:
        name = _base_name(model_filename, "model_filename") or disk.MODEL
        model = disk.model_in(disk.path_of(dirname, "dirname"), name, "model_filename names the program's file")
        program = parse_program(disk.read_file(model), model)
        params_filename = _base_name(params_filename, "params_filename")
    if weights := by_name(get_program_persistable_vars(program), "the program"):
        load_variables(weights, dirname, params_filename, "If the weights are in one file, give it as params_filename")
    outputs = list(map(program.global_block().var, program.desc.get_fetch_target_names()))
    return [program, program.desc.get_feed_target_names(), outputs]


def _base_name(given: Any, argument: str) -> str | None:
    return None if given is None else os.path.basename(disk.path_of(given, argument))


def _inputs(program: Program, given: Any) -> list[str]:
    names = as_list(given)
    for name in names:
        if not isinstance(name, str):
            raise DTypeError(f"got {name!r} in feeded_var_names, but needs names: use the variable's .name")
        if not program.global_block().has_var(name):
            inputs = listed([x.name for x in program.list_vars() if x.is_data]) or "none"
            raise ArgumentError(f"got the input {name!r}, which the program lacks; its inputs are {inputs}")
    return names


def _add_outputs(program: Program, targets: list[Any]) -> list[str]:
    """Each target goes through an operator of its own, so that one that is written several times has its last value."""
    block, outputs = program.global_block(), []
    if not targets:
        raise ArgumentError("got no target_vars, but needs the variables that the model computes")
    for place, target in enumerate(targets):
        if not isinstance(target, Variable):
            raise DTypeError(f"got {target!r} in target_vars, but needs variables")
        if not block.has_var(target.name):
            raise ArgumentError(f"got the target {target.name}, which main_program lacks; is it of another program?")
        while block.has_var(name := unique_name.generate(f"save_infer_model/scale_{place}.tmp")):
            pass  # a loaded model already has such names
        block.create_var(name, **block.var(target.name)._described._asdict())
        scales = target.dtype is not VarType.BOOL and target.type is VarType.LOD_TENSOR
        kind, attrs = ("scale", {"scale": 1.0, "bias": 0.0}) if scales else ("assign", {})
        block.ops.append(Operator(block, kind, {"X": target}, {"Out": name}, attrs))
        outputs.append(name)
    return outputs


def _deployed(whole: Program, inputs: list[str], outputs: list[str]) -> Program:
    whole.global_block().ops = [op for op in whole.global_block().ops if op.type not in ("feed", "fetch")]
    program = whole._pruned(outputs, inputs)
    drop_unused_blocks(program)
    block = program.global_block()
    for op in (op for each in program.blocks for op in each.ops):
        if "is_test" in op.attrs or "is_test" in lowering_of(op.type).attributes:
            op.attrs["is_test"] = True
    for variable in block.vars.values():
        variable.persistable = variable.persistable and variable.name not in inputs and not variable.is_data
    if unfed := [x.name for x in block.vars.values() if x.is_data and x.name not in inputs]:
        warn(f"the targets also need {listed(unfed)}, which feeded_var_names lacks")
    feed = block.create_var("feed", type=VarType.FEED_MINIBATCH, persistable=True)
    fetch = block.create_var("fetch", type=VarType.FETCH_LIST, persistable=True)
    block.ops[:0] = [Operator(block, "feed", {"X": feed}, {"Out": x}, {"col": i}) for i, x in enumerate(inputs)]
    block.ops += [Operator(block, "fetch", {"X": y}, {"Out": fetch}, {"col": i}) for i, y in enumerate(outputs)]
    return program
