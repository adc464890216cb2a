import numpy as np
import pytest

from demitasse.caffe.fillers import filled
from demitasse.caffe.proto import caffe_pb2
from demitasse.core.errors import DemitasseError

TYPES = ["constant", "uniform", "gaussian", "positive_unitball", "xavier", "msra", "bilinear"]


def fill(shape, seed=0, **fields):
    return filled(shape, caffe_pb2.FillerParameter(**fields), seed)


@pytest.mark.parametrize("kind", TYPES)
def test_each_gives_a_new_float32_array_of_any_shape_that_it_takes(kind):
    for shape in [(2, 3, 4, 4), (0, 3, 4, 4)] + [(), (5,), (2, 1, 3, 2, 2)] * (kind != "bilinear"):
        array = fill(shape, type=kind)
        assert (type(array), array.shape, array.dtype) == (np.ndarray, shape, np.float32)
        assert array.flags.writeable and array.flags.c_contiguous


@pytest.mark.parametrize("kind", TYPES[1:-1])
def test_the_seed_alone_decides(kind):
    first, again, other = (fill((4, 5), seed, type=kind) for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).all()


def test_a_missing_axis_counts_as_1_in_a_fan():
    assert np.abs(fill((4000,), type="xavier")).max() == pytest.approx(3**0.5, rel=0.01)
    assert fill((4000,), type="msra", variance_norm="FAN_OUT").std() == pytest.approx((2 / 4000) ** 0.5, rel=0.05)


def test_sparse_from_none_to_all():
    kept = [np.mean(fill((8, 1000), type="gaussian", mean=5, sparse=count) != 0) for count in (0, 2, 8)]
    assert kept == [0, pytest.approx(0.25, abs=0.02), 1]


def test_bilinear_has_the_peak_of_caffe_1_0():
    for line in [1], [0.25, 0.75, 0.75], [0.25, 0.75, 0.75, 0.25], [1 / 3, 2 / 3, 1, 2 / 3, 1 / 3, 0]:
        np.testing.assert_allclose(fill((2, 1, len(line), len(line)), type="bilinear")[1, 0], np.outer(line, line))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"type": "Xavier"}, "did you mean 'xavier'"),
        ({"type": "xavier", "sparse": 2}, "sparse: 2 in a xavier filler"),
        ({"type": "gaussian", "sparse": 4}, "sparse: 4, but needs 0 to 3"),
        ({"type": "gaussian", "std": 0}, "std: 0, but needs more"),
        ({"type": "uniform", "min": 2}, "min: 2 and max: 1"),
        ({"type": "bilinear"}, "the last two equal"),
    ],
)
def test_mistakes(fields, message):
    with pytest.raises(DemitasseError, match=message):
        fill((3, 1, 2, 4), **fields)
