"""Each evaluator gets its inputs straight from data layers, in two batches, through `trainer.test`."""

import functools
import itertools

import numpy as np
import pytest

from demitasse import ArgumentError, DTypeError, RangeError, ShapeError
from demitasse.paddle import v2 as paddle
from demitasse.paddle.v2 import data_type as types
from demitasse.paddle.v2 import evaluator
from demitasse.train import sequence_scoring

SCORES = types.dense_vector(3), [[0.5, 0.3, 0.2], [0.1, 0.2, 0.7], [0.4, 0.4, 0.2], [0.6, 0.1, 0.3], [0.2, 0.5, 0.3]]
LABELS = types.integer_value(3), [0, 2, 1, 1, 0]
WEIGHTS = types.dense_vector(1), [[1], [2], [3], [4], [10]]
SETS = types.sparse_binary_vector(3), [[0], [1, 2], [], [2], [1]]


def trainer_and_reader(add, columns):
    """`add` gets a data layer for each column, which is a type and its items."""
    paddle.graph.reset_graph()
    layers = {name: paddle.layer.data(name, kind) for name, (kind, _) in columns.items()}
    x = paddle.layer.data("x", types.dense_vector(1))
    cost = paddle.layer.square_error_cost(paddle.layer.fc(x, 1), x)
    add(**layers)
    samples = [(*items, [1]) for items in zip(*(items for _, items in columns.values()), strict=True)]
    optimizer, parameters = paddle.optimizer.Momentum(), paddle.parameters.create(cost)
    trainer = paddle.trainer.SGD(cost, parameters, optimizer, extra_layers=list(layers.values()))
    return trainer, lambda: iter(filter(None, [samples[:2], samples[2:]]))


def metrics(function, options=(), **columns):
    trainer, reader = trainer_and_reader(functools.partial(function, **{"name": "m", **dict(options)}), columns)
    found = trainer.test(reader).metrics
    assert all(type(value) is float for value in found.values())
    return found


def score(function, options=(), **columns):
    (value,) = metrics(function, options, **columns).values()
    return pytest.approx(value)


def test_classification_error():
    error = functools.partial(score, evaluator.classification_error, input=SCORES)
    assert error(label=LABELS) == 3 / 5  # in the tie, the lower class wins
    assert error({"top_k": 2}, label=LABELS) == 2 / 5
    assert error(label=LABELS, weight=WEIGHTS) == 17 / 20
    assert error(label=SETS) == 3 / 3 / 5
    assert error({"threshold": 0.35}, label=SETS) == 5 / 3 / 5
    assert error(label=(types.dense_vector(3), [[1, 0, 0]] * 5)) == 5 / 5


def test_sums():
    assert score(evaluator.sum, input=WEIGHTS) == 4
    assert score(evaluator.sum, input=LABELS, weight=WEIGHTS) == 11 / 20
    assert score(evaluator.sum, input=(types.integer_value_sequence(9), [[1, 2], [3], [4, 5, 6]])) == 3.5
    assert score(evaluator.column_sum, input=SCORES) == 1.7 / 5
    assert score(evaluator.column_sum, input=SCORES, weight=WEIGHTS) == 6.4 / 20


def test_automatic_names():
    assert list(metrics(evaluator.sum, {"name": None}, input=LABELS)) == ["__sum_evaluator_0__"]
    found = metrics(evaluator.auc, {"name": None}, input=SCORES, label=LABELS)
    assert list(found) == ["__auc_evaluator_0__"]


def test_a_batch_has_its_own_metrics_and_a_pass_those_of_all_its_rows():
    def add(input, label):
        evaluator.classification_error(input, label, name="error")
        evaluator.auc(input, label, name="auc")

    trainer, reader = trainer_and_reader(add, {"input": SCORES, "label": LABELS})
    events = []
    trainer.train(reader, 2, events.append)
    ends = [event.metrics for event in events if isinstance(event, paddle.event.EndIteration | paddle.event.EndPass)]
    assert ends == [{"error": 0, "auc": 1}, {"error": 1, "auc": 0.25}, {"error": 0.6, "auc": 4 / 6}] * 2


@pytest.mark.parametrize("seed", range(3))
def test_auc_and_pnpair_against_all_pairs(seed):
    generator = np.random.default_rng(seed)
    scores, labels, queries, weights = generator.integers([0, 0, 0, 1], [6, 3, 4, 5], (40, 4)).T
    columns = {
        "input": (types.dense_vector(2), [[1 - x / 8, x / 8] for x in scores]),
        "label": (types.integer_value(3), labels.tolist()),
        "weight": (types.dense_vector(1), weights[:, None]),
    }
    order = np.sign(scores[:, None] - scores)
    across = np.outer(weights * (labels != 0), weights * (labels == 0))
    assert score(evaluator.auc, **columns) == (across * (order + 1) / 2).sum() / across.sum()
    pairs = (weights[:, None] + weights) / 2 * (queries[:, None] == queries) * (labels[:, None] > labels)
    found = score(evaluator.pnpair, query_id=(types.integer_value(4), queries.tolist()), **columns)
    assert found == pairs[order > 0].sum() / pairs[order < 0].sum()


