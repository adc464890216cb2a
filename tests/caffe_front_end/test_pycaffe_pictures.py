"""caffe.io, Classifier, Detector and Timer."""

import io
import sys
import time
import types

import numpy as np
import pytest
from caffe.proto import caffe_pb2
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import caffe
from caffe import layers as L
from demitasse.core.errors import DemitasseError


def noise(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


# Recorded from Caffe 1.0, with scikit-image 0.15 and SciPy 1.5.
@pytest.mark.parametrize(
    ("channels", "order", "expected"),
    [
        (1, 0, [1.442, 6.909, 8.4549]),
        (1, 1, [1.2079, 7.1757, 10.3515]),
        (1, 2, [0.8723, 6.5664, 10.8102]),
        (1, 3, [0.8593, 6.8452, 10.5916]),
        (1, 5, [0.8251, 6.1516, 11.4161]),
        (2, 0, [0, 2, 6]),
        (2, 1, [0, 2.2857, 7.7143]),
        (2, 3, [0, 0.6881, 7.9914]),
        (2, 4, [0, 0.4389, 8.136]),
    ],
)
def test_shrinking_one_axis_and_enlarging_the_other(channels, order, expected):
    picture = (np.arange(7 * 11 * 2) ** 2 % 23).reshape(7, 11, 2)[..., :channels]
    resized = caffe.io.resize_image(picture, (3, 15.0), order)
    assert (resized.shape, resized.dtype) == ((3, 15, channels), np.float32)
    assert_allclose(resized[[0, 1, 2], [0, 6, 13], 0], expected, atol=1e-4)


def test_a_picture_is_loaded_as_it_is_stored(tmp_path):
    turned = Image.Exif()
    turned[274] = 6
    Image.new("RGBA", (3, 2), (255, 51, 0, 0)).save(path := tmp_path / "clear.png", exif=turned)
    assert_allclose(caffe.io.load_image(path), np.broadcast_to([1, 0.2, 0], (2, 3, 3)))
    grey = caffe.io.load_image(io.BytesIO(path.read_bytes()), color=False)
    assert_allclose(grey, np.full((2, 3, 1), 0.2125 + 0.2 * 0.7154), rtol=1e-6)
    Image.fromarray(np.array([[1, 65535]], np.uint16)).save(path)
    assert_allclose(caffe.io.load_image(path, False).ravel(), [1 / 65535, 1])
    path.write_text("no picture")
    with pytest.raises(ValueError, match=r"clear\.png"):
        caffe.io.load_image(path)
    with pytest.raises(FileNotFoundError, match="reads files only"):
        caffe.io.load_image(path.as_uri())


def transformer(channels):
    made = caffe.io.Transformer({"data": [1, channels, 4, 6]})
    made.set_transpose("data", (2, 0, 1))
    return made


def test_a_grey_picture_goes_there_and_back_and_is_left_alone():
    grey, picture = transformer(1), noise(4, 6, 1)
    grey.set_raw_scale("data", 255)
    grey.set_mean("data", [100])
    result = grey.preprocess("data", picture)
    assert_array_equal(picture, noise(4, 6, 1))
    assert_allclose(result[0], picture[..., 0] * 255 - 100, atol=1e-4)
    assert_allclose(grey.deprocess("data", result[None]), picture, atol=1e-6)


@pytest.mark.parametrize("mean", [noise(3, 9, 9), noise(9, 9), np.full((3, 2, 2), 7.0)])
def test_a_mean_of_another_size_is_resized(mean):
    colour = transformer(3)
    colour.set_mean("data", mean)
    picture = caffe.io.resize_image(np.broadcast_to(mean, (3, *mean.shape[-2:])).transpose(1, 2, 0), (4, 6))
    assert_allclose(colour.preprocess("data", picture), np.zeros((3, 4, 6)), atol=1e-6)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: transformer(3).set_mean("data", noise(1, 3, 4, 6)), r"pass mean\[0\]"),
        (lambda: transformer(3).set_raw_scale("date", 2), "mean 'data'"),
        (lambda: transformer(3).set_transpose("data", (0, 0, 1)), "axes once"),
        (lambda: transformer(3).deprocess("data", noise(2, 3, 4, 6)), "one picture"),
        (lambda: caffe.io.resize_image(noise(2, 2, 3), (0, 2)), "at least 1"),
        (lambda: caffe.io.resize_image(noise(2, 2, 3), (3, 3), 6), "from 0 to 5"),
        (lambda: caffe.io.oversample([noise(2, 2, 3)], (3, 2)), "too small"),
        (lambda: caffe.io.datum_to_array(caffe_pb2.Datum(data=b"...", encoded=True)), "load_image"),
        (lambda: caffe.io.blobprotovector_str_to_arraylist(b"\xff"), "not a serialized"),
    ],
)
def test_mistakes_name_their_cure(call, words):
    with pytest.raises(ValueError, match=words) as caught:
        call()
    assert isinstance(caught.value, DemitasseError)


