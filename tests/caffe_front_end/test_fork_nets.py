"""The forks' files: their weights, their crops, and what we lack of them."""

from pathlib import Path

import numpy as np
import pytest
from caffe_nets import classifier, layer, lone_layer, net_of, solver_of
from numpy.testing import assert_allclose, assert_array_equal

import caffe
from demitasse.caffe.files import packed
from demitasse.core.errors import DemitasseError, DemitasseWarning

pytestmark = pytest.mark.usefixtures("in_own_folder")
X = np.random.default_rng(0).standard_normal((2, 3, 4, 4), np.float32)
SCALE, SHIFT, MEAN, VARIANCE = np.array([[1, 2, 3], [0.5, 0, -1], [2, 1, 0.25], [4, 1, 0.5]]).reshape(4, 1, 3, 1, 1)
NORMALIZED = SCALE * (X - MEAN) / np.sqrt(VARIANCE + 1e-5) + SHIFT


def weights(*arrays):
    """In half precision, beside a field 137 that BVLC's schema cannot decode."""
    net = packed.NetParameter()
    saved = net.layer.add(name=b"y")
    saved.MergeFromString(b"\xca\x08\x03\x22\x05\xff")
    for x in arrays:
        saved.blobs.add(raw_data_type=2, raw_data=x.astype("<f2").tobytes()).shape.dim.extend(x.shape)
    Path("fork.caffemodel").write_bytes(net.SerializeToString())
    return "fork.caffemodel"


def test_four_saved_blobs_make_a_plain_bn_pspnets():
    net, other = lone_layer("BN", "", [X]), lone_layer("BN", "", [X])
    for _ in range(3):
        assert_allclose(net.forward()["y"].std((0, 2, 3)), 1, rtol=1e-4)
    net.copy_from(weights(SCALE, SHIFT, MEAN, VARIANCE))
    assert_allclose(net.forward()["y"], NORMALIZED, atol=1e-5)
    other.share_with(net)
    assert_allclose(other.forward()["y"], NORMALIZED, atol=1e-5)
    for save in net.save, net.save_hdf5:
        save("again")
        again = lone_layer("BN", "", [X])
        again.copy_from("again")
        assert_allclose(again.forward()["y"], NORMALIZED, atol=1e-5)


def test_a_failed_load_leaves_a_plain_bn_as_it_was():
    net = lone_layer("BN", "", [X])
    with pytest.raises(DemitasseError, match="nothing was loaded"):
        net.copy_from(weights(SCALE, SHIFT, MEAN, np.ones(7)))
    assert len(net.params["y"]) == 2


@pytest.mark.parametrize(
    "blobs",
    [
        [MEAN.ravel(), VARIANCE.ravel(), np.ones(1), SCALE.ravel(), SHIFT.ravel()],
        [SCALE, SHIFT, MEAN, VARIANCE, np.zeros((1, 1, 1, 1))],
    ],
)
def test_nvidias_five_blobs_in_both_orders(blobs):
    net = lone_layer("BatchNorm", "batch_norm_param { scale_filler { value: 1 } engine: CUDNN }", [X])
    net.copy_from(weights(*blobs))
    assert_allclose(net.forward()["y"], NORMALIZED, atol=1e-5)
    with pytest.raises(DemitasseError, match="scale_bias: true"):
        lone_layer("BatchNorm", "", [X]).copy_from("fork.caffemodel")


def test_weights_of_the_other_bn_are_named():
    with pytest.raises(DemitasseError, match="weights are of PSPNet's"):
        lone_layer("BN", "bn_param { bn_mode: INFERENCE }", [X]).copy_from(weights(SCALE, SHIFT, MEAN, VARIANCE))


def cropping(options="", pad="pad_h: 3 pad_w: 5", **keywords):
    """A bright pixel at (4, 6), padded, halved, doubled and cropped."""
    filler = "num_output: 1 weight_filler { value: 1 }"
    Path("net.prototxt").write_text(
        'input: "x" input_shape { dim: [1, 1, 10, 10] }'
        + layer("Convolution", "a", "x", f"convolution_param {{ kernel_size: 1 {pad} {filler} }}")
        + layer("ReLU6", "r", "a", top="a")
        + layer("Pooling", "b", "a", "pooling_param { kernel_size: 2 stride: 2 }")
        + layer("Deconvolution", "c", "b", f"convolution_param {{ kernel_size: 2 stride: 2 {filler} }}")
        + layer("Crop", "y", "c x", f"crop_param {{ {options} }}")
    )
    net = caffe.Net("net.prototxt", caffe.TEST, **keywords)
    net.blobs["x"].data[0, 0, 4, 6] = 1
    return net.forward()["y"][0, 0], net.blobs["c"].data[0, 0]


