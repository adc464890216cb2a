"""caffe_pb2 is what protoc would make of Caffe's schema, and users' fields extend it without changing it."""

import copy
import csv
import enum
import pickle
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from google.protobuf import descriptor_pool, text_format
from google.protobuf.descriptor_pb2 import FieldDescriptorProto
from google.protobuf.message_factory import GetMessageClass

from demitasse.caffe.errors import DefinitionError, UsageError
from demitasse.caffe.files.definitions import read_net
from demitasse.caffe.files.extensions import Field, declare, declared_values, extended
from demitasse.caffe.proto import caffe_pb2, schema

ADDED_AFTER_1_0 = {
    ("field", "ClipParameter", "min", "1", "required", "float", "-", "-"),
    ("field", "ClipParameter", "max", "2", "required", "float", "-", "-"),
    ("field", "SwishParameter", "beta", "1", "optional", "float", "1", "-"),
    ("field", "LayerParameter", "swish_param", "147", "optional", "message:SwishParameter", "-", "-"),
    ("field", "LayerParameter", "clip_param", "148", "optional", "message:ClipParameter", "-", "-"),
    ("field", "PoolingParameter", "round_mode", "13", "optional", "enum:PoolingParameter.RoundMode", "CEIL", "-"),
    ("enum", "PoolingParameter.RoundMode", "CEIL", "0", "-", "-", "-", "-"),
    ("enum", "PoolingParameter.RoundMode", "FLOOR", "1", "-", "-", "-", "-"),
    ("field", "SolverParameter", "weights", "42", "repeated", "string", "-", "-"),
}


def rows_of(file):
    enums = [(e.name, e) for e in file.enum_type]
    for message in file.message_type:
        enums += [(f"{message.name}.{e.name}", e) for e in message.enum_type]
        for f in message.field:
            label = FieldDescriptorProto.Label.Name(f.label).removeprefix("LABEL_").lower()
            kind = FieldDescriptorProto.Type.Name(f.type).removeprefix("TYPE_").lower()
            kind += f.type_name.replace(".caffe.", ":")
            default = f'"{f.default_value}"' if kind == "string" else f.default_value
            default = default if f.HasField("default_value") else "-"
            yield (
                "field",
                message.name,
                f.name,
                str(f.number),
                label,
                kind,
                default,
                "packed" if f.options.packed else "-",
            )
    for name, e in enums:
        yield from (("enum", name, value.name, str(value.number), "-", "-", "-", "-") for value in e.value)


def test_the_schema_is_that_of_caffe_1_0_with_the_later_additions():
    with (Path(__file__).parent / "conformance" / "schema.tsv").open() as file:
        recorded = {tuple(row) for row in list(csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE))[1:]}
    assert set(rows_of(schema.caffe_schema())) == recorded | ADDED_AFTER_1_0


def test_the_module_offers_what_a_generated_one_does():
    assert (caffe_pb2.TRAIN, caffe_pb2.TEST, caffe_pb2.Phase.Name(1)) == (0, 1, "TEST")
    assert caffe_pb2.PoolingParameter.AVE == caffe_pb2.PoolingParameter.PoolMethod.Value("AVE") == 1
    assert {"DESCRIPTOR", "Phase", "TEST", "NetParameter"} < set(caffe_pb2.__all__)
    layer = caffe_pb2.LayerParameter(relu_param={"negative_slope": 0.5}, phase="TEST", top=["b"], name="a")
    assert text_format.MessageToString(layer, as_one_line=True) == (
        'name: "a" top: "b" phase: TEST relu_param { negative_slope: 0.5 }'
    )
    assert pickle.loads(pickle.dumps(layer)) == copy.deepcopy(layer) == layer


def test_the_names_stay_free_for_a_generated_module():
    with pytest.raises(KeyError):
        descriptor_pool.Default().FindMessageTypeByName("caffe.NetParameter")


