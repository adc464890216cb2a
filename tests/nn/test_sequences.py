"""Ragged batches through layers, pipelines and the Trainer."""

import numpy as np
import pytest
from agreement import assert_close

import demitasse as dm
from demitasse import Ragged, data, nn, ops, optim

RECURRENT = pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])


def steps(*lengths, features=3):
    generator = np.random.default_rng(0)
    return Ragged.of([generator.standard_normal((n, features), "float32") for n in lengths])


def sentences(count, seed=0):
    """The label says whether the word 0 comes up."""
    generator = np.random.default_rng(seed)
    words = [generator.integers(0, 8, n) for n in generator.integers(1, 9, count)]
    return words, np.array([int(0 in ids) for ids in words])


def classifier(kind=nn.LSTM, sparse=False):
    dm.seed(0)
    return nn.Sequential(nn.Embedding(8, 6, sparse=sparse), kind(8), nn.SequencePool("max"), nn.Linear(2))


def listed(state):
    return state if isinstance(state, tuple) else (state,)


@RECURRENT
def test_each_sequence_gets_what_it_would_alone_as_a_dense_batch(kind):
    layer, x = kind(4, bidirectional=True), steps(3, 0, 5, 1)
    for alone, found in zip(x.unpack(), layer(x).unpack(), strict=True):
        assert_close(found, layer(alone[None])[0])


@RECURRENT
def test_the_second_direction_reads_backwards(kind):
    layer, x = kind(4, bidirectional=True).build((None, None, 3)), steps(5).rows[None]
    for one, other in zip(layer.parameters()[:3], layer.parameters()[3:], strict=True):
        other.assign(one)
    assert_close(layer(x)[:, :, 4:], layer(x[:, ::-1])[:, ::-1, :4])


@RECURRENT
def test_a_state_carries_sequences_on(kind):
    layer, x = kind(4, return_state=True), steps(5, 3, 2)
    whole, last = layer(x)
    _, middle = layer(Ragged.of([rows[:2] for rows in x.unpack()]))
    rest, end = layer(Ragged.of([rows[2:] for rows in x.unpack()]), middle)
    assert_close(rest.rows, np.concatenate([rows[2:] for rows in whole.unpack()]))
    assert_close(listed(end), listed(last))


@RECURRENT
def test_shapes_are_known_without_a_batch_size(kind):
    layer = kind(4, bidirectional=True, return_state=True)
    y, state = dm.infer(lambda x: layer(x, layer(x)[1]), (None, 7, 3))
    assert y.shape == (dm.UNKNOWN, 7, 8)
    assert (state[0] if kind is nn.LSTM else state).shape == (dm.UNKNOWN, 8)


@RECURRENT
def test_a_compiled_layer_can_be_differentiated(kind):
    layer, x = kind(4, bidirectional=True).build((None, 3, 3)), steps(6).rows.reshape(2, 3, 3)
    eager, compiled = (
        dm.grad(lambda x, f=f: f(x).sum(), [0, *layer.parameters()])(x) for f in (layer, dm.compile(layer))
    )
    for found, expected in zip(compiled, eager, strict=True):
        assert_close(found, expected)


def test_a_resumed_run_gives_the_same_bits(tmp_path):
    words, labels = sentences(24)
    batches = data.arrays(Ragged.of(words), labels).shuffle(0).batch(8)
    unbroken, resumed = (dm.Trainer(classifier(), nn.cross_entropy, optim.Adam(0.05)) for _ in range(2))
    unbroken.fit(batches, 1)
    unbroken.save_checkpoint(tmp_path / "run")
    resumed.load_checkpoint(tmp_path / "run")
    assert resumed.fit(batches, 2) == unbroken.fit(batches, 2)


