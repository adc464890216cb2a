"""The layers of SSD and YOLOv3, against their definitions in plain loops."""

import itertools
import math

import numpy as np
import pytest

from demitasse.core.errors import ArgumentError, DemitasseWarning, DTypeError, ShapeError
from demitasse.paddle import fluid
from demitasse.paddle.fluid import layers
from demitasse.paddle.fluid.executor import prepared

PLACE = fluid.CPUPlace()


def run(targets, feed=None):
    return fluid.Executor(PLACE).run(feed=feed, fetch_list=targets, return_numpy=False)


def arrays(targets, feed=None):
    return list(map(np.array, run(targets, feed)))


def given(values, dtype="float32"):
    return layers.assign(np.array(values, dtype))


def blank(*shape):
    return layers.zeros(list(shape), "float32")


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@pytest.mark.parametrize("caffe_order", [False, True])
def test_priors_of_a_cell(caffe_order):
    options = {"flip": True, "steps": [10, 30], "offset": 0.25, "min_max_aspect_ratios_order": caffe_order}
    made = layers.prior_box(blank(1, 1, 2, 3), blank(1, 3, 50, 100), 8, [18], [1, 4], [1, 2, 3, 4], **options)
    boxes, variances = arrays(made)
    sizes = [(8, 8), (12, 12), (16, 4), (4, 16)] if caffe_order else [(8, 8), (16, 4), (4, 16), (12, 12)]
    expected = [[22.5 - w / 2, 37.5 - h / 2, 22.5 + w / 2, 37.5 + h / 2] for w, h in sizes]
    assert made[0].shape == boxes.shape == variances.shape == (2, 3, 4, 4)
    np.testing.assert_allclose(boxes[1, 2] * [100, 50, 100, 50], expected, rtol=1e-6)
    assert (variances == [1, 2, 3, 4]).all()


def test_dense_priors_are_spaced_by_whole_pixels_and_stay_inside():
    boxes, _ = arrays(layers.density_prior_box(blank(1, 1, 1, 1), blank(1, 3, 9, 9), [2], [6], [1], flatten_to_2d=True))
    expected = [[max(x - 3, 0), max(y - 3, 0), x + 3, y + 3] for y in (2, 6) for x in (2, 6)]
    np.testing.assert_allclose(boxes * 9, expected, atol=1e-5)


def test_decoding_undoes_encoding():
    priors, boxes = given([[0, 0, 2, 4], [1, 1, 2, 2]]), [[1, 0, 5, 2], [0, 1, 3, 3], [2, 2, 3, 9]]
    offsets = layers.box_coder(priors, [0.1, 0.1, 0.2, 0.2], given(boxes))
    decoded = layers.box_coder(priors, given([[0.1, 0.1, 0.2, 0.2]] * 2), offsets, "decode_center_size")
    across = layers.transpose(offsets, [1, 0, 2])
    by_row = layers.box_coder(priors, [0.1, 0.1, 0.2, 0.2], across, "decode_center_size", axis=1)
    offsets, decoded, by_row = arrays([offsets, decoded, by_row])
    np.testing.assert_allclose(offsets[0, 0], [10, -2.5, 5 * math.log(2), -5 * math.log(2)], rtol=1e-5)
    np.testing.assert_allclose(by_row, [boxes, boxes], atol=1e-5)
    np.testing.assert_allclose(decoded.transpose(1, 0, 2), by_row, atol=1e-5)


