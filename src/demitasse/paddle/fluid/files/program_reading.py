"""From the message in `__model__` or `.pdmodel` to a program."""

import inspect
from collections.abc import Iterator
from typing import Any

from google.protobuf.message import DecodeError

from demitasse.core.errors import DemitasseError, DTypeError
from demitasse.core.wording import a_type
from demitasse.paddle.fluid.files.backward_pass import join_backward_pass
from demitasse.paddle.fluid.files.disk import unreadable
from demitasse.paddle.fluid.files.schema import RELEASE, AttrType, ProgramMessage
from demitasse.paddle.fluid.graph.blocks import Block
from demitasse.paddle.fluid.graph.dtypes import VarType
from demitasse.paddle.fluid.graph.lowering import TABLE
from demitasse.paddle.fluid.graph.operators import Operator, Role, as_list
from demitasse.paddle.fluid.graph.program import Program
from demitasse.paddle.fluid.graph.variables import Variable
from demitasse.paddle.unsupported import NotSupportedError

_NOTES = ("op_callstack", "op_device", "op_namescope", "op_role", "op_role_var")
_READING = ("create_double_buffer_reader", "create_py_reader", "read")  # without them, their outputs can be fed


class _Damage(Exception):
    pass


class _Unknown:
    """The value of an attribute of a type that came after 1.8."""

    def __repr__(self) -> str:
        return "<of an unknown type>"


def parse_program(content: bytes, source: object) -> Program:
    """Everything in it that we cannot run is named in one error."""
    if not isinstance(content, bytes | bytearray):
        raise DTypeError(f"got {a_type(content)}, but needs the bytes of a model file; open it with 'rb'")
    try:
        message = ProgramMessage.FromString(content := bytes(content))
        program = _program(message)
    except (DecodeError, DTypeError, ValueError, _Damage) as error:
        reason = error if isinstance(error, _Damage) else "it is cut short, damaged, or of another kind"
        raise unreadable(source, content, "a program", reason) from None
    join_backward_pass(program.global_block())
    drop_unused_blocks(program)
    if lacking := sorted({text for block in program.blocks for op in block.ops for text in _unsupported(op)}):
        release = message.version.version
        later = f", from PaddlePaddle {release // 10**6}.{release // 1000 % 1000}," * (release > RELEASE)
        raise NotSupportedError("\n  ".join([f"{source}{later} needs what is not supported:", *lacking]))
    return program


def drop_unused_blocks(program: Program) -> None:
    """Blocks that nothing runs are emptied, so that the others keep their numbers."""
    ops = [inner for op in program.global_block().ops for inner in op._with_inner()]
    used = {0, *(value.idx for op in ops for value in op.attrs.values() if isinstance(value, Block))}
    for block in program.blocks:
        if block.idx not in used:
            block.ops, block.vars = [], {}


def _program(message: Any) -> Program:
    if not message.blocks or not message.IsInitialized():
        raise ValueError
    program = Program()
    program.blocks = [Block(program, entry.idx, entry.parent_idx) for entry in message.blocks]
    for place, (block, entry) in enumerate(zip(program.blocks, message.blocks, strict=True)):
        if block.idx != place or not min(0, place - 1) <= block.parent_idx < place:
            raise _Damage(f"block {place} has the number {block.idx} and the parent {block.parent_idx}")
        variables = (_variable(block, variable) for variable in entry.vars)
        block.vars = {variable.name: variable for variable in variables if variable.type is not VarType.READER}
        block.ops = [_operator(block, op) for op in entry.ops if op.type not in _READING]
    for op in program.global_block().ops:
        for name in op.output_arg_names:
            if (written := op.block.vars.get(name)) is not None:
                written.op, written.is_data = op, written.is_data or op.type == "feed"
        if op.type in ("feed", "fetch"):
            names = op.output("Out") if op.type == "feed" else op.input("X")
            if len(names) != 1 or not op.block.has_var(names[0]) or not isinstance(op.attrs.get("col"), int):
                raise _Damage(f"its {op.type} of {names} has no variable, or no place")
    return program


def _text(value: Any) -> str:
    """Protobuf gives bytes for a string that is not UTF-8."""
    if not isinstance(value, str):
        raise _Damage(f"the name {value!r} is not UTF-8")
    return value


def _variable(block: Block, entry: Any) -> Variable:
    kind = VarType(entry.type.type)
    holder = entry.type.tensor_array if kind is VarType.LOD_TENSOR_ARRAY else entry.type.lod_tensor
    tensor = entry.type.selected_rows if kind is VarType.SELECTED_ROWS else holder.tensor
    return Variable(
        block,
        _text(entry.name),
        shape=list(tensor.dims) or None,
        dtype=tensor.data_type if tensor.HasField("data_type") else None,
        lod_level=max(holder.lod_level, 0),
        type=kind,
        persistable=entry.persistable,
        is_data=entry.need_check_feed,
        need_check_feed=entry.need_check_feed,
    )


def _operator(block: Block, entry: Any) -> Operator:
    inputs, outputs = (
        {_text(slot.parameter): list(map(_text, slot.arguments)) for slot in slots}
        for slots in (entry.inputs, entry.outputs)
    )
    attrs = {_text(attr.name): _attribute(block, attr) for attr in entry.attrs if attr.name not in _NOTES}
    op = Operator(block, _text(entry.type), inputs, outputs, attrs)
    flags = next((attr.i for attr in entry.attrs if attr.name == "op_role"), 0)  # one flag marks the loss
    op._role = next((role for role in (Role.SCHEDULE, Role.OPTIMIZE, Role.BACKWARD) if flags & role), Role.FORWARD)
    return op


def _attribute(block: Block, entry: Any) -> Any:
    if not 0 <= entry.type < len(AttrType):
        return _Unknown()
    kind = AttrType(entry.type)
    field = getattr(entry, kind.name)
    value: Any = field if isinstance(field, int | float | str | bytes) else list(field)
    if kind not in (AttrType.block_idx, AttrType.blocks_idx):
        return value
    if not all(block.idx < index < block.program.num_blocks for index in as_list(value)):
        raise _Damage(f"block {block.idx} runs block {value}, which is no later block")
    return list(map(block.program.block, value)) if isinstance(value, list) else block.program.block(value)


def _unsupported(op: Operator) -> Iterator[str]:
    """What the operator's lowering lacks. The attributes that it does know are given their declared types."""
    if (lowering := TABLE.get(op.type)) is None:
        yield f"the operator {op.type}"
        return
    for name, value in op.attrs.items():
        try:
            op.attrs[name] = lowering.checked({name: value})[name]
        except DemitasseError:
            yield f"{op.type} with {name}={value!r}"
    if not lowering.interprets:
        known = {slot.name for slot in lowering.slots}
        yield from (
            f"{op.type} with the input {slot}" for slot in op.input_names if op.input(slot) and slot not in known
        )
        for name, parameter in inspect.signature(lowering.function).parameters.items():
            if parameter.default is parameter.empty and name not in op.attrs and not op.input(name):
                yield f"{op.type} without {name}"