def test_rankings_with_nothing_to_divide_by():
    same = types.integer_value(2), [0] * 5
    assert score(evaluator.auc, input=SCORES, label=same) == 0
    assert score(evaluator.auc, input=SCORES, label=(types.dense_vector(1), [[0], [1], [0], [0], [0]])) == 1
    assert score(evaluator.pnpair, input=WEIGHTS, label=(types.integer_value(5), range(5)), query_id=same) == 10


def test_precision_and_recall():
    found = functools.partial(metrics, evaluator.precision_recall, input=SCORES)
    expected = {"m.precision": 1 / 8, "m.recal": 1 / 11, "m.F1-score": 2 / 19}
    assert found({"positive_label": 0}, label=LABELS, weight=WEIGHTS) == pytest.approx(expected)
    precision, recall, f1 = 4 / 9, 1 / 2, 8 / 17
    assert found(label=LABELS) == pytest.approx(
        {"m.precision": precision, "m.recal": recall, "m.F1-score": f1, "m.micro-average-precision": 2 / 5}
        | {"m.macro-average-precision": precision, "m.macro-average-recall": recall, "m.macro-average-F1-score": f1}
    )
    sets = found(label=SETS)
    assert [sets[f"m.micro-average-{key}"] for key in ("precision", "recall")] == [3 / 4, 3 / 5]
    never_there = found({"positive_label": 2}, input=(SCORES[0], [[1, 0, 0]]), label=(LABELS[0], [0]))
    assert set(never_there.values()) == {1}


@pytest.mark.parametrize(
    ("scheme", "labels", "chunks"),
    [
        ("plain", [0, 0, 1, 2, 1, 1], {(0, 1, 0), (2, 2, 1), (4, 4, 1), (5, 5, 1)}),
        ("IOB", [0, 1, 0, 3, 4, 1], {(0, 1, 0), (2, 2, 0), (3, 3, 1), (5, 5, 0)}),
        ("IOE", [0, 1, 0, 0, 2, 3], {(0, 1, 0), (2, 3, 0), (4, 4, 1), (5, 5, 1)}),
        ("IOBES", [0, 1, 2, 1, 3, 8], {(0, 2, 0), (3, 3, 0), (4, 4, 0)}),
    ],
)
def test_chunks_end_with_their_tags_and_with_the_sequence(scheme, labels, chunks):
    assert sequence_scoring.Chunking(scheme, 2).chunks(np.array(labels), np.array([0, 5, 6])) == chunks


def test_chunk():
    tags = types.integer_value_sequence(5)
    columns = {"input": (tags, [[0, 1, 4], [2, 2], [0, 3]]), "label": (tags, [[0, 1, 4], [2, 3], [0, 4]])}
    options = {"chunk_scheme": "IOB", "num_chunk_types": 2}
    expected = {"m.precision": 2 / 5, "m.recall": 2 / 3, "m.F1-score": 1 / 2}
    assert metrics(evaluator.chunk, options, **columns) == pytest.approx(expected)
    assert set(metrics(evaluator.chunk, options | {"excluded_chunk_types": [1]}, **columns).values()) == {1}


def test_ctc_error():
    paths, labels = [[0, 0, 3, 0, 1], [3, 1, 1], [2, 1, 0], [0, 2]], [[0, 0, 1], [1, 2], [2, 1], [1, 2]]
    scores = types.dense_vector_sequence(4), [np.eye(4)[path] for path in paths]
    found = metrics(evaluator.ctc_error, input=scores, label=(types.integer_value_sequence(3), labels))
    parts = {"m.deletion_error": 1 / 8, "m.insertion_error": 1 / 12, "m.substitution_error": 1 / 8}
    assert found == pytest.approx(parts | {"m.error": 1 / 3, "m.sequence_error": 3 / 4})


def test_the_edits_add_up_to_the_levenshtein_distance():
    @functools.cache
    def distance(a, b):
        if not (a and b):
            return len(a + b)
        return min(distance(a[1:], b) + 1, distance(a, b[1:]) + 1, distance(a[1:], b[1:]) + (a[0] != b[0]))

    words = [word for length in range(5) for word in itertools.product((0, 1), repeat=length)]
    for a, b in itertools.product(words, repeat=2):
        substitutions, deletions, insertions = sequence_scoring.edits(np.array(a), np.array(b))
        assert (substitutions + deletions + insertions, deletions - insertions) == (distance(a, b), len(a) - len(b))


STEPS = types.dense_vector_sequence(1), [[[1], [3], [2]], [[0.5]]]
TWO = {"input": (SCORES[0], SCORES[1][:2])}