@pytest.fixture
def mirror(tmp_path):
    """The files of a net whose output is its input, of 8 by 8, four pictures at a time."""
    files = tmp_path / "net.prototxt", tmp_path / "net.caffemodel"
    files[0].write_text(str(L.Flatten(L.Input(shape={"dim": [4, 3, 8, 8]})).to_proto()))
    files[1].write_bytes(L.Input().to_proto().SerializeToString())
    return files


def test_oversampling_averages_ten_crops(mirror):
    net, pictures = caffe.Classifier(*mirror, image_dims=np.array([11, 10]), raw_scale=2), noise(3, 11, 10, 3)
    crops = np.array([pictures[:, y : y + 8, x : x + 8] for y, x in [(0, 0), (0, 2), (3, 0), (3, 2), (1, 1)]])
    expected = (crops + crops[:, :, :, ::-1]).mean(axis=0).transpose(0, 3, 1, 2)
    assert_allclose(net.predict(iter(pictures)), expected.reshape(3, -1), rtol=1e-5)
    with pytest.raises(ValueError, match="color=True"):
        net.predict([noise(8, 8, 1)])
    with pytest.raises(ValueError, match="list of H, W, C"):
        net.predict(pictures[0])


def test_a_detector_scores_each_window(mirror, tmp_path, monkeypatch):
    pixels = (noise(20, 30, 3) * 255).astype(np.uint8)
    Image.fromarray(pixels).save(path := tmp_path / "scene.png")
    windows = np.array([[y, 2 * y, y + 8, 2 * y + 8] for y in range(5)])
    net = caffe.Detector(*mirror, raw_scale=255)
    with pytest.raises(ImportError, match="needs MATLAB"):
        net.detect_selective_search([path])
    search = types.SimpleNamespace(get_windows=lambda paths, cmd: [windows])
    monkeypatch.setitem(sys.modules, "selective_search_ijcv_with_python", search)
    for found, (top, left, bottom, right) in zip(net.detect_selective_search([path]), windows, strict=True):
        assert (found["filename"], found["window"][0]) == (str(path), top)
        assert_allclose(found["prediction"], pixels[top:bottom, left:right].transpose(2, 0, 1).ravel(), rtol=1e-5)
    with pytest.raises(ValueError, match="holds no pixel"):
        net.detect_windows([(path, [[25, 0, 30, 5]])])


def test_context_past_the_edge_is_the_mean(mirror):
    net = caffe.Detector(*mirror, mean=[10, 20, 30], raw_scale=10, channel_swap=(2, 0, 1), context_pad=2)
    expected = np.full((8, 8, 3), [2.0, 3, 1])
    expected[2:, 2:] = 0.5
    assert_allclose(net.crop(np.full((40, 40, 3), 0.5), (0, 0, 9, 9)), expected, rtol=1e-6)


def test_a_timer_measures_its_last_run(monkeypatch):
    timer, clock = caffe.Timer(), iter([1, 1.25, 5, 5.5])
    assert timer.ms == 0
    with monkeypatch.context() as patch:
        patch.setattr(time, "perf_counter", lambda: next(clock))
        timer.start()
        timer.start()
        timer.stop()
        first = timer.ms
        timer.start()
        assert (first, timer.ms, timer.ms) == (250, 500, 500)
