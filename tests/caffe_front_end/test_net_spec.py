"""NetSpec, coord_map and draw, which work on descriptions, and the name `caffe`."""

import copy
import dataclasses
import enum
import importlib
import operator
import pickle
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from caffe.proto import caffe_pb2
from google.protobuf import text_format

import caffe
import demitasse.caffe
from caffe import coord_map, draw
from caffe import layers as L
from caffe import params as P
from demitasse.caffe import registry
from demitasse.core.errors import DemitasseError


def source():
    return L.Input(shape={"dim": [1, 2, 16, 16]})


def parsed(text):
    return text_format.Parse(text, caffe_pb2.NetParameter())


@pytest.mark.parametrize(
    "path", ["io", "draw", "net_spec", "coord_map", "classifier", "detector", "proto", "proto.caffe_pb2"]
)
def test_each_path_is_our_module(path):
    ours = importlib.import_module(f"demitasse.caffe.{path}")
    assert importlib.import_module(f"caffe.{path}") is operator.attrgetter(path)(caffe) is ours


@pytest.mark.parametrize("path", ["pycaffe", "_caffe"])
def test_the_inner_modules_have_the_classes(path):
    module = importlib.import_module(f"caffe.{path}")
    assert module is getattr(caffe, path)
    for name in "Net", "Blob", "Layer", "Solver", "SGDSolver", "Timer", "set_mode_cpu":
        assert getattr(module, name) is getattr(caffe, name) is getattr(demitasse.caffe, name)


def test_fields_take_the_values_that_scripts_have_at_hand():
    top = L.Convolution(
        L.Data(source=Path("db"), backend="LMDB", batch_size=np.int64(4)),
        kernel_size=(3, 5),
        stride=np.array([1, 2]),
        pad=True,
        dilation=[],
        bias_term=np.False_,
        weight_filler=caffe_pb2.FillerParameter(type="msra"),
    )
    top.fn.params["name"] = "late"
    assert top.to_proto() == parsed("""
        layer { name: "Data1" type: "Data" top: "Data1" data_param { source: "db" backend: LMDB batch_size: 4 } }
        layer { name: "late" type: "Convolution" bottom: "Data1" top: "Convolution1" convolution_param {
            kernel_size: [3, 5] stride: [1, 2] pad: 1 bias_term: false weight_filler { type: "msra" } } }""")


@pytest.mark.parametrize(
    ("make", "kind", "words"),
    [
        (lambda: L.Convolution(num_outputs=1).to_proto(), AttributeError, "Convolution1.*mean 'num_output'"),
        (lambda: L.Convolution(weight_filler={"typ": ""}).to_proto(), AttributeError, "FillerParameter.*mean 'type'"),
        (lambda: L.Deconvolution(kernel_size=1).to_proto(), AttributeError, r"convolution_param=dict\(kernel_size"),
        (lambda: L.Convolusion(num_output=1).to_proto(), AttributeError, "not registered.*mean 'Convolution'"),
        (lambda: L.Convolution(pad=1.5).to_proto(), TypeError, "pad of ConvolutionParameter cannot be 1.5"),
        (lambda: L.Convolution(weight_filler="msra").to_proto(), TypeError, "needs a dict"),
        (lambda: L.Pooling(pool="AVG").to_proto(), ValueError, "mean 'AVE'"),
        (lambda: L.Concat([source(), source()]), TypeError, "unpack"),
        (lambda: P.Pooling.AVG, AttributeError, "mean 'AVE'"),
        (lambda: P.Poling.MAX, AttributeError, "mean 'Pooling'"),
        (lambda: caffe.NetSpec()["conv"], KeyError, "^the NetSpec has no top 'conv'"),
    ],
)
def test_mistakes_name_their_cure(make, kind, words):
    with pytest.raises(kind, match=words) as caught:
        make()
    assert isinstance(caught.value, DemitasseError)


def test_a_spec_is_an_ordinary_object():
    n = caffe.NetSpec()
    n.x = source()
    assert ("x" in n, "y" in n, hasattr(n, "y")) == (True, False, False)
    assert copy.deepcopy(n).to_proto() == pickle.loads(pickle.dumps(n)).to_proto() == n.to_proto()
    n.both = L.Slice(n.x, ntop=2)
    with pytest.raises(TypeError, match="give each top a name"):
        n.to_proto()


def test_a_deep_residual_net_needs_no_recursion():
    first = top = source()
    for _ in range(1000):
        top = L.Eltwise(top, L.Convolution(top, num_output=2, kernel_size=3, pad=1))
    last = coord_map.crop(top, first).to_proto().layer[-1]
    assert (last.bottom, last.crop_param.offset) == (["Eltwise1000", "Input1"], [0])


class Sign(enum.Enum):
    PLUS = 1
    MINUS = -1


@dataclasses.dataclass
class Extra:
    shift: float = 0.0