def test_an_lstm_computes_what_pytorchs_does():
    torch = pytest.importorskip("torch")
    layer, x = nn.LSTM(4, bidirectional=True, return_state=True), steps(3, 5, 1)
    y, (hidden, cell) = layer(x)
    peer = torch.nn.LSTM(3, 4, bidirectional=True)
    ours, no_bias = [w.numpy() for w in layer.parameters()], np.zeros(16)
    values = [*ours[:3], no_bias, *ours[3:], no_bias]
    for parameter, array in zip(peer.parameters(), values, strict=True):
        parameter.data.copy_(torch.from_numpy(array))
    with torch.no_grad():
        packed, states = peer(torch.nn.utils.rnn.pack_sequence(list(map(torch.tensor, x.unpack())), False))
    assert_close(y.rows, torch.cat(torch.nn.utils.rnn.unpack_sequence(packed)).numpy())
    assert_close([hidden, cell], [torch.cat(list(state), 1).numpy() for state in states])


def test_row_wise_layers_keep_the_sequences():
    layers = nn.Linear(3), nn.LayerNorm(), nn.Residual(nn.Tanh()), nn.BatchNorm(), nn.ReLU(), nn.Dropout(0)
    model, x = nn.Sequential(*layers), steps(2, 0, 3)
    with dm.observe("2") as seen:
        y = model(x)
    assert (y.lengths.tolist(), seen["2"].shape) == ([2, 0, 3], (5, 3))
    assert_close(y.rows, model(x.rows))


def test_pooling_takes_away_the_innermost_level():
    pool, x = nn.SequencePool("sum"), Ragged(np.float32([[1], [2], [4]]), [[0, 2, 3], [0, 2, 2, 3]])
    assert [rows.tolist() for rows in pool(x).unpack()] == [[[3], [0]], [[4]]]
    assert pool(pool(x)).tolist() == [[3], [4]]


def test_a_pipeline_batches_sequences():
    words, labels = sentences(7)
    source = data.arrays(Ragged.of(words), labels).shuffle(1)
    items, batches = list(source), list(source.batch(3))
    assert sorted(ids.tolist() for ids, _ in items) == sorted(ids.tolist() for ids in words)
    assert [len(x) for x, _ in batches] == [3, 3, 1]
    found = [(ids.tolist(), label) for x, y in batches for ids, label in zip(x.unpack(), y, strict=True)]
    assert found == [(ids.tolist(), label) for ids, label in items]


def test_a_map_can_make_the_sequences():
    ((counts, x),) = data.arrays([2, 0, 2]).map(lambda n: (n, list(range(n)))).batch(3, ragged=[1])
    assert (counts.tolist(), x.lengths.tolist(), x.rows.tolist(), x.rows.dtype) == (
        [2, 0, 2],
        [2, 0, 2],
        [0, 1] * 2,
        int,
    )


@RECURRENT
def test_a_classifier_learns(kind):
    (words, labels), (unseen, answers) = sentences(160), sentences(50, seed=1)
    trainer = dm.Trainer(classifier(kind), nn.cross_entropy, optim.Adam(0.05))
    trainer.fit(data.arrays(Ragged.of(words), labels).shuffle().batch(16), 3)
    assert trainer.evaluate(data.arrays(Ragged.of(unseen), answers).batch(16))["accuracy"] > 0.95
    assert trainer.predict(Ragged.of([[3, 0], [3, 4]])).argmax(1).tolist() == [1, 0]


def test_each_step_of_a_ragged_target_is_a_sample():
    words = Ragged.of(sentences(9)[0])
    tags = words.with_rows(words.rows % 2)
    trainer = dm.Trainer(nn.Sequential(nn.Embedding(8, 4), nn.GRU(4), nn.Linear(2)), nn.cross_entropy, optim.SGD(0.1))
    trainer.fit(data.arrays(words, tags).batch(4))
    scores = trainer.predict(words)
    expected = {
        "loss": nn.cross_entropy(scores, tags).item(),
        "accuracy": (scores.rows.argmax(1) == tags.rows).mean().item(),
    }
    assert trainer.evaluate(data.arrays(words, tags).batch(4)) == pytest.approx(expected)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("make", [optim.SGD, optim.Adam])
