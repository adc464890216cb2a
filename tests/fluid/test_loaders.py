"""DataFeeder, and the loaders."""

import itertools
import os
import random
import threading

import numpy as np
import pytest

from demitasse.core.errors import ArgumentError, DataError, DemitasseWarning, DTypeError, ShapeError
from demitasse.paddle import fluid
from demitasse.paddle.fluid import io, layers


def inputs():
    return [fluid.data("x", [None, 2]), fluid.data("y", [None, 1], "int64")]


def samples():
    return (([n, n], n) for n in range(5))


def labels(feeds):
    return [[np.array(feed["y"]).ravel().tolist() for feed in places] for places in feeds]


def test_the_feeder_casts_reshapes_and_counts_sequences():
    words = layers.data("words", [1], dtype="int64", lod_level=2)
    feed = fluid.DataFeeder([*inputs(), "words"], None).feed([([1, 2], 3, [[7], [], [8, 9]]), (np.ones(2), 4, [])])
    assert [(x.dtype.name, x.shape) for x in map(np.array, feed.values())] == [
        ("float32", (2, 2)),
        ("int64", (2, 1)),
        ("int64", (3, 1)),
    ]
    assert feed[words.name].recursive_sequence_lengths() == [[3, 0], [1, 0, 2]]


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ([([1, 2], 3), ([1, 2],)], "1 fields in sample 1, but needs 2"),
        ([5], "5 as sample 0"),
        ([([1, 2], 3), ([1], 3)], "feed of x: .*need a lod_level"),
        ([(1, 3)], r"feed of x: .*\(1,\), which does not fit \(-1, 2\)"),
    ],
)
def test_the_feeder_names_what_does_not_fit(batch, message):
    with pytest.raises((ShapeError, DTypeError), match=message):
        fluid.DataFeeder(inputs(), fluid.CPUPlace()).feed(batch)


@pytest.mark.parametrize(("drop_last", "last"), [(True, []), (False, [[[4]]])])
def test_each_place_gets_a_batch(drop_last, last):
    loader = io.DataLoader.from_generator(inputs(), 2, drop_last=drop_last)
    loader.set_sample_generator(samples, 2, drop_last=False, places=fluid.cpu_places(2))
    feeds = fluid.DataFeeder(inputs(), None).decorate_reader(io.batch(samples, 2), True, 2, drop_last)
    assert labels(loader()) == labels(loader) == labels(feeds()) == [[[0, 1], [2, 3]], *last]


def test_a_feeder_takes_a_list_of_places():
    feeder = fluid.DataFeeder(inputs(), fluid.cpu_places(2))
    assert labels([feeder.feed_parallel([[([0, 0], 5)], [([1, 1], 6)]])]) == [[[5], [6]]]


def test_a_samples_spare_fields_are_left_out_with_one_warning():
    loader = io.DataLoader.from_generator(inputs()[:1], 2).set_sample_generator(samples, 2, places=fluid.CPUPlace())
    with pytest.warns(DemitasseWarning, match="2 fields, but the loader feeds only x") as caught:
        assert [np.array(feed["x"])[:, 0].tolist() for (feed,) in loader()] == [[0, 1], [2, 3]]
    assert [warning.filename for warning in caught] == [__file__]


def test_a_reader_may_fill_one_array_again():
    def batches():
        array = np.zeros((1, 1), "int64")
        for array[0, 0] in range(4):
            yield [array]

    loader = io.DataLoader.from_generator(inputs()[1:], 8).set_batch_generator(batches)
    assert labels(list(loader)) == [[[n]] for n in range(4)]


@pytest.mark.parametrize("iterable", [True, False])
def test_a_readers_error_comes_after_its_batches(iterable):
    def failing():
        yield from samples()
        raise KeyError("from the reader")

    loader = io.DataLoader.from_generator(inputs(), 4, iterable=iterable).set_sample_generator(failing, 2)
    if not iterable:
        loader.start()
    feeds = iter(loader) if iterable else itertools.repeat(None)
    for first in 0, 2:
        assert fluid.Executor().run(feed=next(feeds), fetch_list=["y"])[0].ravel().tolist() == [first, first + 1]
    with pytest.raises(KeyError, match="from the reader"):
        fluid.Executor().run(feed=next(feeds))


