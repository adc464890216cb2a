"""The protobuf messages of Fluid's files."""

import enum
from typing import Any

from google.protobuf.message_factory import GetMessageClass

from demitasse.io import messages

# Enums are declared as the integers that they are in a file, so that a later release's values can be named in errors.
_NOTATION = """
TensorDesc
    1 data_type int32!
    2 dims int64[]
LoDTensorDesc
    1 tensor TensorDesc!
    2 lod_level int32 = 0
VarType
    1 type int32!
    2 selected_rows TensorDesc
    3 lod_tensor LoDTensorDesc
    4 tensor_array LoDTensorDesc
VarDesc
    1 name string!
    2 type VarType!
    3 persistable bool = false
    4 need_check_feed bool = false
Slot
    1 parameter string!
    2 arguments string[]
Attr
    1 name string!
    2 type int32!
    3 i int32
    4 f float
    5 s string
    6 ints int32[]
    7 floats float[]
    8 strings string[]
    10 b bool
    11 bools bool[]
    12 block_idx int32
    13 l int64
    14 blocks_idx int32[]
    15 longs int64[]
OpDesc
    1 inputs Slot[]
    2 outputs Slot[]
    3 type string!
    4 attrs Attr[]
BlockDesc
    1 idx int32!
    2 parent_idx int32!
    3 vars VarDesc[]
    4 ops OpDesc[]
Version
    1 version int64 = 0
OpCompatibleMap
    2 default_required_version string
ProgramDesc
    1 blocks BlockDesc[]
    3 op_compatible_map OpCompatibleMap
    4 version Version
"""
_MESSAGES = messages.compiled(messages.describe(_NOTATION, "fluid")).message_types_by_name

ProgramMessage: Any = GetMessageClass(_MESSAGES["ProgramDesc"])
TensorMessage: Any = GetMessageClass(_MESSAGES["TensorDesc"])
RELEASE = 1_008_005  # 1.8.5, as a file has it


class AttrType(enum.IntEnum):
    """The types of attributes, each named after the field of `Attr` that holds it."""

    i, f, s, ints, floats, strings, b, bools, block_idx, l, blocks_idx, longs = range(12)  # noqa: E741
