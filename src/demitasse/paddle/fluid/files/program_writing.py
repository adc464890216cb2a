"""A program as the message in `__model__` and `.pdmodel`."""

import typing
from collections.abc import Sequence
from typing import Any

import numpy as np

from demitasse.core.errors import ArgumentError
from demitasse.paddle.fluid.files.schema import RELEASE, AttrType, ProgramMessage
from demitasse.paddle.fluid.graph.blame import blamed
from demitasse.paddle.fluid.graph.blocks import Block
from demitasse.paddle.fluid.graph.dtypes import VarType
from demitasse.paddle.fluid.graph.lowering import Long, lowering_of
from demitasse.paddle.fluid.graph.operators import Operator
from demitasse.paddle.fluid.graph.program import Program
from demitasse.paddle.fluid.graph.variables import Variable

_LOSS = 256  # in `op_role`: PaddlePaddle's `clone(for_test=True)` finds the backward pass by it
_TYPES: dict[Any, tuple[AttrType, AttrType]] = {  # of one, and of a list
    bool: (AttrType.b, AttrType.bools),
    int: (AttrType.i, AttrType.ints),
    Long: (AttrType.l, AttrType.longs),
    float: (AttrType.f, AttrType.floats),
    str: (AttrType.s, AttrType.strings),
    Block: (AttrType.block_idx, AttrType.blocks_idx),
}


class ProgramDesc:
    """What `program.desc` gives."""

    def __init__(self, program: Program) -> None:
        self._program = program

    def serialize_to_string(self) -> bytes:
        """The content of a model file, which `Program.parse_from_string` reads."""
        message = ProgramMessage()
        message.version.version = RELEASE
        message.op_compatible_map.default_required_version = "1.5.0"
        for block in self._program.blocks:
            entry = message.blocks.add(idx=block.idx, parent_idx=block.parent_idx)
            for variable in block.vars.values():
                _write_variable(entry.vars.add(), variable)
            losses = {name for op in block.ops if op.type == "backward" for name in op.input("Targets")}
            for op in block.ops:
                marked = op.type == "backward" or not losses.isdisjoint(op.output_arg_names)
                with blamed(op._label):
                    _write_operator(entry.ops.add(), op, op._role | _LOSS * marked)
        return bytes(message.SerializeToString())

    def get_feed_target_names(self) -> list[str]:
        """The inputs of an inference model, in order."""
        return [name for op in self._edge("feed") for name in op.output("Out")]

    def get_fetch_target_names(self) -> list[str]:
        """Its outputs."""
        return [name for op in self._edge("fetch") for name in op.input("X")]

    def num_blocks(self) -> int:
        return self._program.num_blocks

    def flush(self) -> None:
        """It is always up to date."""

    def _edge(self, kind: str) -> list[Operator]:
        ops = [op for op in self._program.global_block().ops if op.type == kind]
        return sorted(ops, key=lambda op: op.attrs.get("col", 0))


def _write_variable(entry: Any, variable: Variable) -> None:
    entry.name, entry.type.type, entry.persistable = variable.name, variable.type, variable.persistable
    if variable.need_check_feed:
        entry.need_check_feed = True
    if variable.type is VarType.SELECTED_ROWS:
        tensor = entry.type.selected_rows
    elif variable.type in (VarType.LOD_TENSOR, VarType.LOD_TENSOR_ARRAY):
        holder = entry.type.lod_tensor if variable.type is VarType.LOD_TENSOR else entry.type.tensor_array
        holder.lod_level, tensor = variable.lod_level, holder.tensor
    else:
        return
    tensor.data_type = variable.dtype
    tensor.dims.extend(variable.shape)


def _write_operator(entry: Any, op: Operator, role: int) -> None:
    entry.type, lowering = op.type, lowering_of(op.type)
    for slots, entries in (op._inputs, entry.inputs), (op._outputs, entry.outputs):
        for slot, names in slots.items():
            entries.add(parameter=slot, arguments=names)
    attrs: dict[str, Any] = op.attrs | {"op_role": role}
    for name, given in attrs.items():
        many = isinstance(given, list | tuple | np.ndarray)
        items = np.ravel(given).tolist() if isinstance(given, np.ndarray) else list(given) if many else [given]
        item_type = _declared(lowering.attributes.get(name))
        if not (items or item_type or lowering.interprets):
            continue  # its type cannot be told, and empty is the default
        try:
            kind = _TYPES[item_type or _found(items)][many]
            items = [item.idx if isinstance(item, Block) else item for item in items]
            entry.attrs.add(name=name, type=kind, **{kind.name: items if many else items[0]})
        except (KeyError, TypeError, ValueError):
            raise ArgumentError(f"a model file cannot hold its attribute {name}={given!r}") from None


def _declared(hint: Any) -> Any:
    hint = typing.get_args(hint)[0] if typing.get_origin(hint) in (list, Sequence) else hint
    return hint if hint in _TYPES else None


def _found(items: list[Any]) -> Any:
    """The type of undeclared values. An operator that runs blocks has lists of names, which may be empty."""
    for kind in str, bool, Block, int:
        if all(isinstance(item, kind) for item in items):
            return Long if kind is int and any(not -(2**31) <= item < 2**31 for item in items) else kind
    return float