def test_a_py_reader_feeds_runs_between_start_and_reset():
    reader = layers.py_reader(2, [[-1, 2], [-1, 1]], ["float32", "int64"])
    x, y = layers.read_file(reader)
    assert (x.name, x.shape, y.shape) == ("read_file_0.tmp_0", (-1, 2), (-1, 1))
    reader.decorate_paddle_reader(io.batch(samples, 2))
    threads, executor = set(threading.enumerate()), fluid.Executor()

    def run(program=None, **feed):
        return executor.run(program, feed, [y])[0].ravel().tolist()

    assert run(**{x.name: np.ones((1, 2), "float32"), y.name: np.array([[9]])}) == [9]
    with pytest.raises(ArgumentError, match=r"call its start\(\)"):
        run()
    reader.start()
    assert [run(), run(fluid.default_main_program().clone()), run()] == [[0, 1], [2, 3], [4]]
    with pytest.raises(fluid.core.EOFException):
        run()
    reader.reset()
    reader.decorate_paddle_reader(io.batch(lambda: itertools.cycle(samples()), 2))
    reader.start()
    assert run(fluid.CompiledProgram(fluid.default_main_program()).with_data_parallel(places=[None] * 2)) == [
        0,
        1,
        2,
        3,
    ]
    reader.reset()
    assert set(threading.enumerate()) <= threads


class Squares(io.Dataset):
    def __getitem__(self, idx):
        return np.float32([idx * idx, os.getpid()]), np.array([idx])

    def __len__(self):
        return 7


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("workers", [0, 2])
def test_a_data_set_is_shuffled_by_numpy_whoever_reads_it(workers):
    np.random.seed(3)
    order = np.random.permutation(7).tolist()
    np.random.seed(3)
    loader = io.DataLoader(Squares(), inputs(), fluid.CPUPlace(), batch_size=3, shuffle=True, num_workers=workers)
    feeds = list(loader())
    assert (labels(feeds), len(loader)) == ([[order[:3]], [order[3:6]], [order[6:]]], 3)
    assert len({np.array(feed["x"])[0, 1] for (feed,) in feeds} - {os.getpid()}) == workers


class Noise(Squares):
    def __getitem__(self, idx):
        return np.array([random.random(), np.random.random()])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_workers_repeat_neither_each_other_nor_an_epoch_but_follow_the_seeds():
    def two_epochs():
        random.seed(1)
        np.random.seed(1)
        return np.ravel([np.array(x) for _ in range(2) for ((x,),) in loader]).tolist()

    loader = io.DataLoader(Noise(), return_list=True, num_workers=2)
    drawn = two_epochs()
    assert len(set(drawn)) == 2 * 7 * 2
    assert two_epochs() == drawn


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    ("setup", "timeout", "error", "message"),
    [
        (lambda worker: {}[worker], 0, KeyError, "0"),
        (lambda worker: os._exit(3), 0, DataError, "DataLoader's process 0 died with the status 3"),
        (lambda worker: threading.Event().wait(), 0.05, DataError, "timeout of 0.05 s"),
    ],
)
def test_a_failed_worker_is_reported(setup, timeout, error, message):
    with pytest.raises(error, match=message):
        list(io.DataLoader(Squares(), return_list=True, num_workers=1, timeout=timeout, worker_init_fn=setup))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("forks", [False, True])
def test_dygraph_gets_variables(forks):
    with fluid.dygraph.guard():
        loader = io.DataLoader.from_generator(capacity=2, use_multiprocess=forks).set_sample_generator(samples, 2)
        assert [(x.shape, y.numpy().tolist()) for x, y in loader()] == [([2, 2], [0, 1]), ([2, 2], [2, 3])]
        sampler = io.BatchSampler(indices=[6, 2, 3], batch_size=2, drop_last=True)
        assert [x.numpy()[:, 0].tolist() for x, _ in io.DataLoader(Squares(), batch_sampler=sampler)] == [[36, 4]]


def test_misuse_of_a_loader_is_named():
    loader = io.PyReader(inputs(), 2)
    with pytest.raises(ArgumentError, match="no data yet"):
        iter(loader)
    with pytest.raises(DTypeError, match="Pass the function itself"):
        loader.decorate_sample_list_generator(samples())
    loader.decorate_batch_generator(lambda: [[np.ones((1, 2))]])
    with pytest.raises(ArgumentError, match="iterable=True, so loop over it"):
        loader.start()
    with pytest.raises(ShapeError, match="1 arrays in a batch, but needs one for each of 2"):
        list(loader)
