"""Dygraph's Layer, its containers and the built-in ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from demitasse.core.errors import ArgumentError, DemitasseWarning, DTypeError, ShapeError
from demitasse.paddle import fluid
from demitasse.paddle.fluid import dygraph, layers
from demitasse.paddle.unsupported import NotSupportedError


@pytest.fixture(autouse=True)
def imperative(new_programs):
    with dygraph.guard():
        yield


def randn(*shape):
    return dygraph.to_variable(np.random.default_rng(0).standard_normal(shape, "float32"))


class MyCNNBlock(dygraph.Layer):
    def __init__(self):
        super().__init__()
        self.first = self.again = dygraph.Linear(2, 2)
        self.gains = dygraph.ParameterList([self.create_parameter([2])])
        self.add_parameter("shift", self.create_parameter([2], is_bias=True))

    def forward(self, x):
        return self._helper.append_activation(self.again(self.first(x)) * self.gains[0] + self.shift, act="tanh")


def test_names_and_paths():
    block = MyCNNBlock()
    assert [(path, p.name) for path, p in block.named_parameters("net")] == [
        ("net.shift", "my_cnn_block_0.b_0"),
        ("net.first.weight", "linear_0.w_0"),
        ("net.first.bias", "linear_0.b_0"),
        ("net.gains.0", "my_cnn_block_0.w_0"),
    ]
    assert [path for path, _ in block.named_sublayers(include_self=True)] == ["", "first", "gains"]
    assert list(block.state_dict()) == ["shift", "first.weight", "first.bias", "again.weight", "again.bias", "gains.0"]
    del block.gains
    block.shift = None
    assert len(block.parameters()) == 2


def test_mistakes_in_a_layers_attributes():
    class Forgetful(dygraph.Layer):
        def __init__(self):
            self.part = dygraph.Linear(1, 1)

    with pytest.raises(ArgumentError, match=r"Forgetful.__init__ must first call super"):
        Forgetful()
    with pytest.raises(DTypeError, match="set_value"):
        dygraph.Linear(1, 1).weight = randn(1, 1)
    with pytest.raises(ArgumentError, match="there is a parameter named 'w' already"):
        [dygraph.Linear(1, 1, "w") for _ in range(2)]


def test_a_net_built_again_under_a_guard_gets_the_same_names():
    first = dygraph.Linear(1, 1)
    with fluid.unique_name.guard():
        assert dygraph.Linear(1, 1).weight.name == first.weight.name


def test_hooks_replace_inputs_and_outputs_until_they_are_removed():
    layer, x = dygraph.Sequential(), randn(2)
    before = layer.register_forward_pre_hook(lambda _, inputs: inputs[0] * 2)
    layer.register_forward_post_hook(lambda _, inputs, y: y + inputs[0])
    layer.register_forward_post_hook(lambda *_: None)
    assert_array_equal(layer(x).numpy(), 4 * x.numpy())
    before.remove()
    assert_array_equal(layer(x).numpy(), 2 * x.numpy())


def test_set_dict_changes_all_or_nothing():
    layer, ones = dygraph.Linear(2, 2), np.ones((2, 2), "float32")
    before = layer.weight.numpy()
    with pytest.raises(RuntimeError, match="no value for bias; its other keys are b"):
        layer.set_dict({"weight": ones, "b": ones[0]})
    with pytest.raises(ShapeError, match=r"for bias: got the shape \[2, 2\], but needs \[2\]"):
        layer.set_dict({"weight": ones, "bias": ones})
    with pytest.raises(ShapeError, match=r"for weight: got the shape \[2\].*; for bias: "):
        layer.set_dict({"weight": ones[0], "bias": ones})
    assert_array_equal(layer.weight.numpy(), before)
    with pytest.warns(DemitasseWarning, match="did not use spare"):
        layer.load_dict({"linear_0.w_0": ones, "linear_0.b_0": ones[0], "spare": ones}, use_structured_name=False)
    assert_array_equal(layer.weight.numpy(), ones)


def test_a_layer_list_behaves_as_a_list():
    a, b, c, d = (dygraph.Layer(name) for name in "abcd")
    held = dygraph.LayerList([a]).extend([b, c])
    held.insert(1, d)
    del held[0]
    held[-1] = a
    assert list(held.named_sublayers()) == [("0", d), ("1", b), ("2", a)]
    assert (list(held[1:]), held[-1]) == ([b, a], a)
    with pytest.raises(IndexError):
        held[3]


@pytest.mark.parametrize(
    ("make", "shown"),
    [
        (lambda: dygraph.FC("net", 10), r"Linear\(input_dim, output_dim"),
        (lambda: dygraph.Conv2D("net", num_channels=1, num_filters=2, filter_size=3), r"Conv2D\(num_channels, num_f"),
        (lambda: dygraph.Pool2D(name_scope="net", pool_size=2), r"Pool2D\(pool_size="),
        (lambda: dygraph.BatchNorm("net", 3), r"BatchNorm\(num_channels"),
    ],
)
def test_earlier_forms_are_shown_the_present_one(make, shown):
    with pytest.raises(NotSupportedError, match=shown):
        make()


def test_conv3d():
    layer, x = dygraph.Conv3D(2, 4, [1, 2, 2], groups=2, bias_attr=fluid.initializer.Constant(1)), randn(1, 2, 3, 2, 2)
    expected = np.einsum("gdhw,gfhw->gfd", x.numpy()[0], layer.weight.numpy().reshape(2, 2, 2, 2)) + 1
    assert_allclose(layer(x).numpy(), expected.reshape(1, 4, 3, 1, 1), atol=1e-6)


@pytest.mark.parametrize(
    ("options", "training", "uses_batch"),
    [
        ({}, True, True),
        ({}, False, False),
        ({"is_test": True}, True, False),
        ({"use_global_stats": True}, True, False),
        ({"trainable_statistics": True}, False, True),
    ],
)
def test_which_statistics_batch_norm_uses(options, training, uses_batch):
    layer, x = dygraph.BatchNorm(2, momentum=0.5, epsilon=0, data_layout="NHWC", **options), randn(3, 2, 2, 2).numpy()
    layer.train() if training else layer.eval()
    mean, deviation = (x.mean((0, 1, 2)), x.std((0, 1, 2))) if uses_batch else (0, 1)
    assert_allclose(layer(dygraph.to_variable(x)).numpy(), (x - mean) / deviation, atol=1e-5)
    assert_allclose(layer._mean.numpy(), mean / 2, atol=1e-6)


def test_gru_unit_honours_origin_mode():
    x, old = randn(2, 6), randn(2, 2)
    new, _, gates = dygraph.GRUUnit(6, origin_mode=True)(x, old)
    update, _, candidate = np.split(gates.numpy(), 3, 1)
    assert_allclose(new.numpy(), update * old.numpy() + (1 - update) * candidate, atol=1e-6)


def test_a_layer_also_builds_a_program():
    x = randn(2, 1, 3, 3).numpy()

    def net():
        attr = fluid.initializer.Constant(0.5)
        return dygraph.Sequential(dygraph.Conv2D(1, 2, 2, param_attr=attr, bias_attr=attr), dygraph.BatchNorm(2))

    expected = net()(dygraph.to_variable(x)).numpy()
    with pytest.MonkeyPatch.context() as patch, fluid.unique_name.guard():
        patch.setattr("demitasse.paddle.fluid.graph.defaults.mode.tracer", None)
        y, executor = net()(fluid.data("x", [None, 1, 3, 3])), fluid.Executor(fluid.CPUPlace())
        executor.run(fluid.default_startup_program())
        assert_allclose(executor.run(feed={"x": x}, fetch_list=[y])[0], expected, atol=1e-5)


def test_one_process_is_data_parallel(monkeypatch):
    layer, env = dygraph.Linear(2, 1), dygraph.parallel.Env()
    wrapped = dygraph.parallel.DataParallel(layer, dygraph.parallel.prepare_context())
    wrapped.scale_loss(layers.reduce_sum(wrapped(randn(3, 2)))).backward()
    wrapped.apply_collective_grads()
    wrapped.set_dict(layer.state_dict())
    assert (env.nranks, env.local_rank, env.dev_id, layer.bias.gradient()) == (1, 0, 0, 3)
    monkeypatch.setenv("PADDLE_TRAINERS_NUM", "2")
    with pytest.raises(NotSupportedError, match="2 processes"):
        dygraph.parallel.prepare_context()