@pytest.mark.parametrize(("clip", "reach"), [(True, 1.0), (False, 1.2)])
def test_yolo_boxes(clip, reach):
    x, sizes, anchors = np.random.default_rng(0).normal(size=(2, 2, 7, 3, 3)), [[40, 90], [70, 20]], [9, 20, 30, 12]
    made = layers.yolo_box(given(x.reshape(2, 14, 3, 3)), given(sizes, "int32"), anchors, 2, 0.4, 8, clip, None, reach)
    boxes, scores = np.zeros((2, 2, 3, 3, 4)), np.zeros((2, 2, 3, 3, 2))
    for n, a, row, column in itertools.product(range(2), range(2), range(3), range(3)):
        cell, size = x[n, a, :, row, column], np.array(sizes[n][::-1])
        centre = ([column, row] + sigmoid(cell[:2]) * reach - (reach - 1) / 2) / 3 * size
        half = np.exp(cell[2:4]) * anchors[2 * a : 2 * a + 2] / 24 * size / 2
        low, high = centre - half, centre + half
        if sigmoid(cell[4]) >= 0.4:
            boxes[n, a, row, column] = [*low.clip(0), *high.clip(None, size - 1)] if clip else [*low, *high]
            scores[n, a, row, column] = sigmoid(cell[4]) * sigmoid(cell[5:])
    for got, expected in zip(arrays(made), (boxes, scores), strict=True):
        np.testing.assert_allclose(got, expected.reshape(2, 18, -1), atol=1e-4)


def test_an_oblong_map_counts_as_square_with_a_warning():
    x, size = fluid.data("x", [None, 6, None, None]), fluid.data("size", [None, 2], "int32")
    boxes, scores = layers.yolo_box(x, size, [8, 8], 1, 0.1, 8, clip_bbox=False)
    assert (boxes.shape, scores.shape) == ((-1, -1, 4), (-1, -1, 1))
    with pytest.warns(DemitasseWarning, match="1 by 2 cells"):
        (boxes,) = arrays([boxes], {"x": np.zeros((1, 6, 1, 2), "float32"), "size": np.array([[8, 16]], "int32")})
    assert boxes.tolist() == [[[0, 0, 16, 8], [16, 0, 32, 8]]]


BOXES = [[0, 0, 4, 4], [0, 0, 4, 3], [5, 5, 6, 6]]
SCORES = [[1, 1, 1], [0.5, 0.75, 0.25], [0.125, 0, 0.875]]


@pytest.mark.parametrize(
    ("limits", "options", "kept"),
    [
        ((0.0, -1, -1), {}, [(1, 1), (1, 2), (2, 2), (2, 0)]),
        ((0.25, -1, -1), {"nms_threshold": 0.78}, [(1, 1), (1, 0), (2, 2)]),
        ((0.25, -1, -1), {"nms_threshold": 0.78, "normalized": False}, [(1, 1), (2, 2)]),
        ((0.25, -1, -1), {"nms_threshold": 0.78, "nms_eta": 0.9}, [(1, 1), (2, 2)]),
        ((0.0, 1, -1), {"background_label": -1}, [(0, 0), (1, 1), (2, 2)]),
        ((0.0, -1, 2), {}, [(1, 1), (2, 2)]),
    ],
)
def test_suppression(limits, options, kept):
    scores = given(np.multiply([[[0]], [[1]], [[0]]], SCORES))
    (found,) = run([layers.multiclass_nms(given([BOXES] * 3), scores, *limits, **options)])
    assert np.array(found).tolist() == [[label, SCORES[label][place], *BOXES[place]] for label, place in kept]
    assert found.recursive_sequence_lengths() == [[0, len(kept), 0]]


def test_suppression_of_regions_keeps_their_order():
    boxes, scores = fluid.data("boxes", [None, 3, 4], lod_level=1), fluid.data("scores", [None, 3])
    found = layers.multiclass_nms(boxes, scores, 0.0, -1, -1)
    feed = {"boxes": np.array(BOXES * 2, "float32")[:, None].repeat(3, 1), "scores": np.float32(np.tile(SCORES, 2).T)}
    with pytest.raises(DTypeError, match="needs a LoD"):
        run([found], feed)
    (found,) = run([found], feed | {"boxes": fluid.create_lod_tensor(feed["boxes"], [[3, 0, 1, 2]], PLACE)})
    assert found.recursive_sequence_lengths() == [[4, 0, 2, 3]]
    assert np.array(found)[:4, :2].tolist() == [[1, 0.75], [1, 0.25], [2, 0.125], [2, 0.875]]


def ssd(**options):
    image = fluid.data("image", [None, 3, 8, 8])
    maps = [layers.pool2d(image, side, pool_stride=side) for side in (2, 4, 8)]
    head = layers.multi_box_head(maps, image, 8, 3, [[2], [2, 3], []], min_ratio=20, max_ratio=90)
    found = layers.detection_output(*head, **options)
    fluid.default_startup_program().random_seed = 1
    fluid.Executor(PLACE).run(fluid.default_startup_program())
    return head, found, {"image": np.random.default_rng(0).normal(size=(2, 3, 8, 8)).astype("float32")}


