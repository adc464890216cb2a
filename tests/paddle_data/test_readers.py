"""Paddle's readers: what they give, when they read, and how they fail."""

import itertools
import multiprocessing
import os
import random
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from demitasse import ArgumentError, DataError, DemitasseWarning, DTypeError, MissingFileError, paddle
from demitasse.data.background import THREAD_NAME
from demitasse.paddle import reader
from demitasse.paddle.reader.processes import in_processes
from demitasse.paddle.v2 import minibatch
from demitasse.paddle.v2 import reader as v2_reader

DECORATORS = {
    "batch": lambda source: reader.batch(source, 1),
    "buffered": lambda source: reader.buffered(source, 2),
    "cache": reader.cache,
    "chain": reader.chain,
    "compose": reader.compose,
    "firstn": lambda source: reader.firstn(source, 99),
    "map_readers": lambda source: reader.map_readers(lambda sample: sample, source),
    "shuffle": lambda source: reader.shuffle(source, 1),
    "xmap_readers": lambda source: reader.xmap_readers(lambda sample: sample, source, 2, 2),
}
each_decorator = pytest.mark.parametrize("name", DECORATORS)
forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")


def count(*bounds):
    return lambda: iter(range(*bounds))


def failing(error, after=3):
    def samples():
        yield from range(after)
        raise error

    return samples


def data_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith(THREAD_NAME)]


class Awkward(Exception):
    """It can be neither copied nor unpickled."""

    def __init__(self, file, line):
        super().__init__(f"{file}:{line}")


@pytest.mark.parametrize(
    ("made", "expected"),
    [
        (reader.batch(count(5), 2), [[0, 1], [2, 3], [4]]),
        (reader.batch(count(5), 4 / 2, drop_last=True), [[0, 1], [2, 3]]),
        (reader.batch(count(0), 2), []),
        (reader.chain(count(2), count(0), lambda: [[7, 8]]), [0, 1, [7, 8]]),
        (reader.firstn(itertools.count, 2), [0, 1]),
        (reader.firstn(count(2), 0), []),
        (reader.firstn(count(2), -1), [0, 1]),
        (reader.map_readers(pow, count(2, 9), count(1, 3)), [2, 9]),
        (reader.compose(count(1), lambda: [(5, 6)], lambda: [[1]], lambda: [None]), [(0, 5, 6, [1], None)]),
        (reader.compose(count(3), count(1), check_alignment=False), [(0, 0)]),
        (reader.shuffle(count(3), 0), [0, 1, 2]),
        (reader.buffered(count(50), 3), list(range(50))),
        (reader.buffered(lambda: [None, KeyError, ()], 0), [None, KeyError, ()]),
        (reader.xmap_readers(abs, count(-50, 0), 3, 1), list(range(50, 0, -1))),
        (reader.creator.np_array(np.arange(2)), [0, 1]),
        (reader.creator.np_array(np.array(7)), [7]),
    ],
)
def test_each_pass_gives_the_same(made, expected):
    assert [list(made()), list(made())] == [expected, expected]


def test_batch_is_wherever_users_look():
    assert paddle.batch is reader.batch is v2_reader.batch is minibatch.batch


def test_shuffle_is_that_of_the_random_module_on_each_buffer():
    generator, blocks = random.Random(7), [list(range(5)), list(range(5, 10)), [10, 11]]
    for block in blocks:
        generator.shuffle(block)
    random.seed(7)
    shuffled = reader.shuffle(count(12), 5)
    assert list(shuffled()) == list(itertools.chain(*blocks)) != list(shuffled())


def test_readers_that_are_not_aligned():
    samples = reader.compose(count(3), count(1))()
    assert next(samples) == (0, 0)
    with pytest.raises(reader.ComposeNotAligned, match="reader 1 ended after 1 samples, but reader 0 has more"):
        next(samples)
    assert issubclass(reader.ComposeNotAligned, ValueError)


@each_decorator
def test_nothing_is_read_until_it_is_needed(name):
    calls = []
    decorated = DECORATORS[name](lambda: calls.append(1) or range(3))
    samples = decorated()
    assert not calls
    assert [len(list(samples)), len(list(decorated()))] == [3, 3]
    assert len(calls) == (1 if name == "cache" else 2)


@each_decorator
def test_what_is_mistaken_for_a_reader(name):
    def train():
        return count(3)

    with pytest.raises(DTypeError, match=f"{name} got a generator where a reader is needed"):
        DECORATORS[name](sample for sample in range(3))
    with pytest.raises(DTypeError, match="Pass `lambda: samples`"):
        DECORATORS[name]([1, 2])
    with pytest.raises(DTypeError, match=r"makes a reader but is not one\. Pass `train\(\)`"):
        list(DECORATORS[name](train)())
    with pytest.raises(DTypeError, match="which returned None"):
        list(DECORATORS[name](lambda: None)())


def test_a_kept_generator_goes_on_from_pass_to_pass_and_warns_when_it_is_used_up():
    generator = (sample for sample in range(3))
    two = reader.firstn(lambda: generator, 2)
    assert [list(two()), list(two())] == [[0, 1], [2]]
    with pytest.warns(DemitasseWarning, match="used up"):
        assert list(two()) == []


@each_decorator
@pytest.mark.parametrize("error", [Awkward("a.txt", 3), SystemExit(4)])
def test_the_very_error_of_a_reader_reaches_the_caller(name, error):
    with pytest.raises(type(error)) as caught:
        list(DECORATORS[name](failing(error))())
    assert caught.value is error
    assert not data_threads()


