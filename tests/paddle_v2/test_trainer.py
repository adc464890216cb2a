"""Feeding, the trainer's errors, and inference."""

import numpy as np
import pytest
from paddle_v2.nets import act, close, created, dense, draw, integer, layer, paddle, run, types

from demitasse import DemitasseError, NonFiniteError


def classifier():
    out = layer.fc(layer.batch_norm(dense("x", 3), name="norm"), 2, act.Softmax())
    cost = layer.classification_cost(out, integer("label", 2))
    parameters = created(cost)
    return paddle.trainer.SGD(cost, parameters, paddle.optimizer.Momentum(0.9)), parameters


GOOD = [1, 2, 3], 0


@pytest.mark.parametrize(
    ("reader", "message"),
    [
        (lambda: [[GOOD, ([1, 2], 0)]], "data layer 'x', column 0 of sample 1: got 2 numbers, but needs 3"),
        (lambda: [[GOOD, (1.5, 0)]], "sample 1: got the bare number 1.5"),
        (lambda: [[GOOD, ([1, None, 3], 0)]], "sample 1: got nan or None"),
        (lambda: [[GOOD, (["a", 2, 3], 0)]], "sample 1: got what is not a regular array"),
        (lambda: [[GOOD, ([1, 2, 3], 2)]], "'label', column 1 of sample 1: got the id 2, but needs one from 0 to 1"),
        (lambda: [[GOOD, ([1, 2, 3], -1)]], "got the id -1"),
        (lambda: [[GOOD, ([1, 2, 3], 0.5)]], "got 0.5, but needs an integer"),
        (lambda: [[GOOD, ([1, 2, 3], [0, 1])]], "got a list of length 2, but needs one integer"),
        (lambda: [[GOOD, ([1, 2, 3],)]], "column 1 of sample 1: got a tuple of length 1"),
        (lambda: [GOOD, GOOD], "looks like one sample, not a list of them: use paddle.batch"),
        (lambda: [[]], "at least one sample"),
        (lambda: [], "the reader gave no batch"),
        (lambda: None, "which returned None"),
        (iter([[GOOD]]), "where a reader is needed"),
    ],
)
def test_bad_data_is_named_and_changes_nothing(reader, message):
    trainer, parameters = classifier()
    before = {name: parameters[name].tolist() for name in parameters}
    for call in trainer.train, trainer.test:
        with pytest.raises(DemitasseError, match=message):
            call(reader)
    assert {name: parameters[name].tolist() for name in parameters} == before


@pytest.mark.parametrize("level", [0, 1])
def test_a_cost_that_is_not_finite_changes_nothing(level):
    cost = layer.square_error_cost(layer.batch_norm(dense("x", 1, level)), dense("y", 1, level))
    parameters = created(cost)
    trainer = paddle.trainer.SGD(cost, parameters, paddle.optimizer.Momentum())
    before = {name: parameters[name].tolist() for name in parameters}
    with pytest.raises(NonFiniteError, match=r"pass 0, batch 0: .*the loss holds inf"):
        trainer.train(lambda: [np.reshape([1, 1e30, 2, 0], (2, 2, *[1] * (level + 1)))])
    assert {name: parameters[name].tolist() for name in parameters} == before


def test_a_reader_that_cannot_start_again_is_an_error():
    batches = iter([[GOOD, GOOD]])
    with pytest.raises(DemitasseError, match="no batch for pass 1"):
        classifier()[0].train(lambda: batches, 2)


def test_feeding_must_cover_every_data_layer():
    with pytest.raises(DemitasseError, match=r"no column to the data layer 'label'; it has \['x', 'lable'\]"):
        classifier()[0].train(lambda: [[GOOD]], feeding=["x", "lable"])


@pytest.mark.parametrize(
    ("kind", "item", "message"),
    [
        (types.integer_value_sequence, 1, "got 1, but needs a list of steps"),
        (types.integer_value_sequence, iter([1]), "got <list_iterator .* needs a list of steps"),
        (types.sparse_float_vector, {0: 1}, "needs a list of pairs"),
        (types.sparse_binary_vector, [0, 3], "got the id 3"),
        (types.sparse_float_vector, [0, 1], r"needs pairs \(index, value\)"),
        (types.dense_vector_sequence, [[1, 2, 3], [1, 2]], "sample 0: got what is not a regular array"),
    ],
)
def test_bad_sequences_and_sparse_vectors(kind, item, message):
    with pytest.raises(DemitasseError, match=message):
        run(layer.data("x", kind(3)), [item])


