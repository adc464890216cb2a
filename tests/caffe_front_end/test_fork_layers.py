"""Each fork layer against plain loops, and its gradients against the finite differences of those."""

import itertools
import math
from functools import partial

import box_oracles
import numpy as np
import pytest
from caffe_nets import layer, lone_layer
from numpy.testing import assert_allclose, assert_array_equal

import caffe
from demitasse.core.errors import DemitasseError

pytestmark = pytest.mark.usefixtures("in_own_folder")
PICTURES, VIDEOS, CHANNEL = (2, 4, 5, 6), (2, 2, 5, 4, 5), (1, 4, 1, 1)


def each_element(shape, formula):
    return np.array([formula(*place) for place in np.ndindex(*shape)], float).reshape(shape)


def permuted(x):
    return each_element((5, 2, 4, 6), lambda h, n, c, w: x[n, c, h, w])


def shuffled(x):
    y = np.empty_like(x)
    for i, j in np.ndindex(2, 3):
        y[:, j * 2 + i] = x[:, i * 3 + j]
    return y


def normalized(x, scale, across_spatial, eps=1e-10):
    def element(n, c, h, w):
        others = x[n] if across_spatial else x[n, :, h, w]
        return (scale[c] if scale.ndim else scale) * x[n, c, h, w] / math.sqrt((others**2).sum() + eps)

    return each_element(x.shape, element)


def standardized(x, scale, shift, mean=None, variance=None, eps=1e-5):
    y = np.empty_like(x)
    for c in range(x.shape[1]):
        centre, spread = (x[:, c].mean(), x[:, c].var()) if mean is None else (mean.flat[c], variance.flat[c])
        y[:, c] = scale.flat[c] * (x[:, c] - centre) / math.sqrt(spread + eps) + shift.flat[c]
    return y


def interpolated(x, *others, size, begin=0, end=0):
    x = x[:, :, begin : x.shape[2] - end, begin : x.shape[3] - end]

    def element(n, c, *new):
        u, v = (i * (old - 1) / max(count - 1, 1) for i, old, count in zip(new, x.shape[2:], size, strict=True))
        pixels = np.ndindex(x.shape[2:])
        return sum(max(0, 1 - abs(u - h)) * max(0, 1 - abs(v - w)) * x[n, c, h, w] for h, w in pixels)

    return each_element((*x.shape[:2], *size), element)


def window(x, place, kernel, stride, pad, dilation=1):
    """The taps within the padding, each with its pixel or None."""
    for tap in np.ndindex(*kernel):
        at = [i * s + t * dilation - p for i, s, t, p in zip(place, stride, tap, pad, strict=True)]
        if all(a < n + p for a, n, p in zip(at, x.shape, pad, strict=True)):
            yield tap, x[tuple(at)] if all(0 <= a < n for a, n in zip(at, x.shape, strict=True)) else None