@pytest.mark.parametrize(
    ("printer", "options", "columns", "expected"),
    [
        ("value", {}, TWO, "value:\n0.5 0.3 0.2\n0.1 0.2 0.7"),
        ("value", {}, {"input": STEPS}, "value:\n1\n3\n2\n0.5\nlayer=input sequence pos:\n0 3 4"),
        ("value", {}, {"input": (LABELS[0], [2, 1])}, "ids:\n2 1"),
        ("value", {}, {"input": (SETS[0], [[0], [1, 2]])}, "columns:\n0\n1 2"),
        ("maxid", {"num_results": 2}, TWO, "row max id vector:\n0 : 0.5, 1 : 0.3, \n2 : 0.7, 1 : 0.2, "),
        (
            "maxframe",
            {"num_results": 2},
            {"input": STEPS},
            "sequence max frames:\n1 : 3, 2 : 2, total 3 frames\n0 : 0.5, total 1 frames",
        ),
        ("classification_error", {}, TWO | {"label": (LABELS[0], [0, 0])}, "Classification Error:\n0\n1"),
    ],
)
def test_printers(printer, options, columns, expected, capsys):
    assert metrics(getattr(evaluator, f"{printer}_printer"), options, **columns) == {}
    assert capsys.readouterr().err == f"layer=input {expected}\n"


def test_the_gradient_printer_prints_in_training_alone(capsys):
    x, y = (paddle.layer.data(name, types.dense_vector(2)) for name in "xy")
    zeros = paddle.attr.Param(initial_std=0)
    out = paddle.layer.fc(x, 2, name="out", act=paddle.activation.Linear(), param_attr=zeros)
    cost = paddle.layer.square_error_cost(out, y)
    evaluator.gradient_printer(out)
    trainer = paddle.trainer.SGD(cost, paddle.parameters.create(cost), paddle.optimizer.Momentum())
    for run in trainer.test, trainer.train:
        run(lambda: iter([[([1, 1], [1, 2]), ([1, 1], [3, 4])]]))
    assert capsys.readouterr().err == "layer=out grad matrix:\n-2 -4\n-6 -8\n"


@pytest.mark.parametrize(("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")])
def test_seqtext_printer(encoding, end, tmp_path):
    result, words = tmp_path / "result.txt", tmp_path / "words.txt"
    words.write_bytes(end.join(["café", "au ", "lait"]).encode(encoding))

    def written(options, **columns):
        assert metrics(evaluator.seqtext_printer, {"result_file": str(result), **options}, **columns) == {}
        return result.read_text(encoding="utf-8")

    ids = types.integer_value_sequence(4), [[0, 1, 2], [2], [0]]
    assert written({"dict_file": str(words)}, input=ids) == "0\t café au lait\n1\t lait\n0\t café\n"
    numbers = types.integer_value(99), [7, 8, 9]
    assert written({"delimited": False}, input=ids, id_input=numbers) == "7\t012\n8\t2\n9\t0\n"
    assert written({}, input=(types.integer_value_sub_sequence(4), [[[1, 2], [3]]])) == "0\t 1 2\n\t 3\n\n"
    with pytest.raises(RangeError, match=r"words\.txt with the index 3, but needs one from 0 to 2"):
        written({"dict_file": str(words)}, input=(ids[0], [[3]]))


TAGS = types.integer_value_sequence(9), [[1, 8]] * 5
IOB = {"chunk_scheme": "IOB", "num_chunk_types": 2}


@pytest.mark.parametrize(
    ("name", "options", "columns", "error", "message"),
    [
        ("sum", {"input": [1, 2]}, {"weight": WEIGHTS}, ArgumentError, "got a list as input, but needs a layer"),
        ("sum", {}, {"input": SCORES, "weight": SCORES}, ShapeError, "the weight weight of size 3"),
        ("column_sum", {}, {"input": LABELS}, DTypeError, "evaluator m: .* needs dense values"),
        ("classification_error", {"top_k": 0}, {"input": SCORES, "label": LABELS}, ArgumentError, "top_k=0"),
        ("classification_error", {"top_k": 2}, {"input": SCORES, "label": SETS}, ArgumentError, "labels that are ids"),
        ("classification_error", {}, {"input": WEIGHTS, "label": LABELS}, RangeError, "got the label 2"),
        ("classification_error", {}, {"input": SCORES, "label": WEIGHTS}, ShapeError, "a label of size 1"),
        ("classification_error", {}, {"input": SCORES, "label": TAGS}, ShapeError, "of 2 and of 4 rows"),
        ("auc", {}, {"input": SCORES, "label": SCORES}, ShapeError, "needs ids or size 1"),
        ("precision_recall", {"positive_label": 3}, {"input": SCORES, "label": LABELS}, ArgumentError, "3 classes"),
        ("chunk", IOB | {"chunk_scheme": "BIO"}, {"input": TAGS, "label": TAGS}, ArgumentError, "plain, IOB, IOE"),
        ("chunk", IOB, {"input": TAGS, "label": TAGS}, RangeError, "got the label 8, but 2 IOB types end at 4"),
        ("chunk", IOB, {"input": LABELS, "label": LABELS}, ShapeError, "needs sequences"),
        ("chunk", IOB, {"input": SCORES, "label": LABELS}, DTypeError, "needs ids there"),
    ],
)
def test_mistakes(name, options, columns, error, message):
    with pytest.raises(error, match=message):
        metrics(getattr(evaluator, name), options, **columns)
