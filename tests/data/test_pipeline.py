import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from demitasse import data
from demitasse.core.errors import ArgumentError, DataError, DTypeError, RangeError, ShapeError
from demitasse.core.seeds import seed
from demitasse.core.threads import set_threads


def numbers(count):
    return data.arrays(np.arange(count))


def values(items):
    return [item[0].tolist() for item in items]


def assert_same(these, those):
    for this, that in zip(these, those, strict=True):
        for part, other in zip(this, that, strict=True):
            assert_array_equal(part, other, strict=True)


def data_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("demitasse-data")]


def augmented(pipeline):
    return pipeline.shuffle(1).random_resized_crop(7, seed=2).random_crop(6, 2, 3).random_flip(4).normalize(0.5, 0.2)


@pytest.fixture
def twins(noise, save, tmp_path):
    """The same 70 pictures in memory and in files."""
    pictures, labels = noise(70, 8, 9, 3), np.arange(70) // 35
    for index, (picture, label) in enumerate(zip(pictures, labels, strict=True)):
        save(f"{label}/{index:02}.png", picture)
    return data.arrays(pictures, labels, classes=["0", "1"]), data.folder(tmp_path)


def test_items_have_the_types_that_a_model_takes(noise):
    pixels = noise(5, 3, 4, 6)
    pipeline = data.arrays(pixels, np.arange(5, dtype=np.uint8), np.ones((5, 2)))
    expected = pixels / np.float32(255), np.arange(5), np.ones((5, 2), np.float32)
    assert_same(pipeline.batch(5), [expected])
    assert_same(pipeline, zip(*expected, strict=True))


def test_bytes_are_pictures_in_each_usual_layout(noise):
    pixels = noise(5, 1, 4, 6)
    for other in pixels[:, 0], pixels.transpose(0, 2, 3, 1):
        assert_same(data.arrays(other), data.arrays(pixels))


def test_batch_and_take():
    assert values(numbers(5).batch(2)) == [[0, 1], [2, 3], [4]]
    assert values(numbers(5).batch(2, drop_last=True)) == [[0, 1], [2, 3]]
    assert values(numbers(5).take(3).batch(2)) == [[0, 1], [2]]
    assert values(numbers(5).batch(2).take(1)) == [[0, 1]]
    assert values(numbers(5).take(0).batch(2).prefetch()) == []
    assert [len(numbers(5).batch(2, drop)) for drop in (False, True)] == [3, 2]
    assert (numbers(5).batch_size, numbers(5).batch(2).batch_size, len(numbers(5).take(9))) == (None, 2, 5)


def test_each_epoch_is_a_new_permutation():
    pipeline = numbers(100).shuffle(0)
    first, second = values(pipeline), values(pipeline.epoch(1))
    assert sorted(first) == sorted(second) == list(range(100))
    assert first != second
    assert values(pipeline.epoch(0)) == first
    assert values(pipeline.take(10).epoch(1)) == second[:10]
    assert sorted(values(numbers(100).take(10).shuffle())) == list(range(10))


def test_every_order_is_as_likely():
    pipeline = numbers(3).shuffle(0).batch(3)
    _, counts = np.unique([values(pipeline.epoch(epoch)) for epoch in range(1200)], axis=0, return_counts=True)
    assert_allclose(counts, [200] * 6, atol=45)


@pytest.mark.parametrize(("threads", "size", "depth"), [(1, 1, 0), (2, 40, 0), (3, 7, 2), (2, 100, 1)])
def test_source_threads_batch_size_and_prefetch_change_nothing(twins, threads, size, depth):
    expected = list(augmented(twins[0]).epoch(3))
    set_threads(threads)
    for source in twins:
        pipeline = augmented(source).batch(size).prefetch(depth)
        batches = list(pipeline.epoch(3))
        assert_same((item for batch in batches for item in zip(*batch, strict=True)), expected)
        assert all(x.flags.c_contiguous or x.transpose(0, 2, 3, 1).flags.c_contiguous for x, _ in batches)
        assert pipeline.classes == ("0", "1")


@pytest.mark.parametrize("start", [0, 2, 5])
def test_a_resumed_epoch_is_the_tail_of_an_unbroken_one(twins, start):
    for source in twins:
        for pipeline in augmented(source).take(5), augmented(source).batch(16).prefetch():
            assert_same(pipeline.epoch(2, start), list(pipeline.epoch(2))[start:])


def test_skipped_pictures_and_labels_need_no_decoding(twins, tmp_path):
    (tmp_path / "0/00.png").write_bytes(b"damaged")
    memory, files = twins
    assert_same(files.batch(8).epoch(0, 1), memory.batch(8).epoch(0, 1))
    assert files.shuffle(5).labels(2).tolist() == [label for _, label in memory.shuffle(5).epoch(2)]


def test_seeds_restore_a_pipeline(twins):
    def make():
        return twins[0].random_flip().shuffle().normalize(0, 1).random_crop(4).batch(10)

    seed(3)
    first, second = make(), make()
    assert len({*first.seeds, *second.seeds}) == 6
    assert_same(second.with_seeds(first.seeds).epoch(1), first.epoch(1))
    seed(3)
    assert make().seeds == first.seeds


