"""Batches that a reading thread uploads while an earlier step runs."""

import threading
from pathlib import Path

import h5py
import numpy as np
import pytest

import caffe
import demitasse as dm
from demitasse import data, nn, optim
from demitasse.backends.cuda.card import Card
from demitasse.core import device

pytestmark = pytest.mark.usefixtures("in_own_folder")

BATCH, STEPS = 4, 6
X = np.random.default_rng(0).standard_normal((BATCH * STEPS, 1 << 12), np.float32)  # a batch is just large enough
LABELS = np.arange(len(X)) % 4
BATCHES = data.arrays(X, LABELS).batch(BATCH)


def trainer():
    dm.seed(0)
    dm.set_deterministic()
    return dm.Trainer(nn.Linear(4), nn.cross_entropy, optim.SGD(0.001))


def weights_of(trained):
    return np.concatenate([w.numpy().ravel() for w in trained.model.parameters()])


def fitted(batches, **options):
    (trained := trainer()).fit(batches, **options)
    return trained


def test_fit_and_evaluate_give_the_same_bits_with_batches_sent_ahead():
    ahead, plain = fitted(BATCHES.prefetch()), fitted(BATCHES)
    np.testing.assert_array_equal(weights_of(ahead), weights_of(plain))
    assert ahead.evaluate(BATCHES.prefetch()) == plain.evaluate(BATCHES)
    assert type(next(iter(BATCHES.prefetch()))[0]) is np.ndarray


def test_the_next_batch_arrives_while_a_step_is_recorded_or_runs(counts, monkeypatch):
    """From the third on, a batch can be made only within a step, and that step waits for it."""
    import card

    may_read, arrived, send, overlaps = threading.Semaphore(2), threading.Semaphore(0), Card.send, []

    def gate(*batch):
        assert may_read.acquire(timeout=20)
        return batch

    def noted(self, source):
        if block := send(self, source):
            arrived.release()
        return block

    def during(owner, name):
        real = getattr(owner, name)

        def call(*arguments):
            if len(overlaps) < STEPS - 2:
                assert all(arrived.acquire(timeout=20) for _ in range(0 if overlaps else 2))
                may_read.release()
                assert arrived.acquire(timeout=20)
                overlaps.append(name)
            return real(*arguments)

        monkeypatch.setattr(owner, name, call)

    monkeypatch.setattr(Card, "send", noted)
    during(card.Stream, "end_capture")
    during(card.Graph, "launch")
    before = counts.copy()
    trained = fitted(BATCHES.map(gate).prefetch(STEPS))
    assert overlaps == ["end_capture", "launch", "launch", "launch"]
    assert (counts - before)["sent"] == X.nbytes
    before = counts.copy()
    trained.fit(BATCHES.prefetch(), 2)
    assert (counts - before)["uploaded"] < 1000


def test_a_bad_batch_stops_its_own_step_and_the_run_resumes_exactly():
    spoilt, trained = LABELS.copy(), trainer()
    spoilt[3 * BATCH] = 9
    with pytest.raises(dm.RangeError, match=r"batch 4: .*label 9"):
        trained.fit(data.arrays(X, spoilt).batch(BATCH).prefetch())
    trained.save_checkpoint("saved")
    resumed = trainer()
    resumed.load_checkpoint("saved")
    resumed.fit(BATCHES.prefetch())
    np.testing.assert_array_equal(weights_of(resumed), weights_of(fitted(BATCHES)))


def test_a_dropped_batch_keeps_its_memory_until_the_card_has_read_it(counts):
    card = dm.backends.devices.opened(0)
    kept = dm.Variable(X[:BATCH])
    keep = dm.compile(kept.assign)  # which nothing waits for

    def used_and_dropped():
        (x,) = device.sent_ahead(card, [X[:BATCH]])
        keep(x)
        return x._held().block.memory.ptr

    addresses = [used_and_dropped() for _ in range(3)]
    assert len(set(addresses)) == 3
    card.wait()
    assert used_and_dropped() in addresses
    np.testing.assert_array_equal(kept.numpy(), X[:BATCH])


def test_a_batch_for_which_there_is_no_room_yet_stays_on_the_host(counts, monkeypatch):
    card = dm.backends.devices.opened(0)
    monkeypatch.setattr("card.TOTAL_BYTES", 0)
    assert device.sent_ahead(card, [X])[0] is X


def test_a_caffe_data_layer_sends_its_batches_and_the_net_may_change_devices():
    pictures = (20 * X).astype(np.int8)
    with h5py.File("rows.h5", "w") as file:
        file["x"] = pictures
    Path("list").write_text("rows.h5")
    Path("net").write_text(f"""
        layer {{ name: "x" type: "HDF5Data" top: "x" hdf5_data_param {{ source: "list" batch_size: {BATCH} }} }}
        layer {{ name: "y" type: "AbsVal" bottom: "x" top: "y" }}""")
    net = caffe.Net("net", caffe.TEST)
    for number, rows in enumerate(np.split(pictures, STEPS)):
        if number == 3:
            caffe.set_mode_cpu()
        np.testing.assert_array_equal(net.forward()["y"], np.abs(rows))
        assert number >= 3 or isinstance(net.blobs["x"]._value()._held(), device.DeviceArray)
    np.testing.assert_array_equal(net.blobs["x"].data, rows)
