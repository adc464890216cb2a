"""`demitasse predict` on Caffe nets. They have no weights to learn, so their answers can be worked out by hand."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from demitasse.caffe.io import array_to_blobproto
from demitasse.cli.prediction.labels import read_labels
from demitasse.data import read_picture

COLOUR = 200, 100, 50
MEANS = """
layer { name: "means" type: "Pooling" bottom: "data" top: "means" pooling_param { pool: AVE global_pooling: true } }
"""
SAME = 'layer { name: "same" type: "Power" bottom: "data" top: "same" }'
# One prior, the middle half of the input, which is not moved. Its scores are the two inputs' means.
SSD = (
    MEANS
    + """
layer { name: "prior" type: "PriorBox" bottom: "means" bottom: "data" top: "prior" prior_box_param { min_size: 4 } }
layer { name: "zero" type: "Power" bottom: "means" top: "zero" power_param { scale: 0 } }
layer { name: "four" type: "Concat" bottom: "zero" bottom: "zero" top: "six" }
layer { name: "cut" type: "Slice" bottom: "six" top: "moves" top: "rest" slice_param { slice_point: 4 } }
layer { name: "hush" type: "Silence" bottom: "rest" }
layer { name: "found" type: "DetectionOutput" bottom: "moves" bottom: "means" bottom: "prior" top: "found"
        detection_output_param { num_classes: 3 confidence_threshold: 0.1 nms_param { nms_threshold: 0.5 } } }
