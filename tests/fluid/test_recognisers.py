"""The layers that text recognisers begin and end with."""

import itertools

import numpy as np
import pytest

from demitasse.core.errors import DTypeError, ShapeError
from demitasse.paddle import fluid
from demitasse.paddle.fluid import layers

PLACE = fluid.CPUPlace()


def run(targets, **feed):
    results = fluid.Executor(PLACE).run(feed=feed, fetch_list=targets, return_numpy=False)
    return [(np.array(y).tolist(), y.recursive_sequence_lengths()) for y in results]


def test_pictures_become_sequences():
    x = np.arange(2 * 3 * 4 * 5, dtype="float32").reshape(2, 3, 4, 5)
    pictures, sizes = fluid.data("x", [None, 3, 4, 5]), fluid.data("sizes", [None, 2])
    steps = layers.im2sequence(pictures, [2, 3], [2, 1], [1, 0, 1, 1])
    own = layers.im2sequence(pictures, [2, 3], [2, 1], [1, 0, 1, 1], sizes, out_stride=2)
    assert (steps.shape, steps.lod_level) == ((-1, 18), 1)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (0, 1)])

    def covered(n, rows, columns):
        return [
            padded[n, :, 2 * i : 2 * i + 2, j : j + 3].ravel().tolist() for i in range(rows) for j in range(columns)
        ]

    expected = [(covered(0, 3, 4) + covered(1, 3, 4), [[12, 12]]), (covered(0, 2, 2) + covered(1, 3, 4), [[4, 12]])]
    assert run([steps, own], x=x, sizes=np.float32([[4, 5], [8, 10]])) == expected
    with pytest.raises(ShapeError, match="the input has 3 by 4"):
        run([own], x=x, sizes=np.float32([[40, 5], [8, 10]]))


def test_a_plan_returns_its_sequences_each_time(monkeypatch):
    monkeypatch.setenv("DEMITASSE_COMPILE", "always")
    steps = layers.im2sequence(fluid.data("x", [None, 1, 1, 2]))
    for value in 1, 2, 3:
        assert run([steps], x=np.full((2, 1, 1, 2), value, "float32")) == [([[value]] * 4, [[2, 2]])]


def test_greedy_decoding_of_sequences_and_of_a_padded_batch():
    paths, lengths = np.random.default_rng(0).integers(0, 3, (6, 8)), [8, 0, 5, 1, 8, 3]
    paths[3, 0] = paths[2, 4] = 2  # a repeat across two sequences is none
    texts = [[s for s, _ in itertools.groupby(path[:n]) if s != 1] for path, n in zip(paths, lengths, strict=True)]
    scores = np.eye(3, dtype="float32")[paths]
    rows = np.concatenate([each[:n] for each, n in zip(scores, lengths, strict=True)])
    ragged = layers.ctc_greedy_decoder(fluid.data("rows", [None, 3], lod_level=1), blank=1)
    padded = layers.ctc_greedy_decoder(fluid.data("x", [None, 8, 3]), 1, fluid.data("n", [None, 1], "int64"), -5)
    feed = {"rows": fluid.create_lod_tensor(rows, [lengths], PLACE), "x": scores, "n": np.array(lengths)[:, None]}
    assert run([ragged, *padded], **feed) == [
        ([[symbol] for text in texts for symbol in text], [list(map(len, texts))]),
        ([text + [-5] * (8 - len(text)) for text in texts], []),
        ([[len(text)] for text in texts], []),
    ]
    with pytest.raises(DTypeError, match="needs sequences, or input_length"):
        run([ragged], **feed | {"rows": rows})


def test_no_text_is_fetched_as_minus_one_but_has_no_symbols():
    texts = layers.ctc_greedy_decoder(fluid.data("x", [None, 2], lod_level=1), blank=0)
    distances, _ = layers.edit_distance(texts, fluid.data("truth", [None, 1], "int64", 1), normalized=False)
    x = fluid.create_lod_tensor(np.float32([[1, 0]] * 3), [[1, 2]], PLACE)
    truth = fluid.create_lod_tensor([[1, 1], [1]], [[2, 1]], PLACE)
    assert run([layers.scale(texts), distances], x=x, truth=truth) == [([[-1]], [[0, 0]]), ([[2], [1]], [])]


def test_a_search_ends_and_is_traced_back():
    # The cost of each word after each: 0 starts and 1 ends. The first source starts from 0, and the second from 3.
    table = layers.assign(-np.float32([[9, 3, 1, 9], [9, 9, 9, 9], [9, 5, 9, 0.5], [9, 0.25, 9, 9]]))
    time, going = layers.zeros([1], "int64"), layers.fill_constant([1], "bool", True)
    ids = layers.array_write(fluid.data("ids", [None, 1], "int64", 2), time)
    scores = layers.array_write(fluid.data("scores", [None, 1], lod_level=2), time)
    with layers.While(going).block():
        last_ids, last_scores = layers.array_read(ids, time), layers.array_read(scores, time)
        totals = layers.lod_reset(layers.gather(table, last_ids) + last_scores, last_scores)
        chosen = layers.beam_search(last_ids, last_scores, None, totals, 2, end_id=1)
        layers.increment(time)
        layers.array_write(chosen[0], time, ids)
        layers.array_write(chosen[1], time, scores)
        layers.logical_not(layers.is_empty(chosen[0]), going)
    starts = {"ids": np.array([[0], [3]]), "scores": np.zeros((2, 1), "float32")}
    feed = {name: fluid.create_lod_tensor(x, [[1, 1], [1, 1]], PLACE) for name, x in starts.items()}
    (words, lengths), (totals, _) = run(layers.beam_search_decode(ids, scores, 2, 1), **feed)
    assert lengths[0] == [2, 2]
    assert lengths[1][:3] == [4, 2, 2]
    assert words[:8] == [0, 2, 3, 1, 0, 1, 3, 1]
    assert totals[:8] == [0, -1, -1.5, -1.75, 0, -3, 0, -0.25]


def test_is_empty():
    x, flag = fluid.data("x", [None, 2]), layers.fill_constant([1], "bool", False)
    assert layers.is_empty(x, flag) is flag
    assert [run([flag], x=np.zeros((rows, 2), "float32"))[0][0] for rows in (0, 1)] == [[True], [False]]
