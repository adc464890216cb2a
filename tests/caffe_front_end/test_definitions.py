"""Prototxt files: as people save them, with the mistakes that people make, and in the forms of earlier years."""

import gzip
import re

import pytest
from google.protobuf import text_format

from demitasse import DemitasseError
from demitasse.caffe.errors import DefinitionError, NoSuchFileError, UsageError
from demitasse.caffe.files.definitions import parse_text, read_net, read_solver
from demitasse.caffe.files.extensions import place_of
from demitasse.caffe.files.upgrade import upgrade_net, upgrade_solver
from demitasse.caffe.proto import caffe_pb2

KNOWN = ["Convolution", "Pooling", "ReLU"]
NET = """name: "n"  # layer { é
input: "data" input_shape { dim: 1 dim: 2 }
layer {
  name: "a#{"
  type: "ReLU"
  relu_param { negative_slope: -0.5 }
}
layer: [<name: 'b'>,
        {name: 'c'}]
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(content):
    with open("f", "wb") as file:
        file.write(content if isinstance(content, bytes) else content.encode())
    return "f"


def net_of(text):
    return text_format.Parse(text, caffe_pb2.NetParameter())


@pytest.mark.parametrize(
    "content",
    [
        NET,
        NET.encode("utf-8-sig"),
        NET.encode("utf-16"),
        NET.encode("latin-1"),
        NET.replace("é", "卷积層").encode("gbk"),
        NET.replace("\n", "\r\n"),
        NET.replace("\n", "\r\r\n"),
        NET.replace("\n", "\r"),
        NET.replace(" ", "\xa0"),
        NET.replace("-0.5", "- .5f"),
        NET.replace("layer:", "\ufefflayer:"),
    ],
)
def test_a_net_and_its_places_are_the_same_however_it_was_saved(content):
    net = read_net(saved(content), KNOWN)
    assert [(layer.name, place_of(layer)) for layer in net.layer] == [
        ("input", "f:2"),
        ("a#{", "f:3"),
        ("b", "f:8"),
        ("c", "f:9"),
    ]
    assert net.layer[1].relu_param.negative_slope == -0.5


def test_escapes_are_those_of_c():
    assert read_net(saved(r"""name: "\?\\?\x41\101\"" 'é' """), KNOWN).name == '?\\?AA"é'


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("relu_param { negativ_slope: 1 }", "relu_param has no field 'negativ_slope'; did you mean 'negative_slope'?"),
        ("pooling_param { pool: AVG }", "needs to be one of MAX, AVE, STOCHASTIC; did you mean 'AVE'?"),
        ('phase: "TEST"', "without quotes"),
        ("top: b", "between quotes"),
        ('top: "b', "lacks its closing quote"),
        ('name: "b"', "name is given twice; it is on line 2 too"),
        ("relu_param {} relu_param {}", "relu_param is given twice"),
        ("convolution_param {} pad: 1", "it belongs inside `convolution_param { ... }`"),
        ("convolution_param { pad: 1.5 }", "cannot read `convolution_param { pad: 1.5 }`"),
        ("convolution_param: 1", "is a block"),
        ("top {}", "is not a block"),
        ("blobs_lr: 1", "write `param { lr_mult: ... }`"),
        ("clip_param { min: 0 }", "clip_param needs max"),
        ("loss_weight: 0,5", "write a decimal point"),
        ("top: \u201cb\u201d", "U+201C LEFT DOUBLE QUOTATION MARK"),
        ('top:\u200b "b"', "U+200B ZERO WIDTH SPACE"),
        ("// a comment", "comments start with #"),
        (r'top: "C:\data"', r"unknown escape \d"),
        ('top: "caf\udce9"', "is not in UTF-8"),
        ('top:\udca0"b"', "the byte 0xA0 is not UTF-8"),
        ('layer { name: "b"', "the layer block of line 1 may lack its }"),
        ('relu_param { top: "b"', "its block, of line 3, may lack its }"),
    ],
)
def test_a_mistake_is_named_with_its_line_and_layer(mistake, message):
    text = f'layer {{\n  name: "a" type: "ReLU"\n  {mistake}\n}}\n'
    with pytest.raises(DefinitionError, match=f"^f:3: layer a: .*{re.escape(message)}"):
        read_net(saved(text.encode(errors="surrogateescape")), KNOWN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('layer {\n topp: "b"\n name: "late" }', "f:2: layer late: layer has no field 'topp'"),
        ('layer { name: "a"\n param {}\n', "the file ends inside the layer block of line 1"),
        ("layer {}\n}", "f:2: this } closes nothing"),
        ("layer { type: RELU }", 'write `layer { type: "ReLU" }`'),
        ('layers { type: "ReLU" }', 'write `layer { type: "ReLU" }`'),
        ("layers { type: POOLNG }", "did you mean 'POOLING'?"),
        ("layer {} layer {}\nlayers { name: 'old' }", "f:2: layer old: the net has both"),
        ("layers { layer { name: 'a' type: 'convv' } }", "did you mean 'conv'?"),
        ("layers { layer { type: 'padding' } bottom: 'x' top: 'p' } layers { bottom: 'p' }", "only a conv or pool"),
        ("\ninput: 'x' input_dim: 1", "f:2: the net has 1 input_dim, but needs 4 for x"),
        ("input: 'x' input: 'y' input_shape {}", "has 1 input_shape, but needs 2 for x, y"),
        ("input: 'x' layer { bottom: 'x' }", "input x has no shape"),
        ("net: 'n' base_lr: 1 debug_info: true", "f describes a solver, but needs to describe a net"),
        ("\n", "f is empty"),
        ("\n<!DOCTYPE html>\n<html>", "f is an HTML page"),
        (NET.encode("utf-16-le"), "UTF-16 without a byte-order mark"),
        (gzip.compress(NET.encode(), mtime=0), "compressed with gzip"),
        (net_of(NET).SerializeToString(), "f is a model's weights (.caffemodel), but needs to be a definition"),
    ],
)
def test_a_bad_file_is_refused(content, message):
    with pytest.raises(DemitasseError, match=re.escape(message)):
        read_net(saved(content), KNOWN)


def test_a_bad_source_is_refused():
    with pytest.raises(NoSuchFileError, match="there is no file absent"):
        read_net("absent", KNOWN)
    with pytest.raises(NoSuchFileError, match="is a folder"):
        read_net(".", KNOWN)
    with pytest.raises(NoSuchFileError, match="got the text of a definition"):
        read_net(NET, KNOWN)
    with pytest.raises(UsageError, match="got a SolverParameter"):
        read_net(caffe_pb2.SolverParameter(), KNOWN)
    with pytest.raises(DefinitionError, match="describes a net, but needs to describe a solver"):
        read_solver(saved(NET), KNOWN)


def test_unknown_types_are_all_listed_though_their_blocks_cannot_be_parsed():
    text = """net_param {
        layer { name: "a" type: "Warp" warp_param { order: [1, 2] inner { type: "x" } } }
        layer { name: "b" type: "ReLU" }
        layer { name: "c" type: "Poolin" } }"""
    with pytest.raises(DefinitionError) as raised:
        read_solver(saved(text), KNOWN)
    assert str(raised.value).splitlines()[1:-1] == [
        "  'Warp', in layer a (f:2)",
        "  'Poolin', in layer c (f:4); did you mean 'Pooling'?",
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            """layers { layer { name: "p" type: "padding" pad: 2 } bottom: "x" top: "p" }
               layers { layer { name: "c" type: "conv" kernelsize: 3 biasterm: false weight_filler {} blobs_lr: 2 }
                        bottom: "p" top: "p" }
               layers { layer { type: "pool" pool: AVE stride: 2 } bottom: "p" }
               layers { layer { type: "images" shuffle_images: true cropsize: 3 batchsize: 4 } }""",
            """layer { name: "c" type: "Convolution" bottom: "x" top: "p" param { lr_mult: 2 }
                       convolution_param { pad: 2 kernel_size: 3 bias_term: false weight_filler {} } }
               layer { type: "Pooling" bottom: "p" pooling_param { pool: AVE stride: 2 } }
               layer { type: "ImageData" transform_param { crop_size: 3 }
                       image_data_param { shuffle: true batch_size: 4 } }""",
        ),
        (
            """layers { type: DATA data_param { scale: 2 mirror: true source: "db" } include { phase: TEST } }
               layers { type: INNER_PRODUCT param: "w" weight_decay: [1, 0] blob_share_mode: PERMISSIVE }
               layers { type: SOFTMAX_LOSS loss_weight: 3 }""",
            """layer { type: "Data" data_param { source: "db" } transform_param { scale: 2 mirror: true }
                       include { phase: TEST } }
               layer { type: "InnerProduct" param { name: "w" decay_mult: 1 share_mode: PERMISSIVE }
                       param { decay_mult: 0 } }
               layer { type: "SoftmaxWithLoss" loss_weight: 3 }""",
        ),
        (
            "input: ['a', 'b'] input_dim: [1, 2, 3, 4, 5, 6, 7, 8] layer { name: 'r' }",
            """layer { name: "input" type: "Input" top: ["a", "b"]
                       input_param { shape { dim: [1, 2, 3, 4] } shape { dim: [5, 6, 7, 8] } } }
               layer { name: "r" }""",
        ),
        ("input: 'a' layer {}", "layer {}"),
        (
            "layer { type: 'BatchNorm' param { name: 'm' } param { lr_mult: 2 } param {} }",
            """layer { type: "BatchNorm" param { name: "m" lr_mult: 0 decay_mult: 0 }
                       param { lr_mult: 0 decay_mult: 0 } param { lr_mult: 0 decay_mult: 0 } }""",
        ),
    ],
)
def test_old_nets_are_upgraded_once(old, new, capsys):
    net = parse_text(saved(old), caffe_pb2.NetParameter)
    assert net == net_of(old)
    assert upgrade_net(net)
    assert net == net_of(new)
    assert not upgrade_net(net)
    assert not capsys.readouterr().err


def test_what_an_upgrade_drops_is_logged(capsys, monkeypatch):
    monkeypatch.delenv("GLOG_minloglevel", raising=False)
    read_net(saved("input: 'x' input_dim: [1, 2, 3, 4, 5]\nlayers { layer { name: 'r' type: 'relu' pad: 1 } }"), KNOWN)
    log = capsys.readouterr().err
    assert "f:2: layer r: a relu layer has no use for pad" in log
    assert "f:1: the net has 5 input_dim, but needs 4 for x, and ignores the rest" in log


def test_a_message_is_copied_and_not_changed():
    old = net_of("layers { type: RELU }")
    assert read_net(old, KNOWN) == net_of("layer { type: 'ReLU' }")
    assert old == net_of("layers { type: RELU }")


def test_a_solver_is_upgraded_with_its_nets_which_know_their_places():
    text = "solver_type: ADADELTA\ntrain_net_param { layers { type: TANH } }\n"
    text += "test_net_param {} test_net_param {\nlayer {}}"
    solver = read_solver(saved(text), KNOWN)
    assert (solver.type, solver.HasField("solver_type"), solver.HasField("net_param")) == ("AdaDelta", False, False)
    assert (solver.train_net_param.layer[0].type, place_of(solver.train_net_param.layer[0])) == ("TanH", "f:2")
    assert place_of(solver.test_net_param[1].layer[0]) == "f:4"
    assert not upgrade_solver(solver)
    with pytest.raises(DefinitionError, match="f:2: the solver has both type and the older solver_type"):
        read_solver(saved("type: 'Adam'\nsolver_type: ADAM"), KNOWN)