def convolved(x, weight, bias=None, *, size, stride, pad, dilation=1):
    per_group = len(weight) // (x.shape[1] // weight.shape[1])

    def element(n, o, *place):
        return (0 if bias is None else bias[o]) + sum(
            weight[(o, c, *tap)] * (pixel or 0)
            for c in range(weight.shape[1])
            for tap, pixel in window(
                x[n, o // per_group * weight.shape[1] + c], place, weight.shape[2:], stride, pad, dilation
            )
        )

    return each_element((len(x), len(weight), *size), element)


def pooled(x, *, size, kernel, stride, pad, average=False):
    def element(n, c, *place):
        pixels = [pixel for _, pixel in window(x[n, c], place, kernel, stride, pad)]
        inside = [pixel for pixel in pixels if pixel is not None]
        return sum(inside) / len(pixels) if average else max(inside)

    return each_element((*x.shape[:2], *size), element)


def unpooled(x, mask, size):
    return box_oracles.spread(x.reshape(2, 3, -1), mask.reshape(2, 3, -1), math.prod(size)).reshape(2, 3, *size)


def smooth_l1(x, target, inside=1.0, outside=1.0, sigma=1):
    total = 0
    for difference, weight in np.broadcast(inside * (x - target), outside):
        is_small = abs(difference) < 1 / sigma**2
        total += weight * ((sigma * difference) ** 2 / 2 if is_small else abs(difference) - 0.5 / sigma**2)
    return np.array(total / len(x))


CASES = []


def case(kind, block, fields, oracle, *bottoms, blobs=(), phase=caffe.TEST, **options):
    """A shape stands for random values that get a gradient, and an array for fixed ones."""
    text = f"{block}_param {{ {fields} }}" if block else ""
    CASES.append(pytest.param(kind, text, partial(oracle, **options), bottoms, blobs, phase, id=f"{kind}-{len(CASES)}"))


def fixed(*shape, low=0.5, high=2):
    return np.random.default_rng(shape).uniform(low, high, shape)


case("Permute", "permute", "order: [2, 0]", permuted, PICTURES)
case("Permute", "", "", lambda x: x, (2, 3))
case("ShuffleChannel", "shuffle_channel", "group: 2", shuffled, (2, 6, 2, 3))
case("ReLU6", "", "", np.vectorize(lambda x: min(max(x, 0.0), 6.0)), PICTURES)
case("ReLU6", "relu6", "negative_slope: 0.1", np.vectorize(lambda x: min(x, 6.0) if x > 0 else x / 10), PICTURES)
for gate in (2, 4), (2, 4, 1, 1):
    case(
        "Axpy",
        "",
        "",
        lambda a, x, y: each_element(x.shape, lambda *i: a[i[:2]].item() * x[i] + y[i]),
        gate,
        PICTURES,
        PICTURES,
    )
case("Dropout", "dropout", "dropout_ratio: 0.25 scale_train: false", lambda x: 0.75 * x, PICTURES)
case("Normalize", "", "", normalized, PICTURES, blobs=[()], across_spatial=True)
for across, shared in itertools.product([True, False], repeat=2):
    fields = f"across_spatial: {across} channel_shared: {shared} eps: 3"
    case(
        "Normalize", "norm", fields, normalized, PICTURES, blobs=[() if shared else (4,)], across_spatial=across, eps=3
    )

AFFINE, STORED = [CHANNEL, CHANNEL], [fixed(*CHANNEL), fixed(*CHANNEL, high=5)]
case("BN", "bn", "bn_mode: INFERENCE", lambda x, a, b: a * x + b, PICTURES, blobs=AFFINE)
case("BN", "bn", "scale_filler { value: 1 }", standardized, PICTURES, blobs=AFFINE, eps=1e-9)
case("BN", "bn", "eps: 0.5", standardized, PICTURES, blobs=AFFINE + STORED, eps=0.5)
case("BN", "bn", "frozen: true", standardized, PICTURES, blobs=AFFINE + STORED, phase=caffe.TRAIN)
case(
    "BN",
    "bn",
    "engine: CAFFE",
    lambda x, a, b, *_: standardized(x, a, b),
    PICTURES,
    blobs=AFFINE + STORED,
    phase=caffe.TRAIN,
)
FIVE = [fixed(4), fixed(4, high=5), fixed(1), (4,), (4,)]
case(
    "BatchNorm",
    "batch_norm",
    "scale_bias: true",
    lambda x, m, v, _, a, b: standardized(x, a, b, m, v),
    PICTURES,
    blobs=FIVE,
)
case(
    "BatchNorm",
    "batch_norm",
    "bias_filler {}",
    lambda x, m, v, _, a, b: standardized(x, a, b),
    PICTURES,
    blobs=FIVE,
    phase=caffe.TRAIN,
)

case(
    "Upsample",
    "upsample",
    "scale: 3",
    lambda x: each_element((2, 2, 6, 9), lambda n, c, h, w: x[n, c, h // 3, w // 3]),
    (2, 2, 2, 3),
)
case("Upsample", "", "", lambda x: x, PICTURES)
MASK = np.floor(fixed(2, 3, 2, 3, low=0, high=15))  # with repeats
for fields, size in [
    ("", (4, 6)),
    ("scale: 3", (6, 9)),
    ("pad_out_h: true pad_out_w: true", (3, 5)),
    ("scale_h: 3 scale_w: 2 pad_out_w: true", (6, 5)),
    ("scale: 2 upsample_h: 5 upsample_w: 7", (5, 7)),
]:
    case("Upsample", "upsample", fields, unpooled, MASK.shape, MASK, size=size)
for fields, size in [
    ("zoom_factor: 2", (9, 11)),
    ("shrink_factor: 2", (3, 3)),
    ("height: 1 width: 8", (1, 8)),
    ("shrink_factor: 3 height: 7 width: 7", (2, 2)),
    ("shrink_factor: 2 zoom_factor: 3", (7, 7)),
    ("shrink_factor: 2 zoom_factor: 3 height: 4 width: 3", (4, 3)),
]:
    case("Interp", "interp", fields, interpolated, (2, 1, 5, 6), size=size)
case(
    "Interp",
    "interp",
    "zoom_factor: 2 pad_beg: -1 pad_end: -2",
    interpolated,
    (2, 1, 5, 6),
    size=(3, 5),
    begin=1,
    end=2,
)
case("Interp", "", "", interpolated, (2, 1, 5, 6), fixed(1, 1, 3, 7), size=(3, 7))

WINDOW = {"size": (3, 3), "stride": (2, 2), "pad": (1, 1)}
for kind, fields in [
    ("ConvolutionDepthwise", ""),
    ("ConvolutionDepthwise", "num_output: 7 group: 3"),
    ("DepthwiseConvolution", "num_output: 4 group: 4"),
]:
    case(
        kind,
        "convolution",
        f"{fields} kernel_size: 3 stride: 2 pad: 1",
        convolved,
        PICTURES,
        blobs=[(4, 1, 3, 3), (4,)],
        **WINDOW,
    )
case(
    "DepthwiseConvolution",
    "convolution",
    "num_output: 8 kernel_h: 1 kernel_w: 3 dilation: 2 bias_term: false",
    convolved,
    PICTURES,
    blobs=[(8, 1, 1, 3)],
    size=(5, 2),
    stride=(1, 1),
    pad=(0, 0),
    dilation=2,
)
SHAPES = "kernel_shape { dim: [2, 3, 2] } stride_shape { dim: [2, 1, 3] } pad_shape { dim: [0, 1, 1] }"
VOLUME = {"stride": (2, 1, 3), "pad": (0, 1, 1)}
case(
    "NdConvolution",
    "convolution",
    f"num_output: 2 {SHAPES}",
    convolved,
    VIDEOS,
    blobs=[(2, 2, 2, 3, 2), (2,)],
    size=(2, 4, 2),
    **VOLUME,
)
for method in "MAX", "AVE":
    case(
        "NdPooling",
        "pooling",
        f"pool: {method} {SHAPES}",
        pooled,
        VIDEOS,
        size=(3, 4, 2),
        kernel=(2, 3, 2),
        average=method == "AVE",
        **VOLUME,
    )
case("NdPooling", "pooling", "pool: AVE global_pooling: true", lambda x: x.mean((2, 3, 4), keepdims=True), VIDEOS)
for mode, size in ("true", (3, 4)), ("false", (3, 3)):
    case(
        "Pooling",
        "pooling",
        f"kernel_size: 3 stride: 2 pad: 1 ceil_mode: {mode}",
        pooled,
        PICTURES,
        kernel=(3, 3),
        **WINDOW | {"size": size},
    )

REGIONS = np.array([[1, 1, 3, 9, 7], [0, -5, -3, 4, 5], [1, 30, 8, 40, 30], [0, 6, 6, 2, 2]], float)
for regions in REGIONS, REGIONS[..., None, None]:
    case(
        "ROIPooling",
        "roi_pooling",
        "pooled_h: 2 pooled_w: 3 spatial_scale: 0.5",
        lambda x, r: box_oracles.region_max_pool(x, r.reshape(-1, 5), (2, 3), 0.5),
        PICTURES,
        regions,
    )
case("SmoothL1Loss", "", "", smooth_l1, (6, 8), (6, 8))
case(
    "SmoothL1Loss",
    "smooth_l1_loss",
    "sigma: 0.5",
    smooth_l1,
    (6, 8),
    (6, 8),
    fixed(6, 8),
    fixed(6, 8, high=3),
    sigma=0.5,
)


@pytest.mark.parametrize(("kind", "options", "oracle", "bottoms", "blobs", "phase"), CASES)
def test_values_and_gradients(kind, options, oracle, bottoms, blobs, phase):
    generator, given = np.random.default_rng(0), [*bottoms, *blobs]
    arrays = [np.asarray(4 * generator.standard_normal(x) if isinstance(x, tuple) else x, np.float32) for x in given]
    net = lone_layer(kind, options, arrays[: len(bottoms)], phase)
    holders = [*(net.blobs[name] for name in net.inputs), *net.layer_dict["y"].blobs]
    assert [blob.data.shape for blob in holders] == [x.shape for x in arrays]
    for blob, x in zip(holders, arrays, strict=True):
        blob.data[...] = x
    arrays = [x.astype(float) for x in arrays]
    expected, y = oracle(*arrays), net.forward()["y"]
    assert y.shape == expected.shape
    assert_allclose(y, expected, rtol=1e-4, atol=1e-4)
    net.blobs["y"].diff[...] = seed = generator.standard_normal(y.shape)
    net.backward()
    for place, blob in enumerate(holders):
        if not isinstance(given[place], tuple):
            assert not blob.diff.any()
            continue
        direction = generator.standard_normal(given[place])
        above, below = (
            oracle(*arrays[:place], arrays[place] + s * direction, *arrays[place + 1 :]) for s in (1e-6, -1e-6)
        )
        assert (blob.diff * direction).sum() == pytest.approx(((above - below) * seed).sum() / 2e-6, rel=1e-3, abs=1e-3)


def test_dropout_without_scale_train_leaves_the_survivors_alone():
    y = lone_layer("Dropout", "dropout_param { scale_train: false }", [np.ones((20, 20))], caffe.TRAIN).forward()["y"]
    assert set(y.flat) == {0, 1}


def test_pspnets_statistics_follow_the_batches():
    x = fixed(*PICTURES)
    net = lone_layer("BN", "bn_param { momentum: 0.75 }", [x], caffe.TRAIN)
    net.forward(), net.forward()
    for blob, batch in zip(net.params["y"][2:], (x.mean((0, 2, 3)), x.var((0, 2, 3))), strict=True):
        assert_allclose(blob.data.ravel(), (1 - 0.75**2) * batch, rtol=1e-5)


def test_nvidias_statistics_are_plain_averages_that_start_at_the_first_batch():
    x = fixed(*PICTURES)
    options = (
        "param { lr_mult: 1 } param { lr_mult: 1 } batch_norm_param { scale_bias: true moving_average_fraction: 0.75 }"
    )
    net = lone_layer("BatchNorm", options, [x], caffe.TRAIN)
    net.forward(), net.forward(x0=3 * x)
    assert_allclose(net.params["y"][0].data, 1.5 * x.mean((0, 2, 3)), rtol=1e-5)
    assert_allclose(net.params["y"][1].data, 3 * x.var((0, 2, 3), ddof=1), rtol=1e-5)
    assert list(net.params_lr) == [0, 0, 0, 1, 1]


def test_upsample_undoes_max_pooling():
    x = fixed(1, 2, 5, 4)
    pooling = layer("Pooling", "p", "y", 'top: "mask" pooling_param { kernel_size: 2 stride: 2 }')
    net = lone_layer(
        "Permute", "", [x], after=pooling + layer("Upsample", "u", "p mask", "upsample_param { pad_out_h: true }")
    )
    maxima = each_element(x.shape, lambda n, c, h, w: x[n, c, h // 2 * 2 :, w // 2 * 2 :][:2, :2].max())
    assert_allclose(net.forward()["u"], np.where(x == maxima, x, 0), rtol=1e-6)


def priors(sizes, picture=(20, 30), step=(10, 10), offsets=((0.5, 0.5),)):
    """For a map of 2x3, from each (width, height)."""
    boxes = []
    for row, column, (width, height), (down, across) in itertools.product(range(2), range(3), sizes, offsets):
        x, y = (column + across) * step[1], (row + down) * step[0]
        boxes += [(x - width / 2) / picture[1], (y - height / 2) / picture[0]]
        boxes += [(x + width / 2) / picture[1], (y + height / 2) / picture[0]]
    return np.array(boxes)


@pytest.mark.parametrize(
    ("fields", "boxes", "variances"),
    [
        ("min_size: 4.9", priors([(4, 4)]), [0.1] * 4),
        (
            "min_size: [4, 8] max_size: [9.5, 18] aspect_ratio: [4, 1, 0.25] variance: [1, 2, 3, 4]",
            priors([(4, 4), (6, 6), (8, 2), (2, 8), (8, 8), (12, 12), (16, 4), (4, 16)]),
            [1, 2, 3, 4],
        ),
        (
            "min_size: 8 aspect_ratio: 4 flip: false clip: true variance: 2",
            priors([(8, 8), (16, 4)]).clip(0, 1),
            [2] * 4,
        ),
        ("min_size: 4 img_size: 60 offset: 0", priors([(4, 4)], (60, 60), (30, 20), [(0, 0)]), [0.1] * 4),
        ("min_size: 4 img_h: 8 img_w: 9 step: 3", priors([(4, 4)], (8, 9), (3, 3)), [0.1] * 4),
        ("min_size: 4 step_h: 2 step_w: 7", priors([(4, 4)], step=(2, 7)), [0.1] * 4),
        (
            "width: [2.5, 4] height: [3, 5] offset_h: [0, 1] offset_w: [0.25, 0.5]",
            priors([(2.5, 3), (4, 5)], offsets=[(0, 0.25), (1, 0.5)]),
            [0.1] * 4,
        ),
    ],
)
def test_prior_boxes(fields, boxes, variances):
    net = lone_layer("PriorBox", f"prior_box_param {{ {fields} }}", [np.zeros((2, 1, 2, 3)), np.zeros((2, 3, 20, 30))])
    assert_allclose(net.forward()["y"], [[boxes, variances * (len(boxes) // 4)]], atol=1e-6)


def detector(fields, locations=1, count=30):
    generator = np.random.default_rng(0)
    corners = generator.uniform(0, 0.3, (count, 4)) + np.array([0, 0, 0.6, 0.6])
    both = np.stack([corners, generator.uniform(0.1, 0.3, (count, 4))])
    offsets, scores = generator.normal(0, 0.3, (2, count, locations, 4)), generator.integers(0, 16, (2, count, 3)) / 16
    bottoms = [offsets.reshape(2, -1), scores.reshape(2, -1), both.reshape(1, 2, -1)]
    net = lone_layer("DetectionOutput", f"detection_output_param {{ num_classes: 3 {fields} }}", bottoms)
    return net, offsets, scores, both


@pytest.mark.parametrize(
    ("fields", "coding", "options"),
    [
        ("", "corners", {}),
        (
            "code_type: CENTER_SIZE confidence_threshold: 0.5 nms_param { nms_threshold: 0.6 }",
            "centre",
            {"min_score": 0.5, "max_overlap": 0.6},
        ),
        (
            "code_type: CORNER_SIZE share_location: false background_label_id: -1",
            "scaled_corners",
            {"background": None},
        ),
        (
            "nms_param { nms_threshold: 0.9 top_k: 20 eta: 0.9 }",
            "corners",
            {"max_overlap": 0.9, "candidates": 20, "decay": 0.9},
        ),
        (
            "keep_top_k: 5 background_label_id: 2 nms_param { nms_threshold: 0.7 }",
            "corners",
            {"keep": 5, "background": 2, "max_overlap": 0.7},
        ),
        ("code_type: 2 variance_encoded_in_target: true", "centre", {}),
        ("code_type: CENTER_SIZE variance_encoded_in_target: true clip: true", "centre", {}),
    ],
)
def test_detections(fields, coding, options):
    net, offsets, scores, (corners, variances) = detector(fields, 3 if "share_location" in fields else 1)
    assert net.blobs["y"].data.shape == (1, 1, 1, 7)
    offsets = offsets if "variance_encoded" in fields else offsets * variances[:, None]
    boxes = np.empty((2, offsets.shape[2], len(corners), 4))
    for n, c, p in np.ndindex(boxes.shape[:3]):
        boxes[n, c, p] = box_oracles.decoded(offsets[n, p, c], corners[p], coding)
    boxes = boxes.clip(0, 1) if "clip" in fields else boxes
    rows = box_oracles.detections(boxes, scores.transpose(0, 2, 1), **{"max_overlap": 0.3, "background": 0, **options})
    assert_allclose(net.forward()["y"], np.delete(rows, 2, 1)[None, None], atol=1e-5)
    net.backward()
    assert not net.blobs["x0"].diff.any()


def test_the_number_of_detections_follows_each_pass():
    net, _, scores, _ = detector("confidence_threshold: 0.5")
    many = net.forward()["y"].copy()
    for _ in range(2):
        net.blobs["x1"].data[...] = 0.5
        assert_array_equal(net.forward()["y"], [[[[0] + [-1] * 6, [1] + [-1] * 6]]])
        net.blobs["x1"].data[1, 2] = 0.75
        assert_array_equal(net.forward()["y"][..., :3], [[[[1, 2, 0.75]]]])
        net.blobs["x1"].data[...] = scores.reshape(2, -1)
        assert_array_equal(net.forward()["y"], many)


def test_ssds_own_output_files_are_declined_aloud(capfd):
    detector('save_output_param { output_directory: "out" output_format: "VOC" resize_param { resize_mode: WARP } }')
    assert "neither saves nor shows" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("kind", "options", "shapes", "message"),
    [
        ("Permute", "permute_param { order: [1, 1] }", [PICTURES], "each at most once"),
        ("Permute", "permute_param { order: -1 }", [PICTURES], "needs axes of the bottom"),
        ("ShuffleChannel", "shuffle_channel_param { group: 3 }", [PICTURES], "a divisor"),
        ("Axpy", "", [PICTURES] * 3, r"\(num, channels, 1, 1\) for the first"),
        ("BN", "bn_param { bn_mode: LEARN frozen: true }", [PICTURES], "bn_mode of SegNet's BN and frozen of PSPNet's"),
        ("Upsample", "upsample_param { scale: 0 }", [PICTURES], "scale: 0"),
        ("Upsample", "upsample_param { upsample_h: 9 upsample_w: 9 }", [PICTURES], "needs a pooling mask"),
        ("Upsample", "upsample_param { scale_h: 2 }", [PICTURES] * 2, "either scale, or scale_h and scale_w"),
        (
            "Upsample",
            "upsample_param { upsample_h: 1 upsample_w: 1 }",
            [PICTURES] * 2,
            "index 1, but needs one from 0 to 0",
        ),
        ("Interp", "interp_param { height: 3 }", [PICTURES], "got no size"),
        ("Interp", "interp_param { zoom_factor: 2 pad_end: 1 }", [PICTURES], "0 or less"),
        ("Interp", "interp_param { zoom_factor: 2 pad_beg: -5 }", [PICTURES], "leave nothing"),
        ("Pooling", "pooling_param { kernel_size: 2 ceil_mode: true round_mode: FLOOR }", [PICTURES], "disagree"),
        ("NdPooling", "pooling_param { kernel_shape { dim: 2 } }", [VIDEOS], "each of the last 3 axes"),
        ("NdConvolution", f"convolution_param {{ num_output: 1 stride: 2 {SHAPES} }}", [VIDEOS], "stride_shape"),
        ("ROIPooling", "", [PICTURES, (1, 5)], "needs pooled_h and pooled_w"),
        (
            "ROIPooling",
            "roi_pooling_param { pooled_h: 1 pooled_w: 1 }",
            [(1, 1, 2, 2), (1, 5)],
            "picture 1, but the batch has 1",
        ),
        ("SmoothL1Loss", "", [(2, 4), (2, 5)], "all equal"),
        ("PriorBox", "", [PICTURES] * 2, "needs a min_size"),
        ("PriorBox", "prior_box_param { min_size: 9 max_size: 8 }", [PICTURES] * 2, "a greater one"),
        ("PriorBox", "prior_box_param { min_size: 9 aspect_ratio: 0 }", [PICTURES] * 2, "above 0"),
        ("PriorBox", "prior_box_param { min_size: 9 variance: [1, 2] }", [PICTURES] * 2, "one or four"),
        (
            "DetectionOutput",
            "detection_output_param { num_classes: 3 }",
            [(1, 8), (1, 4), (1, 2, 8)],
            "check num_classes",
        ),
        ("DetectionOutput", "detection_output_param { num_classes: 2 }", [(1, 84), (1, 42), (1, 2, 12)], "FaceBoxes"),
    ],
)
def test_mistakes_name_their_layer_and_cause(kind, options, shapes, message):
    with pytest.raises(DemitasseError, match=rf"layer y \({kind}, .*{message}"):
        lone_layer(kind, options, list(map(np.ones, shapes))).forward()
