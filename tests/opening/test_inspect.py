import json
from pathlib import Path

import numpy as np
import pytest

from demitasse.io.tensor_files import write_tensors


def test_every_format_is_measured_and_matched(saved, cli):
    path, *weights = saved.arguments
    arguments = [path, *(["--weights", *weights] if weights else []), "--input-shape", "2,3,6,6"]
    status, out, err = cli("inspect", *arguments, "--json", "--draw", "net.dot")
    report = json.loads(out)
    assert (status, err) == (0, "")
    assert report["flops"] == 2 * 2 * (4 * 4 * 4 * 27 + 4 * 5)
    assert report["parameters"] == sum(layer["parameters"] for layer in report["layers"]) == report["weight_bytes"] / 4
    assert list(report["layers"][-1]["shapes"].values()) == [[2, 5]]
    assert report["weights"]["matched"] and not report["weights"].get("unused")
    assert Path("net.dot").read_text().count("->") == len(report["layers"])
    status, out, _ = cli("inspect", *arguments)
    assert status == 0 and "FLOPs       6.99 k" in out and saved.features in out


def test_all_that_is_unsupported_comes_at_once(cli):
    Path("net.prototxt").write_text("""
        layer { name: "a" type: "Warp" warp_param { by: 2 } }
        layer { name: "b" type: "Warp" }
        layer { name: "c" type: "Pooling" pooling_param { pool: MEDIAN strid: 2 } }
        layer { name: "d" type: "Python" bottom: "c" python_param { module: "no_such_module" layer: "L" } }
    """)
    status, out, _ = cli("inspect", "net.prototxt")
    assert status == 1
    assert [line.strip() for line in out.splitlines()[2:-1]] == [
        "the layer type Warp (layer a, line 2, and 1 more)",
        "the field warp_param (layer a, line 2)",
        "pooling_param.pool: MEDIAN (layer c, line 4)",
        "the field pooling_param.strid (layer c, line 4); did you mean 'stride'?",
        "the Python module no_such_module (layer d, line 5); put its folder on PYTHONPATH",
    ]


def test_unsupported_operators_come_at_once(fluid_folder, cli):
    program = Path("apart/__model__")
    program.write_bytes(program.read_bytes().replace(b"\x04relu", b"\x04ralu").replace(b"\x03mul", b"\x03mal"))
    status, out, _ = cli("inspect", "apart", "--json")
    assert (status, json.loads(out)["unsupported"]) == (1, ["the operator mal", "the operator ralu"])


def test_weights_that_do_not_fit_are_compared(caffe_net, cli):
    text = Path("net.prototxt").read_text().replace("num_output: 5", "num_output: 7").replace('"norm"', '"other"')
    Path("net.prototxt").write_text(text)
    status, out, _ = cli("inspect", "net.prototxt", "--weights", "net.caffemodel")
    assert status == 1
    assert out.splitlines()[-5:] == [
        "weights     net.caffemodel has 2 of the 7 arrays that the net needs",
        "  fc.0 is 5x4 in the file, but 7x4 in the net",
        "  fc.1 is 5 in the file, but 7 in the net",
        "  not in the file: other.0, other.1, other.2",
        "  only in the file: norm.0, norm.1, norm.2",
    ]


def test_weights_alone_are_listed(caffe_net, fluid_folder, fluid_combined, v2_topology, cli):
    Path("apart/__model__").unlink()
    for path, name in {
        "net.caffemodel": "conv.0",
        "apart": "conv2d_0.w_0",
        "apart/conv2d_0.w_0": "conv2d_0.w_0",
        "joined/b": "#5",
        "net.tar": "___conv_0__.w0",
    }.items():
        status, out, _ = cli("inspect", path, "--json")
        assert (status, {x["name"]: x["bytes"] for x in json.loads(out)["arrays"]}[name]) == (0, 4 * 108)
    write_tensors("odd", "weights", {"a\x1b[2J": np.array([1, np.nan, 3], np.float32), "none": np.zeros(0)})
    out = cli("inspect", "odd")[1]
    assert out.splitlines()[3].split() == ["a\\x1b[2J", "3", "float32", "1", "2", "3"]
    assert "not finite: a\\x1b[2J" in out


def test_names_stay_text_in_a_drawing(cli):
    Path("net").write_text(
        r"""input: "x" input_shape { dim: 1 } layer { name: 'a"\\N&lt;' type: "ReLU" bottom: "x" top: "y" }"""
    )
    assert cli("inspect", "net", "--draw", "net.gv")[0] == 0
    assert r'"a\"\\N&amp;lt;\nReLU\n1"' in Path("net.gv").read_text()


@pytest.mark.parametrize("shape", ["1,3,x", "0,3", "1,3,2,2", "other=1,3,6,6"])
def test_a_bad_input_shape_is_an_error(shape, caffe_net, cli):
    status, out, err = cli("inspect", "net.prototxt", "--input-shape", shape)
    assert (status, out) == (1, "") and err.startswith("error: ")
