"""Dygraph's variables, and their gradients."""

import copy
import gc
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from demitasse.core.errors import ArgumentError, DemitasseWarning, DTypeError, ShapeError
from demitasse.core.tensor import Call
from demitasse.paddle import fluid
from demitasse.paddle.fluid import dygraph, layers

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def imperative(new_programs):
    with dygraph.guard():
        yield


def leaf(*values):
    x = dygraph.to_variable(np.array(values, "float32"))
    x.stop_gradient = False
    return x


def test_variables_and_parameters_are_instances_of_the_programs_classes():
    x, weight = leaf(1), dygraph.Linear(1, 1).weight
    assert isinstance(x, fluid.Variable)
    assert isinstance(weight, fluid.framework.Parameter)
    assert not isinstance(x, fluid.framework.Parameter)
    assert (x.persistable, weight.persistable) == (False, True)


def test_conversions():
    x = leaf(-1, 2.5)
    assert [bool(x[0]), bool(x[1]), int(x[1]), float(x[0]), len(x)] == [False, True, 2, -1.0, 2]
    assert [item.shape for item in x] == [[1], [1]]
    assert_array_equal(np.array(x), [-1, 2.5])
    assert "ab"[dygraph.to_variable(np.array([1]))] == "b"
    assert "2.5" in str(x)


def test_memory_is_shared_only_when_asked():
    array = np.zeros(2, "float32")
    copied, shared = dygraph.to_variable(array), dygraph.to_variable(array, zero_copy=True)
    array[0] = 1
    assert (copied.numpy()[0], shared.numpy()[0]) == (0, 1)


def test_bad_inputs_are_named():
    with pytest.raises(DTypeError, match="got a list, but needs a NumPy array"):
        dygraph.to_variable([1, 2])
    with pytest.raises(DTypeError, match=r"relu \(.*test_dygraph.py:\d+\): got an ndarray as its X.*to_variable"):
        layers.relu(np.ones(2))
    with pytest.raises(ShapeError, match=r"matmul \(.*test_dygraph.py:\d+\)"):
        dygraph.Linear(3, 2)(layers.ones([1, 4], "float32"))
    with pytest.raises(DTypeError, match="got float64, but needs float32"):
        leaf(1).set_value(np.ones(1))


def test_stop_gradient_reaches_back_to_earlier_uses():
    x = leaf(1, 2)
    y = layers.exp(x)
    z = y * y + x
    y.stop_gradient = True
    z.backward()
    assert_array_equal(x.gradient(), [1, 1])


@pytest.mark.parametrize("alias", [layers.assign, lambda x: x * 1, lambda x: layers.dropout(x, 0)])
def test_an_output_that_equals_its_input_has_its_own_gradient(alias):
    x = leaf(1)
    same = alias(x)
    with dygraph.no_grad():
        constant = alias(x)
    (2 * x + 3 * same + 7 * constant + 11 * x.detach()).backward()
    assert (x.gradient(), same.gradient(), constant.gradient()) == (5, 3, None)


def test_integers_never_ask_for_a_gradient():
    x = leaf(0.2, 1.7)
    label = layers.reshape(x.astype("int64"), [2, 1])
    label.stop_gradient = False
    layers.softmax_with_cross_entropy(layers.stack([x, 2 * x], 1), label).backward()
    assert label.gradient() is None
    assert x.gradient().shape == (2,)


def test_a_history_is_used_once_unless_it_is_retained():
    x = leaf(1, 2)
    y = x * x
    y.backward(retain_graph=True)
    (3 * y).backward(dygraph.BackwardStrategy())
    assert_array_equal(x.gradient(), [6, 12])
    with pytest.raises(ArgumentError, match="retain_graph=True"):
        (y + x).backward()
    assert_array_equal(x.gradient(), [6, 12])


def test_backward_after_eval_says_why_it_does_nothing():
    student, teacher = dygraph.Linear(1, 1), dygraph.Linear(1, 1)
    teacher.eval()
    with pytest.warns(DemitasseWarning, match=r"call train\(\) first"):
        student(leaf(1)).backward()


def test_a_gradient_can_be_rewritten():
    x = leaf(1, 2)
    (x * x).backward()
    x._grad_ivar().set_value(np.array([7, 8], "float32"))
    assert_array_equal(x.gradient(), [7, 8])