"""
)


def then(kind, bottom, options=""):
    return f'\nlayer {{ name: "end" type: "{kind}" bottom: "{bottom}" top: "end" {options} }}'


@pytest.fixture
def predict(cli):
    Image.new("RGB", (40, 20), COLOUR).save("a.png")

    def predict(layers, flags="a.png", shape=(1, 3, 8, 8)):
        dims = " ".join(f"dim: {size}" for size in shape)
        Path("net.prototxt").write_text(f'input: "data" input_shape {{ {dims} }}\n{layers}')
        return cli(f"predict net.prototxt {flags}")

    return predict


@pytest.fixture
def fed(predict):
    """What the net is given, and the printed settings as name: (value, origin)."""

    def fed(flags, shape=(1, 3, 8, 8)):
        outcome = predict(SAME, f"{flags} --save fed.npy", shape)
        assert outcome.status == 0, outcome.err
        rows = re.findall(r"^  (\w+)  +(.+?)  +(.+)$", outcome.err, re.MULTILINE)
        return np.load("fed.npy")[0], {name: (value, origin) for name, value, origin in rows}

    return fed


def outputs(outcome):
    (line,) = outcome.out.splitlines()
    return json.loads(line)["outputs"]


def ramp(width, height):
    """Red counts the columns and green the rows."""
    columns, rows = np.meshgrid(range(width), range(height))
    Image.fromarray(np.dstack([columns, rows, 0 * rows]).astype(np.uint8)).save("ramp.png")


# Preprocessing


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", [50, 100, 200]),
        ("--order RGB", [200, 100, 50]),
        ("--mean 10,20,30 --scale 1/2", [20, 40, 85]),
        ("--mean '(10, 20, 30)' --std 2,4,10", [20, 20, 17]),
        ("--range 1 --mean 0.5 --std 0.25", (np.array([50, 100, 200]) / 255 - 0.5) / 0.25),
    ],
)
def test_options_make_the_input(fed, flags, expected):
    values, _ = fed(f"a.png {flags}")
    np.testing.assert_allclose(values, np.broadcast_to(np.reshape(expected, (3, 1, 1)), (3, 8, 8)), atol=1e-5)


def test_every_setting_is_printed_with_its_origin(fed):
    assert fed("a.png --mean 1,2,3")[1] == {
        "size": ("8x8", "the input data"),
        "resize": ("the whole picture to that size", "default"),
        "order": ("BGR", "default"),
        "range": ("0 to 255", "default"),
        "mean": ("1, 2, 3", "--mean"),
        "scale": ("1", "default"),
        "std": ("1", "default"),
    }


def test_sizes_and_crops(fed):
    ramp(20, 10)
    assert fed("ramp.png --size 6x4")[0].shape == (3, 4, 6)
    assert fed("ramp.png --size picture")[0].shape == (3, 10, 20)
    assert fed("ramp.png", (1, 1, 3, 5))[0].shape == (1, 3, 5)
    for resize in "10", "20x10":
        _, green, red = fed(f"ramp.png --resize {resize}")[0]
        assert red[0].tolist() == list(range(6, 14)) and green[:, 0].tolist() == list(range(1, 9))


def test_a_training_net_gives_its_test_layers_settings_and_options_win(fed):
    Path("train.prototxt").write_text("""
        layer { type: "AnnotatedData" include { phase: TRAIN } transform_param { scale: 9 mirror: true } }
        layer { type: "ImageData" include { phase: TEST } image_data_param { new_height: 10 new_width: 20 }
                transform_param { crop_size: 8 mean_value: [1, 2,  # blue, green
                                  3] scale: 0.5 unheard_of { x: 1 } } }""")
    ramp(20, 10)
    values, settings = fed("ramp.png --training-net train.prototxt")
    assert values[:, 0, 0].tolist() == [-0.5, -0.5, 1.5]
    assert settings["mean"] == ("1, 2, 3", "mean_value in train.prototxt:4")
    assert "default" not in {origin for _, origin in settings.values()}
    assert fed("ramp.png --training-net train.prototxt --mean 0")[0][:, 0, 0].tolist() == [0, 0.5, 3]


def test_a_mean_file_is_found_beside_its_net_and_cropped_with_the_picture(fed, predict):
    Path("old").mkdir()
    Path("old/train.prototxt").write_text('layers { type: DATA data_param { mean_file: "/gone/m.bin" crop_size: 8 } }')
    assert "names the mean file /gone/m.bin" in predict(SAME, "a.png --training-net old/train.prototxt").err
    mean = np.random.default_rng(0).uniform(0, 99, (1, 3, 12, 10)).astype(np.float32)
    Path("old/m.bin").write_bytes(array_to_blobproto(mean).SerializeToString())
    np.save("m.npy", mean[0].transpose(1, 2, 0))
    pixel = np.reshape(COLOUR[::-1], (3, 1, 1))
    for flags in "--training-net old/train.prototxt", "--mean old/m.bin", "--mean m.npy":
        np.testing.assert_allclose(fed(f"a.png {flags}")[0], pixel - mean[0, :, 2:10, 1:9], atol=1e-4)
    values, settings = fed("a.png --mean m.npy --size 16")
    np.testing.assert_allclose(values[:, :1, :1], pixel - mean[0].mean((1, 2), keepdims=True), atol=1e-4)
    assert "averaged" in settings["mean"][1]


def test_a_training_net_is_a_model_too(cli, predict):
    Path("train.prototxt").write_text(
        'layer { name: "d" type: "Data" top: "data" top: "label" data_param { source: "gone" batch_size: 4 }'
        "        transform_param { crop_size: 8 scale: 0.01 } }"
        + MEANS
        + 'layer { name: "loss" type: "SoftmaxWithLoss" bottom: "means" bottom: "label" top: "loss" }'
    )
    best = np.exp(2) / np.exp([0.5, 1, 2]).sum()
    assert cli("predict train.prototxt a.png --top 1").out == f"a.png: class 2 {best:.4f}\n"


def test_a_mean_for_another_range_is_warned_of(predict):
    assert "add --range 1" in predict(SAME, "a.png --mean 0.485,0.456,0.406").err


# Classes and raw outputs


def test_a_softmax_is_applied_once(predict):
    Path("names.txt").write_text("n00000001 blue, azure\nn00000002 green\nn00000003 red\n")
    blue, green, red = np.exp([0.5, 1, 2]) / np.exp([0.5, 1, 2]).sum()
    expected = f"a.png: red {red:.4f}, green {green:.4f}, blue, azure {blue:.4f}\n"
    for layers in MEANS, MEANS + then("Softmax", "means"):
        for flags in "", "--as classes":
            assert predict(layers, f"a.png --scale 0.01 --labels names.txt {flags}").out == expected
    sigmoid = predict(MEANS + then("Sigmoid", "means"), "a.png --scale 0.01 --labels names.txt --top 1")
    assert sigmoid.out == f"a.png: red {1 / (1 + np.exp(-2)):.4f}\n"


def test_shapes_alone_make_no_classes_boxes_or_masks(predict):
    outcome = predict(MEANS)
    assert outcome.out == "a.png: shape (1, 3, 1, 1), values 50, 100, 200\n" and "raw outputs" in outcome.err
    for layers in (
        then("Reshape", "data", "reshape_param { shape { dim: 1 dim: 1 dim: -1 dim: 7 } }"),
        then("Softmax", "data", "softmax_param { axis: 3 }"),
        then("Tile", "data", "tile_param { tiles: 7 }"),
    ):
        assert list(outputs(predict(layers, "a.png --json", (1, 3, 7, 7)))["end"]) == ["raw"]


def test_each_output_has_its_own_kind_and_all_can_be_saved(predict):
    layers = SAME + MEANS + then("Softmax", "means")
    found = outputs(predict(layers, "a.png --json --top 1 --save all.npz"))
    assert found["end"] == {"classes": [{"label": 2, "name": None, "score": 1}]}
    assert found["same"] == {"raw": {"shape": [1, 3, 8, 8], "min": 50, "mean": pytest.approx(350 / 3), "max": 200}}
    with np.load("all.npz") as saved:
        assert {name: array.shape for name, array in saved.items()} == {"same": (1, 3, 8, 8), "end": (1, 3, 1, 1)}
    assert predict(layers, "a.png --output means").out == "a.png: shape (1, 3, 1, 1), values 50, 100, 200\n"


def test_arrays_go_in_as_they_are(predict):
    batch = np.zeros((2, 3, 8, 8))
    batch[0, 1] = batch[1, 2] = 50
    np.save("two.npy", batch)
    np.save("one.npy", batch[0])
    outcome = predict(MEANS + then("Softmax", "means"), "two.npy one.npy --top 1 --scale 0.001")
    assert outcome.out == "two.npy[0]: class 1 1.0000\ntwo.npy[1]: class 2 1.0000\none.npy: class 1 1.0000\n"
    assert "none for arrays" in outcome.err


def test_several_inputs_come_from_a_npz_file(predict):
    layers = 'input: "b" input_shape { dim: 1 dim: 2 }' + then("Eltwise", "data", 'bottom: "b"')
    np.savez("both.npz", b=[[1, 2]], data=[[10, np.inf]])
    assert outputs(predict(layers, "both.npz --json", (1, 2)))["end"]["raw"]["values"] == [11, None]
    assert "needs a .npz file" in predict(layers, "a.png", (1, 2)).err


@pytest.mark.parametrize(
    "text",
    [
        "cat\r\nsea lion\r\n\r\n",
        "0 cat\n1 sea lion",
        "1: sea lion\n0: cat",
        '["cat", "sea lion"]',
        '{"1": ["n1", "sea lion"], "0": ["n0", "cat"]}',
        'item { name: "/m/1" label: 1 display_name: "sea lion" }\nitem {\n name: "cat"\n label: 0\n}',
    ],
)
def test_forms_of_a_labels_file(text):
    Path("names").write_bytes(text.encode("utf-8-sig"))
    assert read_labels(Path("names")) == {0: "cat", 1: "sea lion"}


def test_names_may_start_with_numbers():
    Path("names").write_text("20 km/h\n30 km/h\n")
    assert read_labels(Path("names")) == {0: "20 km/h", 1: "30 km/h"}


# Boxes and masks


def test_boxes_are_in_the_pictures_pixels(predict):
    Path("names.txt").write_text("green\nred\n")  # without the background
    flags = "a.png --scale 1/250 --labels names.txt"
    assert predict(SSD, flags).out == "a.png: 1 box\n  red 0.8000 from (10, 5) to (30, 15)\n"
    assert predict(SSD, f"{flags} --resize 8").out == "a.png: 1 box\n  red 0.8000 from (15, 5) to (25, 15)\n"
    boxes = outputs(predict(SSD, f"{flags} --threshold 0.3 --json"))["found"]["boxes"]
    assert [(box["name"], box["box"]) for box in boxes] == [("red", [10, 5, 30, 15]), ("green", [10, 5, 30, 15])]
    assert predict(SSD, f"{flags} --threshold 0.9").out == "a.png: 0 boxes; the best under --threshold has 0.8000\n"
    assert predict(SSD, "a.png --scale 1e-6 --threshold 0").out == "a.png: 0 boxes\n"


def test_each_picture_of_a_batch_has_its_own_boxes(predict):
    np.save("two.npy", np.reshape([0, 0, 0, 0, 0.75, 0], (2, 3, 1, 1)) * np.ones((8, 8)))
    expected = "two.npy[0]: 0 boxes\ntwo.npy[1]: 1 box\n  class 1 0.7500 from (2, 2) to (6, 6)\n"
    assert predict(SSD, "two.npy").out == expected


def test_a_box_is_drawn_where_it_is(predict):
    Image.new("RGB", (400, 200), COLOUR).save("big.png")
    Path("names.txt").write_text("none\n\x1b[2J\n猫\n", "utf-8")
    assert predict(SSD, "big.png --scale 1/250 --labels names.txt --draw out.png").status == 0
    changed = (read_picture("out.png") != read_picture("big.png")).any(0)
    assert changed[50:150, [100, 299]].all() and changed[[50, 149], 100:300].all()
    assert not (changed[55:145, 105:295].any() or changed[150:].any() or changed[:, :100].any())


@pytest.mark.parametrize(
    ("layers", "flags"),
    [
        (then("Softmax", "data"), ""),
        (then("ArgMax", "data", "argmax_param { axis: 1 }"), ""),
        (SAME, "--as mask"),
        (
            'layer { name: "six" type: "Tile" bottom: "data" top: "six" tile_param { tiles: 2 } }'
            + then("Interp", "six", "interp_param { zoom_factor: 1 }"),
            "",
        ),
    ],
)
def test_a_mask_is_reported_and_drawn(predict, layers, flags):
    picture = np.full((80, 160, 3), (0, 0, 90), np.uint8)
    picture[:, 120:] = 90, 0, 0
    Image.fromarray(picture).save("parts.png")
    outcome = predict(layers, f"parts.png --draw out.png {flags}")
    assert outcome.out == "parts.png: a mask with class 0 75.0%, class 2 25.0%\n"
    changed = (read_picture("out.png") != read_picture("parts.png")).any(0)[40:]  # below the legend
    assert changed[:, 120:].all() and not changed[:, :120].any()


def test_several_drawings_go_to_a_folder_under_names_of_their_own(predict):
    Path("in/deep").mkdir(parents=True)
    for name in "in/a.jpg", "in/a.png", "in/deep/b.png":
        Image.new("RGB", (9, 9)).save(name)
    Path("in/notes.txt").write_text("no picture")
    assert predict(SSD, "in --draw out").status == 0
    assert sorted(path.as_posix() for path in Path("out").rglob("*.*")) == [
        "out/a-2.png",
        "out/a.png",
        "out/deep/b.png",
    ]


# Mistakes


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("a.png --size 0", "--size is '0', but needs to be N or WIDTHxHEIGHT"),
        ("a.png --resize 4", "too small to cut 8x8 from"),
        ("a.png --mean 1,2", "the mean (--mean) has 2 channels"),
        ("a.png --mean gone.npy", "or a file that exists"),
        ("a.png --mean two.txt", "two.txt"),
        ("a.png --std 1,0,1", "needs numbers other than 0"),
        ("a.png --scale 1/0", "--scale is '1/0'"),
        ("a.png --training-net two.txt", "two.txt has no data layer"),
        ("a.png --labels two.txt", "two.txt names 2 classes, but end has 3"),
        ("a.png --labels a.png", "a.png is not text"),
        ("a.png --as boxes", "--as boxes needs an output of rows of 6 or 7 numbers"),
        ("a.png --draw a.png", "would replace the input a.png"),
        ("a.png --draw .", "would replace the input a.png"),
        ("a.png --draw out.svg", "needs to be a folder, or to end in one of"),
        ("a.png last.npy --draw out.png", "names one file, but there are 2 inputs"),
        ("a.png --save gone/x.npz", "there is no folder gone"),
        ("last.npy", "put the channels before the rows"),
        ("pickle.npy", "cannot read the array file pickle.npy"),
        ("gone.npy", "there is no file gone.npy"),
    ],
)
def test_mistakes_are_named(predict, flags, message):
    Path("two.txt").write_text("a\nb\n")
    np.save("last.npy", np.zeros((8, 8, 3)))
    np.save("pickle.npy", np.array([{}]))
    outcome = predict(MEANS + then("Softmax", "means"), flags)
    assert outcome.status == 1 and message in outcome.err and not outcome.out


def test_the_manuals_stand_in_for_opencv_agrees_with_predict(fed):
    page = (Path(__file__).parents[2] / "docs/from-opencv.md").read_text("utf-8")
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    Image.fromarray(np.random.default_rng(0).integers(256, size=(23, 9, 3), dtype=np.uint8)).save("noise.png")
    blob = names["blob_from_file"]("noise.png", 0.5, (12, 7), (1, 20, 40))
    np.testing.assert_allclose(blob[0], fed("noise.png --size 12x7 --mean 1,20,40 --scale 0.5")[0], atol=0.5)
