"""Past a limit comes a LimitError, and within it the work is done."""

import gzip
import io
import tarfile

import numpy as np
import pytest
from caffe_nets import layer, net_of

import demitasse as dm
from demitasse import nn, ops
from demitasse.core import limits
from demitasse.data import formats
from demitasse.io import unpacking
from demitasse.paddle.v2.parameters import Parameters


@pytest.fixture
def small_machine(monkeypatch):
    monkeypatch.setattr(limits, "machine_bytes", lambda: 1 << 28)
    monkeypatch.setattr(unpacking, "ALWAYS_ALLOWED", 1 << 20)


@pytest.mark.parametrize("run", [lambda function: function, dm.compile])
def test_a_tensor_larger_than_memory(small_machine, run):
    outer = run(lambda x: ops.exp(x[:, None] + x))
    assert outer(dm.tensor(np.zeros(100, "f"))).shape == (100, 100)
    with pytest.raises(dm.LimitError, match=r"needs .* GiB, but this machine has 0\.2"):
        outer(dm.tensor(np.zeros(20_000, "f")))


def test_a_parameter_larger_than_memory(small_machine):
    with pytest.raises(dm.LimitError, match=r"Linear: .*\(100000, 1000\) needs 0.4 GiB"):
        nn.Linear(100_000)(np.zeros((1, 1000), "f"))


@pytest.mark.parametrize(("size", "outputs", "culprit"), [(10**9, 1, "in"), (10**5, 10**4, "fc")])
def test_a_caffe_net_larger_than_memory(small_machine, in_own_folder, size, outputs, culprit):
    source = layer("Input", "in", "", f"input_param {{ shape {{ dim: [1, {size}] }} }}")
    with pytest.raises(dm.LimitError, match=f"layer {culprit} .* GiB"):
        net_of(source + layer("InnerProduct", "fc", "in", f"inner_product_param {{ num_output: {outputs} }}"))


def test_an_empty_batch_of_huge_pictures(small_machine, in_own_folder):
    def pooled(height):
        source = layer("Input", "in", "", f"input_param {{ shape {{ dim: [0, 2, {height}, 6] }} }}")
        return net_of(source + layer("Pooling", "pool", "in", "pooling_param { pool: AVE kernel_size: 2 stride: 2 }"))

    assert pooled(6).blobs["pool"].data.shape == (0, 2, 3, 3)
    with pytest.raises(dm.LimitError, match=r"layer in .* GiB"):
        pooled(2**24)


def nested(depth, wrap, item):
    for _ in range(depth):
        item = wrap(item)
    return item


def test_nesting():
    x, count = np.ones((1, 2), "f"), dm.compile(lambda items: len(items))
    assert count(nested(90, lambda item: [item], x)) == 1
    assert nested(90, nn.Sequential, nn.ReLU())(x).shape == (1, 2)
    with pytest.raises(dm.LimitError, match="nested more than 100 deep"):
        count(nested(5000, lambda item: [item], x))
    with pytest.raises(dm.LimitError, match="nested more than 100 deep"):
        nested(2000, nn.Sequential, nn.ReLU())(x)


def tar_of_zeros(size, mode):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode=mode) as tar:
        member = tarfile.TarInfo("zeros")
        member.size = size
        tar.addfile(member, io.BytesIO(bytes(size)))
    return content.getvalue()


def test_files_that_unpack_to_far_too_much(small_machine, tmp_path):
    path = tmp_path / "packed"
    path.write_bytes(tar_of_zeros(1 << 19, "w:gz"))
    assert len(dict(formats.tar_members(path, bool))["zeros"]) == 1 << 19
    path.write_bytes(tar_of_zeros(1 << 22, "w:gz"))
    with pytest.raises(dm.LimitError, match=r"packed has .* unpacks to more than"):
        dict(formats.tar_members(path, bool))
    path.write_bytes(gzip.compress(bytes(1 << 22)))
    with pytest.raises(dm.LimitError, match="unpacks to more than"):
        formats.read_idx(path, 1)
    with pytest.raises(dm.LimitError, match="unpacks to more than"):
        Parameters.from_tar(io.BytesIO(tar_of_zeros(1 << 22, "w:bz2")))