def test_a_message_of_a_fork_is_read_by_its_names():
    file = schema.caffe_schema()
    pooling = next(message for message in file.message_type if message.name == "PoolingParameter")
    pooling.field[-1].CopyFrom(FieldDescriptorProto(name="ceiling", number=13, type="TYPE_BOOL", label=1))
    net = GetMessageClass(schema.compiled(file).message_types_by_name["NetParameter"])()
    net.layer.add(name="p", type="Pooling").pooling_param.stride = 2
    assert read_net(net, ["Pooling"]).layer[0].pooling_param.stride == 2
    net.layer[0].pooling_param.ceiling = True  # by number, this would be `round_mode: FLOOR`
    with pytest.raises(DefinitionError, match="layer p: pooling_param has no field 'ceiling'"):
        read_net(net, ["Pooling"])


class Side(enum.Enum):
    LEFT = "left"
    RIGHT = "right"


@dataclass
class Margin:
    width: int
    side: Side = Side.LEFT
    shades: list[float] = field(default_factory=list)


def layer_from(tmp_path, text, keyword="layer"):
    (tmp_path / "net.prototxt").write_text(f"{keyword} {{ name: 'a' {text} }}")
    return read_net(tmp_path / "net.prototxt", ()).layer[0]


def test_declared_fields_arrive_as_python_values(tmp_path):
    kinds = {"n": int, "x": float, "on": bool, "s": str, "ns": list[int], "side": Side, "sides": list[Side]}
    kinds |= {"filler": caffe_pb2.FillerParameter, "margins": list[Margin], "unset": int | None}
    declare("every_kind_param", [Field(name, kind) for name, kind in kinds.items()])
    layer = layer_from(
        tmp_path,
        """every_kind_param { n: -3 x: 0.1 on: false s: "é" ns: 1 ns: 2 side: RIGHT sides: [LEFT, RIGHT]
           filler { std: 2 } margins { width: 1 } margins { width: 2 side: RIGHT shades: 0.3 } }""",
    )
    assert type(layer) is caffe_pb2.LayerParameter
    assert declared_values(copy.deepcopy(layer), "every_kind_param") == {
        **{"n": -3, "x": 0.1, "on": False, "s": "é", "ns": [1, 2], "side": Side.RIGHT, "sides": list(Side)},
        "filler": caffe_pb2.FillerParameter(std=2),
        "margins": [Margin(1), Margin(2, Side.RIGHT, [0.3])],
    }
    layer.DiscardUnknownFields()
    assert layer == caffe_pb2.LayerParameter(name="a")
    with pytest.raises(DefinitionError, match="margins needs width"):
        declared_values(layer_from(tmp_path, "every_kind_param { margins {} }"), "every_kind_param")


def test_a_block_of_caffe_gains_fields_even_in_old_layers(tmp_path):
    declare("tanh_param", [Field("steepness", float), Field("engine", enum.Enum("Engine", "CUDNN CAFFE"))])
    layer = layer_from(tmp_path, "type: TANH tanh_param { engine: CAFFE steepness: 2 }", "layers")
    values = declared_values(layer, "tanh_param")
    assert (values["steepness"], values["engine"].name) == (2, "CAFFE")
    assert "steepness" not in caffe_pb2.TanHParameter.DESCRIPTOR.fields_by_name


def test_declaring_again_keeps_earlier_messages_valid(tmp_path):
    declare("again_param", [Field("kept", int), Field("changed", int)])
    net = extended("NetParameter")()
    net.layer.add().again_param.kept = 4
    declare("again_param", [Field("new", bool), Field("changed", str), Field("kept", int)])
    assert declared_values(read_net(net, ()).layer[0], "again_param") == {"kept": 4}
    assert declared_values(layer_from(tmp_path, "again_param { changed: 'x' }"), "again_param") == {"changed": "x"}


@pytest.mark.parametrize(
    ("block", "bad", "words"),
    [
        ("refused_param", Field("x", dict), "refused_param.x has the type dict"),
        ("refused_param", Field("x", list[list[int]]), "refused_param.x has the type list"),
        ("refused_param", Field("é", int), "cannot name a field"),
        ("bottom", Field("x", int), "cannot name a block"),
        ("convolution_param", Field("pad", int), r"declared as int, but Caffe has it already, as list\[int\]"),
    ],
)
def test_a_bad_declaration_changes_nothing(block, bad, words):
    before = extended("LayerParameter")
    with pytest.raises(UsageError, match=words):
        declare(block, [bad])
    assert extended("LayerParameter") is before
