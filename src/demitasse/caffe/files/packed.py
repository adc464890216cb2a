"""Caffe's binary files, seen through a schema of only their names and numbers.

Forks of Caffe give the same field numbers different meanings, and this schema looks at none of those fields. It
also takes packed floats for a string of bytes, which is the same on the wire, so that no float passes through Python.
The two raw fields are those in which NVIDIA's fork and OpenCV store half precision.
"""

from typing import Any

from google.protobuf.message_factory import GetMessageClass

from demitasse.caffe.proto import schema

_NOTATION = """
BlobShape
     1 dim int64[packed]

BlobProto
     1 num int32
     2 channels int32
     3 height int32
     4 width int32
     5 data bytes[]
     6 diff bytes[]
     7 shape BlobShape
     8 double_data bytes[]
     9 double_diff bytes[]
    10 raw_data_type int32
    12 raw_data bytes

LayerParameter
     1 name bytes
     7 blobs BlobProto[]

V0LayerParameter
     1 name bytes
    50 blobs BlobProto[]

V1LayerParameter
     1 layer V0LayerParameter
     4 name bytes
     6 blobs BlobProto[]

NetParameter
     2 layers V1LayerParameter[]
   100 layer LayerParameter[]

SolverState
     1 iter int32
     2 learned_net bytes
     3 history BlobProto[]
     4 current_step int32
 51966 progress bytes
"""
_MESSAGES = schema.compiled(schema.describe(_NOTATION)).message_types_by_name

BlobProto: Any = GetMessageClass(_MESSAGES["BlobProto"])
NetParameter: Any = GetMessageClass(_MESSAGES["NetParameter"])
SolverState: Any = GetMessageClass(_MESSAGES["SolverState"])
