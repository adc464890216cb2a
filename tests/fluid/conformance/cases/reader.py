"""paddle.batch and paddle.reader. A reader is a function of no arguments that returns an iterator."""

import inspect
import itertools
import random

import paddle
import paddle.fluid as fluid
from kit import plain_case, randn, rejects


def count(*bounds):
    return lambda: iter(range(*bounds))


@plain_case
def batch():
    reader = paddle.batch(count(7), batch_size=3)
    return {
        "first pass": list(reader()),
        "second pass": list(reader()),
        "generator": inspect.isgenerator(reader()),
        "drop_last": list(paddle.batch(count(7), 3, drop_last=True)()),
        "empty": list(paddle.batch(count(0), 3)()),
    }


@plain_case
def batch_is_a_list_of_untouched_samples():
    rows = [(randn(4), i) for i in range(3)]
    first = next(paddle.batch(lambda: iter(rows), 2)())
    return {
        "types": [type(v).__name__ for v in (first, first[0], first[0][0], first[0][1])],
        "image": first[1][0],
        "same": first[0] is rows[0],
    }


@plain_case
def batch_size_argument():
    return {"float": list(paddle.batch(count(4), 4 / 2)()), "zero": rejects(paddle.batch, count(4), 0)}


@plain_case
def shuffle_stays_inside_each_buffer():
    reader = paddle.reader.shuffle(count(100), buf_size=40)
    got = list(reader())
    return {
        "buffers": [(min(got[i : i + 40]), max(got[i : i + 40])) for i in (0, 40, 80)],
        "complete": sorted(got) == list(range(100)),
        "tail shuffled": got[80:] != sorted(got[80:]),
        "new order each pass": got != list(reader()),
    }


@plain_case
def shuffle_follows_the_random_module():
    random.seed(7)
    got = list(paddle.reader.shuffle(count(12), 5)())
    random.seed()
    return {"order": got}


@plain_case
def decorators_are_lazy():
    taken = []

    def endless():
        for i in itertools.islice(itertools.count(), 10000):
            taken.append(i)
            yield i

    batches = paddle.batch(paddle.reader.shuffle(paddle.reader.map_readers(abs, endless), 6), 2)()
    before = len(taken)
    next(batches)
    return {"before": before, "after one batch": len(taken)}


@plain_case
def map_readers():
    return {"shortest wins": list(paddle.reader.map_readers(lambda a, b: a * b, count(5), count(10, 13))())}


@plain_case
def chain():
    return {"items": list(paddle.reader.chain(count(2), count(0), lambda: iter([[7, 8], (9,)]))())}


@plain_case
def compose_flattens_only_tuples():
    return {"items": list(paddle.reader.compose(count(2), lambda: iter([(5, 6), (7, 8)]), lambda: iter([[1], [2]]))())}


@plain_case
def compose_alignment():
    seen = []
    try:
        for item in paddle.reader.compose(count(2), count(3))():
            seen.append(item)
    except paddle.reader.ComposeNotAligned:
        seen.append("not aligned")
    return {"checked": seen, "unchecked": list(paddle.reader.compose(count(2), count(3), check_alignment=False)())}


@plain_case
def buffered():
    reader = paddle.reader.buffered(count(9), 2)
    return {"first pass": list(reader()), "second pass": list(reader())}


@plain_case
def firstn():
    return {str(n): list(paddle.reader.firstn(count(4), n)()) for n in (0, 2, 9)}


@plain_case
def cache_reads_once():
    calls = []
    reader = paddle.reader.cache(lambda: calls.append(1) or iter(range(3)))
    return {"passes": [list(reader()), list(reader())], "calls": len(calls)}


@plain_case
def xmap_readers():
    def square(x):
        return x * x

    return {
        "ordered": list(paddle.reader.xmap_readers(square, count(12), 3, 4, order=True)()),
        "any order": sorted(paddle.reader.xmap_readers(square, count(12), 3, 4)()),
    }


@plain_case
def multiprocess_reader():
    readers = [lambda: iter([[1, 2], [3, 4]]), lambda: iter([[5, 6]])]
    return {
        "pipe": sorted(paddle.reader.multiprocess_reader(readers)()),
        "queue": sorted(paddle.reader.multiprocess_reader(readers, use_pipe=False, queue_size=4)()),
    }


@plain_case
def fluid_io_has_the_same_decorators():
    io = fluid.io
    reader = io.batch(io.shuffle(io.buffered(io.cache(io.firstn(io.chain(count(3), count(9)), 5)), 2), 1), 2)
    return {"batches": list(reader())}