def test_fields_of_a_registered_layer_reach_the_text_and_the_net(tmp_path, monkeypatch):
    monkeypatch.setitem(registry.TYPES, "SpecAffine", None)  # so that the type is gone afterwards

    @caffe.register_layer("SpecAffine")
    def affine(layer, x, *, factor: float, sign: Sign = Sign.PLUS, extra: Extra | None = None):
        return x * (factor * sign.value) + (extra or Extra()).shift

    n = caffe.NetSpec()
    n.x = L.Input(shape={"dim": [1]})
    assert type(n.to_proto()) is caffe_pb2.NetParameter
    n.a = L.SpecAffine(n.x, factor=2, sign=Sign.MINUS, extra=Extra(5))
    n.b = L.SpecAffine(n.a, spec_affine_param={"factor": 10, "sign": P.SpecAffine.MINUS})
    (tmp_path / "net.prototxt").write_text(str(n.to_proto()))
    for given in n, n.to_proto(), tmp_path / "net.prototxt":
        assert caffe.Net(given, caffe.TEST).forward(x=np.ones(1))["b"] == -30
    with pytest.raises(AttributeError, match="mean 'factor'"):
        L.SpecAffine(n.x, factr=2).to_proto()


def test_a_crop_lays_a_pixel_over_itself():
    n = caffe.NetSpec()
    n.x = source()
    n.down = L.Convolution(n.x, num_output=1, kernel_size=3, stride=3, dilation=2, pad=[8, 5])
    n.same = L.Pooling(L.ReLU(n.down), pooling_param={"kernel_size": 1})
    n.up = L.Deconvolution(n.same, convolution_param={"num_output": 1, "kernel_size": 3, "stride": 3})
    n.y = coord_map.crop(n.up, n.x)
    net = caffe.Net(n, caffe.TEST)
    net.params["down"][0].data[0, 0, 1, 1] = net.params["up"][0].data[0, 0, 1, 1] = 1
    x = np.random.default_rng(0).random((1, 2, 16, 16), np.float32)
    np.testing.assert_allclose(net.forward(x=x)["y"][0, 0, ::3, ::3], x[0, 0, ::3, ::3], rtol=1e-5)
    _, scale, shift = coord_map.coord_map_from_to(n.y, n.x)
    np.testing.assert_allclose([*scale, *shift], [1, 0, 0], atol=1e-12)


@pytest.mark.parametrize("keywords", [{"kernel_size": 3}, {"kernel_size": 2, "pad": 2}, {"kernel_h": 1, "kernel_w": 1}])
def test_an_impossible_crop_is_refused(keywords):
    x = source()
    with pytest.raises(AssertionError):
        coord_map.crop(L.Convolution(x, convolution_param=keywords), x)


DRAWN = """
    layer { name: "feed" type: "Data" top: "x" include { phase: TRAIN } data_param { batch_size: 8 } }
    layer { name: "feed" type: "Data" top: "x" exclude { phase: TRAIN } data_param { batch_size: 4 } }
    layer { name: "conv" type: "Convolution" bottom: "x" top: "y" param { lr_mult: 0.01 }
            convolution_param { num_output: 7 kernel_h: 1 kernel_w: 3 stride: 2 } }
    layer { name: "new" type: "Unheard" bottom: "y" top: "y" }"""


def labels(dot):
    return re.findall(r'label="((?:[^"\\]|\\.)*)"', dot.decode())


def test_a_drawing_has_the_layers_of_its_phase(tmp_path):
    draw.draw_net_to_file(parsed(DRAWN), tmp_path / "net.DOT", "TB", caffe.TEST, display_lrm=True)
    dot = (tmp_path / "net.DOT").read_bytes()
    convolution = "conv (Convolution) kernel size: 1x3 stride: 2 pad: 0 lr mult: 0.01, 1.0"
    assert labels(dot) == ["feed (Data)", "x", "Batch 4", convolution, "y", "7", "new (Unheard)"]
    assert dot.count(b"->") == 5
    assert {"Batch 4", "Batch 8"} < set(labels(draw.draw_net(parsed(DRAWN), "LR", "raw")))


def test_old_nets_are_drawn_and_odd_names_stay_text():
    net = parsed('layers { type: RELU bottom: "a:b" top: "<c>" }')
    net.layers[0].name = 'say "&lt;" \\'
    assert labels(draw.draw_net(net, "LR", "gv")) == [r"say \"&amp;lt;\" \\\n(ReLU)", "a:b", "<c>"]
    assert len(net.layers) == 1


def test_a_failed_drawing_says_what_to_install_and_keeps_the_old_file(tmp_path, monkeypatch):
    (path := tmp_path / "net.png").write_bytes(b"old")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(DemitasseError, match="apt install graphviz"):
        draw.draw_net_to_file(parsed(DRAWN), path)
    with pytest.raises(ValueError, match="no format 'pgn'"):
        draw.draw_net(parsed(DRAWN), "LR", "pgn")
    for name in "graphviz", "pydot", "pydotplus":
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(ImportError, match=r"demitasse\[plots\]"):
        draw.draw_net_to_file(parsed(DRAWN), path)
    with pytest.raises(ImportError, match="pip install pydot"):
        draw.get_pydot_graph(parsed(DRAWN), "LR")
    assert path.read_bytes() == b"old"