def test_a_mappers_error_comes_in_its_place():
    samples = reader.buffered(reader.xmap_readers(lambda x: 6 // (3 - x), itertools.count, 3, 8), 2)()
    assert [next(samples) for _ in range(3)] == [2, 3, 6]
    with pytest.raises(ZeroDivisionError):
        next(samples)
    assert not data_threads()


def test_a_function_that_raises_stop_iteration_does_not_end_the_pass_in_silence():
    for made in reader.map_readers(next, lambda: [iter(())]), reader.xmap_readers(next, lambda: [iter(())], 1, 1):
        with pytest.raises(RuntimeError, match="StopIteration"):
            list(made())


def test_threads_work_side_by_side_and_ahead():
    together, read = threading.Barrier(3, timeout=20), threading.Event()
    assert sorted(reader.xmap_readers(lambda _: together.wait(), count(3), 3, 1)()) == [0, 1, 2]

    def source():
        yield from range(2)
        read.set()
        yield 2

    samples = reader.buffered(source, 2)()
    assert next(samples) == 0
    assert read.wait(20)


@pytest.mark.parametrize("name", ["buffered", "xmap_readers"])
def test_a_pass_that_is_left_ends_its_threads(name):
    assert list(reader.firstn(DECORATORS[name](itertools.count), 2)()) == [0, 1]
    assert not data_threads()


def test_python_exits_while_a_reader_is_stuck():
    script = """
import itertools, threading
from demitasse.data import background
from demitasse.paddle import reader
background.STOP_SECONDS = 0.1
def stuck():
    yield 1
    threading.Event().wait()
passes = reader.buffered(stuck, 2)(), reader.buffered(reader.xmap_readers(abs, itertools.count, 2, 9), 3)()
print(*map(next, passes))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60, check=True)
    assert (result.stdout, result.stderr) == ("1 0\n", "")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: reader.batch(count(3), 0), "batch_size is 0"),
        (lambda: reader.shuffle(count(3), "9"), "buf_size is '9'"),
        (lambda: reader.firstn(count(3), 1.5), "whole number"),
        (lambda: reader.buffered(count(3), float("nan")), "size is nan"),
        (lambda: reader.xmap_readers(abs, count(3), 0, 2), "process_num is 0"),
        (lambda: reader.map_readers(count(3)), "no reader"),
        (lambda: reader.map_readers(3, count(3)), "needs a function"),
        (lambda: reader.multiprocess_reader(count(3)), "a list"),
    ],
)
def test_impossible_options(mistake, message):
    with pytest.raises(ArgumentError, match=message):
        mistake()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("end", "last"), [("\n", "\n"), ("\r\n", "\r\n"), ("\r", "\r"), ("\n", "")])
def test_text_file(encoding, end, last):
    lines = [" café\t", "", *["é" * 20] * 4000, "a\u2028b"]  # long enough to cross the chunks in which it is read
    Path("lines.txt").write_bytes((end.join(lines) + last).encode(encoding))
    assert list(v2_reader.creator.text_file("lines.txt")()) == lines


def test_an_empty_text_file_and_an_absent_one():
    Path("empty.txt").touch()
    assert list(reader.creator.text_file("empty.txt")()) == []
    with pytest.raises(MissingFileError, match=r"absent\.txt"):
        list(reader.creator.text_file("absent.txt")())


@forks
def test_processes_take_turns_and_end_with_the_pass():
    assert list(reader.multiprocess_reader([count(3), lambda: [None, (7,)]])()) == [0, None, 1, (7,), 2]
    assert list(reader.firstn(reader.multiprocess_reader([itertools.count] * 2), 3)()) == [0, 0, 1]
    assert not multiprocessing.active_children()


@forks
def test_processes_draw_anew_in_each_pass_and_follow_the_seeds():
    def two_passes():
        random.seed(1)
        np.random.seed(1)
        return np.array([list(draws()), list(draws())])

    draws = reader.multiprocess_reader([lambda: [(random.random(), np.random.random())]] * 2)
    first, second = found = two_passes()
    assert (two_passes() == found).all()
    assert (first != second).all()
    assert (first[0] == first[1]).tolist() == [False, True]  # as in Paddle, only NumPy's are alike in all processes


@forks
def test_a_pass_that_draws_nothing_leaves_the_generators_alone():
    def next_numbers(source):
        random.seed(1)
        np.random.seed(1)
        list(source())
        return random.random(), np.random.random()

    for source in reader.xmap_readers(abs, count(3), 2, 2), reader.multiprocess_reader([count(3)]):
        assert next_numbers(source) == next_numbers(count(3))


@forks
def test_a_process_draws_though_numpys_generator_was_in_use_at_the_fork(monkeypatch):
    def fork_while_drawing(fork=os.fork):
        lock.acquire()
        if child := fork():
            lock.release()
        return child

    lock = np.random.get_bit_generator().lock
    monkeypatch.setattr(os, "fork", fork_while_drawing)
    (number,) = in_processes([lambda: [np.random.random()]], 1, "the test", timeout=20)()
    assert 0 <= number < 1


@forks
@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        (failing(KeyError("cat")), KeyError, "cat"),
        (failing(Awkward("a.txt", 3)), DataError, "Awkward: a.txt:3"),
        (lambda: os._exit(9), DataError, "process 1 died with the status 9"),
        (lambda: [threading.Lock()], TypeError, "pickle"),
    ],
)
def test_a_process_that_fails(source, error, message):
    with pytest.raises(error, match=message):
        list(reader.multiprocess_reader([itertools.count, source])())
    assert not multiprocessing.active_children()