def test_a_ragged_step_is_the_dense_one(make, sparse):
    batches, results = np.random.default_rng(0).integers(0, 8, (3, 4, 5)), []
    for convert in np.asarray, Ragged.of:
        trainer = dm.Trainer(classifier(sparse=sparse), nn.cross_entropy, make(0.1))
        losses = [trainer.step(convert(ids), [0, 1, 1, 0]) for ids in batches]
        results.append(np.concatenate([losses, *(w.numpy().ravel() for w in trainer.model.parameters())]))
    assert_close(*results, tolerance=1e-4)


@pytest.mark.parametrize("fault", ["label", "update"])
def test_a_failed_ragged_step_changes_nothing(fault):
    model, x = nn.Sequential(nn.BatchNorm(), nn.LSTM(2), nn.SequencePool("last")), steps(2, 3)
    model(x)
    spoil = (lambda gradients: [g * np.inf for g in gradients]) if fault == "update" else None
    step = dm.train.Step(lambda x, y: nn.cross_entropy(model(x), y), optim.SGD(0.1), reduce=spoil)
    before = {name: w.numpy() for name, w in model.named_variables().items()}
    with pytest.raises(dm.RangeError if fault == "label" else dm.NonFiniteError):
        step(x, np.array([0, 2 if fault == "label" else 1]))
    np.testing.assert_equal({name: w.numpy() for name, w in model.named_variables().items()}, before)


X, IDS = steps(2, 1), Ragged.of([[0, 1], [2]])
MISTAKES = [
    (lambda: nn.LSTM(3, 4), dm.ArgumentError, "no input size"),
    (lambda: nn.GRU(3, bidirectional="yes"), dm.ArgumentError, "True or False"),
    (lambda: nn.SequencePool("avg"), dm.ArgumentError, "needs one of max"),
    (lambda: nn.LSTM(3)(X.rows), dm.ShapeError, r"layer LSTM: .* \(batch, steps, features\), or a Ragged"),
    (lambda: nn.LSTM(3)(IDS), dm.ShapeError, r"rows are \(steps, features\)"),
    (lambda: nn.GRU(3).build((1, 1, 2))(X), dm.ShapeError, "layer GRU: got steps of 3 features, but needs 2"),
    (lambda: nn.LSTM(3)(X, ops.zeros((2, 3))), dm.ShapeError, r"needs a tuple \(hidden, cell\), each of \(2, 3\)"),
    (lambda: nn.Linear(3)(IDS), dm.ShapeError, r"layer Linear: .* needs \(steps, features\)"),
    (lambda: nn.Flatten()(X), dm.DTypeError, "got a Ragged, but needs a tensor"),
    (lambda: nn.cross_entropy(X, [0, 1]), dm.DTypeError, "pool the sequences"),
    (lambda: nn.mse_loss(X, steps(1, 2)), dm.ShapeError, r"lengths \[2 1\] and \[1 2\]"),
    (lambda: data.arrays([[1], [2, 3]]), dm.ShapeError, "or a Ragged"),
    (lambda: data.arrays(Ragged([1], [[0, 1], [0, 1]])), dm.ShapeError, "one level"),
    (lambda: data.arrays(IDS).batch(2, ragged=True), dm.ArgumentError, "a list of places"),
    (lambda: list(data.arrays(IDS).batch(2, ragged=[1])), dm.ArgumentError, "sample 0 has 1 parts"),
    (lambda: list(data.arrays(IDS, [0, 1]).batch(2, ragged=[1])), dm.ShapeError, r"part 1 of sample 0 .* \(\)"),
    (lambda: list(data.arrays(IDS).batch(2, ragged=[])), dm.ShapeError, "for sequences, use `ragged`"),
]


@pytest.mark.parametrize(("mistake", "error", "message"), MISTAKES, ids=[row[2] for row in MISTAKES])
def test_a_mistake_is_explained(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()
