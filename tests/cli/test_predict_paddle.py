"""`demitasse predict` on PaddlePaddle's models."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from demitasse.paddle import fluid

layers = fluid.layers


@pytest.fixture(autouse=True)
def picture(workplace):
    Image.new("RGB", (40, 20), (200, 100, 50)).save("a.png")


def save(build):
    """`build` gets the picture's variable, and returns the output."""
    program = fluid.Program()
    with fluid.program_guard(program, fluid.Program()), fluid.unique_name.guard():
        output = build(fluid.data("image", [None, 3, 32, 32]))
        inputs = [name for name in ("image", "im_size") if program.global_block().has_var(name)]
        fluid.io.save_inference_model("model", inputs, [output], fluid.Executor(fluid.CPUPlace()), program)


def means(image):
    return layers.reduce_mean(image, [2, 3])


def boxes(outcome):
    (found,) = json.loads(outcome.out)["outputs"].values()
    return [(box["label"], box["box"]) for box in found["boxes"]]


def test_a_fluid_classifier_takes_rgb(cli):
    save(lambda image: layers.softmax(means(image)))
    best = np.exp(2) / np.exp([2, 1, 0.5]).sum()
    assert cli("predict model a.png --scale 0.01 --top 1").out == f"a.png: class 0 {best:.4f}\n"


@pytest.mark.parametrize(("corners", "normalized"), [([0.25, 0.5, 0.75, 1], True), ([8, 16, 24, 32], False)])
def test_suppressed_boxes_are_shares_or_the_inputs_pixels(cli, corners, normalized):
    def build(image):
        box = layers.assign(np.array([[corners]], np.float32))
        return layers.multiclass_nms(box, layers.reshape(means(image), [-1, 3, 1]), 0.3, 9, 9, normalized=normalized)

    save(build)
    assert boxes(cli("predict model a.png --scale 1/150 --json")) == [(1, [10, 10, 30, 20])]
    assert cli("predict model a.png --scale 1e-6").out == "a.png: 0 boxes\n"


def test_yolo_is_told_the_size_of_what_it_sees(cli):
    def build(image):
        """One cell, whose box is its anchor, in the middle."""
        sure = layers.assign(np.array([0, 0, 0, 0, 9, 9], np.float32).reshape(1, 6, 1, 1))
        cell = sure + layers.reduce_mean(image) * 0
        found, scores = layers.yolo_box(cell, fluid.data("im_size", [None, 2], "int32"), [16, 16], 1, 0.1, 32)
        scores = layers.transpose(scores, [0, 2, 1])
        return layers.multiclass_nms(found, scores, 0.1, 9, 9, normalized=False, background_label=-1)

    save(build)
    assert boxes(cli("predict model a.png --json")) == [(0, [10, 5, 30, 15])]
    assert boxes(cli("predict model a.png --json --resize 32")) == [(0, [15, 5, 25, 15])]


V2_NET = """
import paddle.v2 as paddle

def net():
    pixels = paddle.layer.data("pixels", paddle.data_type.dense_vector(12))
    weights = paddle.attr.Param(name="w")
    return paddle.layer.fc(pixels, 2, act=paddle.activation.Softmax(), param_attr=weights, bias_attr=False)
"""


def test_a_v2_net_takes_a_flat_picture(cli):
    from demitasse.paddle import v2

    Path("v2.py").write_text(V2_NET)
    exec(V2_NET.replace("import paddle.v2 as paddle", ""), names := {"paddle": v2})
    parameters = v2.parameters.create(names["net"]())
    parameters.set("w", np.eye(12, dtype=np.float32)[:, [0, 11]])  # the first blue pixel, and the last red one
    with open("v2.tar", "wb") as file:
        parameters.to_tar(file)
    outcome = cli("predict v2.tar --net v2.py:net a.png --scale 0.01 --top 1")
    assert outcome.out == f"a.png: class 1 {1 / (1 + np.exp(-1.5)):.4f}\n"
    assert "a guess from the 12 values" in outcome.err