def test_ssd():
    head, (found, index), feed = ssd(keep_top_k=6, return_index=True)
    # 16 cells have 4 priors, 4 have 6, and 1 has 2.
    assert [x.shape for x in arrays(head, feed)] == [(2, 90, 4), (2, 90, 3), (90, 4), (90, 4)]
    decoded = layers.box_coder(*head[2:], head[0], "decode_center_size")
    found, index, priors, decoded, scores = arrays([found, index, head[2], decoded, layers.softmax(head[1])], feed)
    np.testing.assert_allclose(priors[[0, 64, 88], 2] - priors[[0, 64, 88], 0], [0.1, 0.2, 0.9], rtol=1e-5)
    assert (index[:, 0] // 90).tolist() == [0] * 6 + [1] * 6
    np.testing.assert_array_equal(found[:, 2:], decoded.reshape(-1, 4)[index[:, 0]])
    np.testing.assert_array_equal(found[:, 1], scores.reshape(-1, 3)[index[:, 0], found[:, 0].astype(int)])


def test_finding_nothing():
    head, found, feed = ssd(score_threshold=1.0)
    results = run([found, *layers.detection_output(*head, score_threshold=1.0, return_index=True)], feed)
    assert np.array(results[0]).tolist() == [[-1]]
    assert [(y.shape(), y.lod()) for y in results] == [([1, 1], [[0, 1]]), ([0, 6], [[0] * 3]), ([0, 1], [[0] * 3])]


def test_the_net_before_the_suppression_is_a_plan(monkeypatch):
    monkeypatch.setenv("DEMITASSE_COMPILE", "always")
    _, found, feed = ssd(keep_top_k=3)
    first, *later = (arrays([found], feed)[0] for _ in range(3))
    np.testing.assert_allclose(later, [first, first], atol=1e-5)
    assert prepared(fluid.default_main_program(), fluid.global_scope(), (found.name,))._head.plan
    np.testing.assert_allclose(arrays([found], {"image": feed["image"][1:]})[0], first[3:], atol=1e-5)
    fluid.global_scope().find_var("conv2d_1.b_0").set(np.tile(np.float32([0, 0, 99]), 4), PLACE)
    assert (arrays([found], feed)[0][:, :2] == [2, 1]).all()


def test_what_detection_output_ignores_is_reported():
    with pytest.warns(DemitasseWarning, match="ignores background_label"):
        ssd(background_label=2)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda x: layers.prior_box(x, x, [4, 8], [9]), ArgumentError, "one above 0 for each"),
        (lambda x: layers.prior_box(x, x, 4, steps=8), ArgumentError, "a width and a height"),
        (lambda x: layers.prior_box(x, x, 4, variance=[0.1]), ArgumentError, "four numbers"),
        (lambda x: layers.density_prior_box(x, x, [1], [4, 8], [1]), ArgumentError, "a density for each size"),
        (lambda x: layers.multi_box_head([x, x], x, 8, 3, None), ArgumentError, "needs min_sizes"),
        (lambda x: layers.multi_box_head([x] * 3, x, 8, 3, [2], 20, 90), ArgumentError, "each of 3 inputs"),
        (lambda x: layers.yolo_box(x, blank(1, 2), [1, 2], 3, 0.1, 8), ShapeError, "1 anchors and 3 classes"),
        (lambda x: layers.yolo_box(x, blank(2, 2), [1, 2], 1, 0.1, 8), ShapeError, "for each picture"),
        (lambda x: layers.box_coder(blank(3, 4), None, blank(1, 2, 4), "decode_center_size"), ShapeError, "priors, 4"),
        (lambda x: layers.multiclass_nms(blank(1, 5, 4), blank(1, 5, 3), 0.1, 1, 1), ShapeError, "classes, boxes"),
    ],
)
def test_mistakes(make, error, message):
    with pytest.raises(error, match=message):
        make(blank(1, 6, 2, 2))