def test_a_sparse_gradient_is_rows_and_indices():
    table = dygraph.Embedding([5, 2], is_sparse=True)
    table(dygraph.to_variable(np.array([3, 1, 3]))).backward()
    rows, indices = table.weight.gradient()
    assert (rows.tolist(), indices.tolist()) == ([[1, 1]] * 3, [3, 1, 3])
    table.clear_gradients()
    assert table.weight.gradient() is None


def test_grad_with_all_its_arguments():
    x, unused = leaf(1, 2), leaf(3)
    inner = x * x
    outputs = [inner * x, 5 * x]
    found = dygraph.grad(outputs, [x, unused], [leaf(1, 10), None], True, allow_unused=True, no_grad_vars={inner})
    assert_array_equal(found[0].numpy(), [1 + 5, 40 + 5])
    assert (found[0].stop_gradient, found[1], x.gradient()) == (True, None, None)
    with pytest.raises(ArgumentError, match=r"no gradient reaches input 1.*allow_unused"):
        dygraph.grad(outputs, [x, unused])
    with pytest.raises(ShapeError, match=r"grad_outputs of the shape \[1\]"):
        dygraph.grad(outputs[0], x, unused)


def test_grad_frees_only_what_it_went_through():
    x = leaf(1, 2)
    middle = x * x
    assert_array_equal(dygraph.grad(3 * middle, middle)[0].numpy(), [3, 3])
    middle.backward()
    assert_array_equal(x.gradient(), [2, 4])


def test_a_gradient_penalty_trains_the_weights():
    layer, x = dygraph.Linear(2, 1), layers.reshape(leaf(1, 2), [1, 2])
    (slope,) = dygraph.grad(layer(x), x, create_graph=True)
    (slope * slope).backward()
    assert_allclose(layer.weight.gradient(), 2 * layer.weight.numpy(), rtol=1e-6)


def test_a_copy_has_its_own_values_and_gradients():
    layer, x = dygraph.Linear(1, 1), leaf(2)
    other, y = copy.deepcopy((layer, x))
    other.weight.set_value(np.array([[7]], "float32"))
    other(y).backward()
    assert (y.gradient(), other.weight.gradient(), x.gradient(), layer.weight.gradient()) == (7, 2, None, None)
    assert layer.weight.numpy() != 7


def test_a_seed_repeats_a_run_but_not_a_draw():
    def draws():
        with dygraph.guard():
            fluid.default_main_program().random_seed = 5
            return [dygraph.Linear(4, 4).weight.numpy().tolist() for _ in range(2)]

    assert draws() == draws()
    assert draws()[0] != draws()[1]


def test_steps_leave_nothing_behind():
    net = dygraph.Sequential(dygraph.Linear(2, 2), dygraph.BatchNorm(2))
    optimizer, total = fluid.optimizer.Adam(parameter_list=net.parameters()), 0

    def count_after(steps):
        nonlocal total
        for _ in range(steps):
            loss = layers.mean(net(layers.uniform_random([3, 2])))
            loss.backward()
            optimizer.minimize(loss)
            total = loss.detach() + total
            kept.append(loss)
        kinds = list(map(type, gc.get_objects()))
        return kinds.count(Call), kinds.count(type(loss))

    kept = []
    gc.collect()
    gc.disable()  # so that a cycle would show
    try:
        before, after = count_after(3), count_after(10)
    finally:
        gc.enable()
    assert np.subtract(after, before).tolist() == [10, 10]  # the losses that were kept, each with an emptied call


def run(*arguments):
    result = subprocess.run([sys.executable, "-m", "demitasse", "run", *arguments], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_the_example_learns():
    assert float(run(ROOT / "examples/fluid/dygraph_mnist.py", "--epochs", "1").split()[-1]) > 0.65


def test_an_input_may_be_declared_but_has_no_value():
    x = fluid.data("x", [None, 3], "int64")
    assert (x.name, x.shape, layers.data("y", [2]).shape) == ("x", [-1, 3], [-1, 2])
    with pytest.raises(ArgumentError, match=r"x has no value.*to_variable"):
        layers.cast(x, "float32")


def test_saving_an_inference_model_blames_the_mode(tmp_path):
    y = dygraph.Linear(2, 2)(dygraph.to_variable(np.ones((1, 2), "float32")))
    with pytest.raises(ArgumentError, match=r"in dygraph mode .*Deploying"):
        fluid.io.save_inference_model(tmp_path, ["x"], [y], fluid.Executor())