def test_map_sees_samples_or_batches():
    pairs = data.arrays(np.arange(3), np.arange(3) * 10)
    assert values(pairs.map(lambda x, y: x + y).batch(2)) == [[0, 11], [22]]
    assert values(pairs.batch(2).map(lambda x, y: (y.sum(), x))) == [10, 20]
    assert values(numbers(3).map(np.arange)) == [[], [0], [0, 1]]
    with pytest.raises(DataError, match="returned None"):
        list(numbers(1).map(lambda x: None))


def test_split_is_stratified_disjoint_and_stable():
    labels = np.repeat([0, 1, 2], [100, 50, 10])
    whole = data.arrays(np.arange(160), labels)
    rest, held = whole.split(0.2)
    assert np.bincount(held.labels()).tolist() == [20, 10, 2]
    assert sorted(values(rest) + values(held)) == list(range(160))
    assert sorted(values(whole.shuffle().split(0.2)[1].epoch(7))) == values(held)
    assert values(whole.split(0.2, seed=1)[1]) != values(held)


def test_split_of_tiny_classes_leaves_each_in_training():
    labels = np.repeat(np.arange(20), [1, 3] * 10)
    for fraction in 0.1, 0.9:
        rest, held = data.arrays(labels, labels).split(fraction)
        assert set(rest.labels()) == set(range(20))
        assert len(held) > 0
    with pytest.raises(DataError, match="empty"):
        numbers(2).split(0.1)


def test_mean_and_std(noise):
    pixels = noise(50, 3, 4, 4) // np.array([1, 2, 4], np.uint8)[:, None, None]
    pipeline = data.arrays(pixels)
    assert_allclose(pipeline.mean_and_std(), [pixels.mean((0, 2, 3)) / 255, pixels.std((0, 2, 3)) / 255], 1e-6)
    assert pipeline.shuffle().batch(7).mean_and_std(10) == pipeline.mean_and_std(10) != pipeline.mean_and_std()
    assert data.arrays(pixels * 0).mean_and_std() == ((0, 0, 0), (1, 1, 1))


def test_an_error_in_a_thread_arrives_as_itself(twins):
    error = KeyError("mine")

    def fail(picture, label):
        if label:
            raise error
        return picture

    items = twins[1].map(fail).batch(35).prefetch().epoch(0)
    assert len(next(items)[0]) == 35
    with pytest.raises(KeyError) as caught:
        next(items)
    assert caught.value is error
    assert not data_threads()


@pytest.mark.parametrize("depth", [0, 2])
def test_no_thread_outlives_its_iterator(twins, depth):
    pipeline = twins[1].batch(2).prefetch(depth)
    closed, dropped = pipeline.epoch(0), pipeline.epoch(0)
    next(closed), next(dropped)
    assert data_threads()
    closed.close()
    del dropped
    assert not data_threads()


@pytest.mark.parametrize("depth", [0, 2])
def test_an_iterator_may_be_collected_in_its_own_worker(twins, depth):
    abandoned, collected = threading.Event(), threading.Event()

    def collect(picture, label):
        if label and abandoned.wait(10):
            iterators.clear()
            collected.set()
        return picture

    iterators = [twins[1].map(collect).batch(35).prefetch(depth).epoch(0)]
    next(iterators[0])
    abandoned.set()
    assert collected.wait(10)
    for thread in data_threads():
        thread.join(10)
    assert not data_threads()


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda p: p.batch(0), ArgumentError, "batch size is 0"),
        (lambda p: p.batch(2).batch(2), ArgumentError, "already"),
        (lambda p: p.batch(2).shuffle(), ArgumentError, "before batch"),
        (lambda p: p.batch(2).map(abs).random_flip(), ArgumentError, "before batch"),
        (lambda p: p.shuffle().take(4).split(0.5), ArgumentError, "same samples"),
        (lambda p: p.split(1.5), ArgumentError, "between 0 and 1"),
        (lambda p: p.epoch(0, 6), ArgumentError, "only 5"),
        (lambda p: p.with_seeds([1]), ArgumentError, "1 seeds"),
        (lambda p: p.resize((3, 2.5)), ArgumentError, "2.5"),
        (lambda p: p.normalize(0, 0), ArgumentError, "above 0"),
        (lambda p: p.normalize(np.nan, 1), ArgumentError, "finite"),
        (lambda p: p.random_resized_crop(4, area=(1, 0.5)), ArgumentError, "area"),
        (lambda p: p.to_channels(2), ArgumentError, "channels is 2"),
        (lambda p: p.labels(), DataError, "no labels"),
        (lambda p: p.mean_and_std(), ShapeError, "needs a picture"),
        (lambda p: list(p.random_flip()), ShapeError, "sample 0 .* random_flip needs a picture"),
        (lambda p: data.arrays([1, 2], [1]), ShapeError, r"\[2, 1\]"),
        (lambda p: data.arrays([[1], [1, 2]]), ShapeError, "one shape"),
        (lambda p: data.arrays([1], ["cat"]), DTypeError, "needs numbers"),
        (lambda p: data.arrays([1, 2], [0, 2], classes=["a", "b"]), RangeError, "sample 1 has the label 2"),
    ],
)
def test_mistakes_are_explained(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(numbers(5))