def test_samples_may_hold_one_picture_in_different_shapes():
    x = draw(2, 6)
    close(run(layer.addto(dense("x", 6)), [x[0].reshape(2, 3), x[1].tolist()]), x)


@pytest.mark.parametrize(
    ("kind", "given", "plain"),
    [
        (types.sparse_binary_vector, [{0, 2}, {1: "a"}.keys()], [[0, 2], [1]]),
        (types.sparse_float_vector, [{3: 0.5}.items()], [[(3, 0.5)]]),
        (types.dense_vector, [[[1, 2], [3, 4]], np.arange(4)], [[1, 2, 3, 4], [0, 1, 2, 3]]),
        (types.integer_value, [True, np.array([2]), [3]], [1, 2, 3]),
        (types.integer_value_sequence, [range(2), np.array([[3], [2]])], [[0, 1], [3, 2]]),
    ],
)
def test_other_forms_of_a_sample(kind, given, plain):
    source = layer.data("x", kind(4))
    out = layer.embedding(source, 2) if source.holds == "ids" else layer.fc(source, 2)
    close(run(out, given), run(out, plain))


def test_samples_may_be_dicts():
    out = layer.addto(dense("x", 1))
    assert paddle.infer(out, created(out), [{"a": [2]}], {"x": "a"}).tolist() == [[2]]
    with pytest.raises(DemitasseError, match=r"column 'b' of sample 0: .* needs a dict that has this key"):
        paddle.infer(out, created(out), [{"a": [2]}], {"x": "b"})


def test_a_reader_is_called_once_more_than_there_are_passes():
    calls = []
    classifier()[0].train(lambda: calls.append(1) or [[GOOD, GOOD]], 2)
    assert len(calls) == 3


def test_sequences_must_match_step_for_step():
    out = layer.addto([dense("a", 1, 1), dense("b", 1, 1)], name="sum")
    short, long = draw(1, 1), draw(2, 1)
    with pytest.raises(DemitasseError, match="layer sum: got 1 rows from a and 2 from b"):
        run(out, [short], [long])
    with pytest.raises(DemitasseError, match=r"lengths \[1 2\] from a, but of \[2 1\] from b"):
        run(out, [short, long], [long, short])


def test_pictures_with_channels_last_are_refused():
    with pytest.raises(DemitasseError, match=r"pictures of shape \(4, 4, 3\), but needs .* \(3, 4, 4\)"):
        run(layer.img_conv(dense("x", 48), 1, 2, num_channels=3), draw(1, 4, 4, 3))


def test_inference():
    source, x = dense("x", 2), draw(3, 2)
    outputs = [layer.slope_intercept(source, slope=2), layer.fc(source, 5)]
    parameters, samples = created(outputs), [(row,) for row in x]
    doubled, hidden = paddle.inference.Inference(parameters, outputs).infer(samples, flatten_result=False)
    close(doubled, 2 * x)
    assert (hidden.shape, hidden.dtype) == ((3, 5), np.float32)
    close(paddle.infer([outputs[0], source], parameters, samples), np.concatenate([2 * x, x]))
    assert paddle.infer(outputs[0], parameters, []) == []
    for arguments, message in [
        ((outputs, parameters, samples), "flatten_result=False"),
        ((source, parameters, samples, None, "id"), r"layer x has no field 'id', only \['value'\]"),
        ((source, parameters, x), r"write \(x,\)"),
        ((source, parameters, lambda: samples), r"pass list\(reader\(\)\)"),
        ((source, {}, samples), "needs what paddle.parameters.create returns"),
    ]:
        with pytest.raises(DemitasseError, match=message):
            paddle.infer(*arguments)


def test_infer_follows_the_parameters_and_an_inference_keeps_them():
    out = layer.fc(dense("x", 1), 1, act.Linear(), "f", bias_attr=False)
    parameters, models = created(out), []
    for value in 2.0, 3.0:
        parameters["_f.w0"] = np.array([[value]])
        assert run(out, [[1]], parameters=parameters).tolist() == [[value]]
        models.append(paddle.inference.Inference(parameters, out))
    assert [model.infer([([1],)]).item() for model in models] == [2, 3]
