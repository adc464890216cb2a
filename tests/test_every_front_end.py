"""What holds in every front end: a mistake is named, and nothing is lost."""

import multiprocessing
import os
import resource
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from caffe_nets import X
from front_ends import FRONT_ENDS, LOADERS, OWN_SAVERS
from numpy.testing import assert_array_equal

import demitasse as dm

pytestmark = pytest.mark.usefixtures("in_own_folder")


def trained(net, steps=5):
    for _ in range(steps):
        net.step()
    return net.weights()


@pytest.mark.parametrize("make", LOADERS)
def test_a_wrong_file_is_named_as_what_it_is_and_changes_nothing(make):
    net = make()
    net.save()
    saved, whole, later = net.weights(), Path(net.file).read_bytes(), trained(net, 1)
    contents = {
        "empty": b"",
        "HTML page": b"<!DOCTYPE html>\n<html><body>Sign in</body></html>" * 20,
        "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n",
        "cut short|damaged|ends": whole[: len(whole) * 2 // 7],
    }
    for words, content in contents.items():
        Path(net.file).write_bytes(content)
        with pytest.raises(dm.DemitasseError, match=f"saved.*({words})"):
            net.load()
        assert_array_equal(net.weights(), later)
    Path(net.file).write_bytes(whole)
    net.load()
    assert_array_equal(net.weights(), saved)


@pytest.mark.parametrize("make", OWN_SAVERS)
def test_a_failed_save_keeps_the_older_file_and_can_be_tried_again(make):
    net = make()
    net.save()
    before, later = {name: Path(name).read_bytes() for name in os.listdir()}, trained(net, 1)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))  # the system then refuses writes, as a full disk does
    try:
        with pytest.raises(dm.WriteError, match=r"cannot write .*saved"):
            net.save()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {name: Path(name).read_bytes() for name in os.listdir()} == before
    net.save()
    net.step()
    net.load()
    assert_array_equal(net.weights(), later)


@pytest.mark.parametrize("make", FRONT_ENDS)
@pytest.mark.parametrize(
    ("batch", "error", "message"),
    [
        ({"labels": np.array([0, 1, 2, 0])}, dm.RangeError, r"\b2\b.* 0 to 1"),
        ({"x": X * np.float32([1, np.nan, 1])}, (dm.NonFiniteError, dm.DataError), "nan.* finite"),
    ],
)
def test_a_bad_batch_is_named_and_training_goes_on_as_if_it_had_not_come(make, batch, error, message):
    expected, net = trained(make()), make()
    with pytest.raises(error, match=message):
        net.step(**batch)
    assert_array_equal(trained(net), expected)


@pytest.mark.parametrize("make", FRONT_ENDS)
def test_two_nets_train_in_two_threads_as_they_do_alone(make):
    expected = trained(make(), 30)
    with ThreadPoolExecutor(2) as threads:
        for found in threads.map(trained, [make(), make()], [30, 30]):
            assert_array_equal(found, expected)


inherited = None


def train_the_inherited():
    return trained(inherited)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("make", FRONT_ENDS)
def test_an_inherited_net_trains_in_a_pool_and_in_its_parent(make, monkeypatch):
    monkeypatch.setitem(globals(), "inherited", make())
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(train_the_inherited).get(60), train_the_inherited())