def test_a_misaligned_crop_warns_and_starts_at_0():
    with pytest.warns(DemitasseWarning, match=r"layer y \(Crop, net.prototxt:5\) by 3 rows and 5 columns.*align: true"):
        y, whole = cropping()
    assert_array_equal(y, whole[:10, :10])
    for y, whole in cropping("offset: 0", align_crops=True), cropping("align: false"), cropping(pad=""):
        assert_array_equal(y, whole[:10, :10])


def test_a_crop_is_aligned_on_request():
    for y, whole in cropping("align: true"), cropping(align_crops=True):
        assert y[4, 6] == 1
        assert_array_equal(y, whole[3:13, 5:15])


def test_a_crop_that_cannot_be_aligned_says_so():
    with pytest.raises(DemitasseError, match="both align and offset"):
        cropping("align: true offset: 1")
    with pytest.raises(DemitasseError, match=r"layer y .*cannot align its bottoms"):
        lone_layer("Crop", "crop_param { align: true }", [X, X])


def test_what_we_lack_is_named_with_its_fork():
    text = layer("MultiBoxLoss", "a", "", "multibox_loss_param { num_classes: 2 }") + layer("DenseImageData", "b", "")
    with pytest.raises(DemitasseError, match=r"'MultiBoxLoss'.*weiliu89.*\n.*'DenseImageData'.*segnet"):
        net_of(text)
    with pytest.raises(DemitasseError, match=r"'weight_by_label_freqs'; it is from SegNet's fork"):
        net_of(layer("SoftmaxWithLoss", "a", "", "loss_param { weight_by_label_freqs: true }"))


def test_a_netspec_writes_fork_fields_and_a_nets_message_keeps_them():
    n, layers = caffe.NetSpec(), caffe.layers
    n.x = layers.Input(shape={"dim": [1, 2, 5, 5]})
    n.a = layers.ConvolutionDepthwise(n.x, kernel_size=1)
    n.b = layers.Pooling(n.a, kernel_size=2, stride=2, ceil_mode=False)
    n.c = layers.BN(n.b, bn_mode=caffe.params.BN.INFERENCE)
    n.y = layers.Permute(n.c, order=[0, 2, 3, 1])
    net = net_of(str(n.to_proto()).replace('"x"', '"data"'))
    for each in net, caffe.Net(net.to_proto(), caffe.TEST):
        assert each.forward()["y"].shape == (1, 2, 2, 2)
    assert b"net.prototxt" not in net.to_proto().SerializeToString()


def test_fork_fields_in_the_older_form_of_layers():
    pooling = 'layers { name: "y" type: POOLING bottom: "data" top: "y" pooling_param { kernel_size: 2 stride: 2 %s } }'
    for field, size in ("ceil_mode: false", 2), ("", 3):
        net = net_of('input: "data" input_dim: [1, 1, 5, 5]' + pooling % field)
        assert net.blobs["y"].data.shape == (1, 1, size, size)


def test_a_solver_fine_tunes_and_resumes_a_bn_that_its_weights_settled():
    def started():
        solver = solver_of("momentum: 0.5", classifier(layer("BN", "y", "a") + layer("ReLU6", "h", "y")))
        with pytest.warns(DemitasseWarning, match="lacks a, b"):
            solver.net.copy_from(weights(*np.ones((4, 1, 5, 1, 1))))
        return solver

    first, second = started(), started()
    first.step(3)
    first.snapshot()
    first.step(3)
    second.restore(str(next(Path().glob("*.solverstate"))))
    second.step(3)
    for blob, other in zip(first.net.params["y"], second.net.params["y"], strict=True):
        assert (blob.data != 1).any()
        assert_array_equal(blob.data, other.data)
