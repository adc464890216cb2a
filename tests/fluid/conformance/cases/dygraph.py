"""Imperative mode."""

import numpy as np
import paddle
import paddle.fluid as fluid
import paddle.fluid.layers as L
from kit import about, backprop, dygraph_case, ints, layer_state, place, plain_case, randn, rejects, seed_layer, tensor


def apply(layer, *shape):
    x = tensor(randn(*shape))
    return backprop(seed_layer(layer)(x), layer, x=x)


def mlp():
    class MLP(fluid.dygraph.Layer):
        def __init__(self):
            super().__init__()
            self.hidden = fluid.dygraph.Linear(3, 4, act="tanh")
            self.output = fluid.dygraph.Linear(4, 2)
            self.gain = self.create_parameter([2], dtype="float32")

        def forward(self, x):
            return self.output(self.hidden(x)) * self.gain

    return seed_layer(MLP())


def fit(model, optimizer, count=5):
    x, y, losses = tensor(randn(6, 3), False), tensor(randn(6, 2), False), []
    for _ in range(count):
        loss = L.mean(L.square_error_cost(model(x), y))
        loss.backward()
        optimizer.minimize(loss)
        model.clear_gradients()
        losses.append(loss.numpy())
    return dict(layer_state(model), loss=np.stack(losses))


@plain_case
def guard_switches_mode():
    modes = [fluid.in_dygraph_mode()]
    with fluid.dygraph.guard(place()):
        modes.append(fluid.in_dygraph_mode())
    modes.append(fluid.in_dygraph_mode())
    fluid.enable_dygraph(place())
    try:
        modes.append(fluid.in_dygraph_mode())
    finally:
        fluid.disable_dygraph()
    return {"modes": [*modes, fluid.in_dygraph_mode()]}


@dygraph_case
def to_variable():
    to_variable = fluid.dygraph.to_variable
    x = to_variable(randn(2, 3))
    return {
        "float32": x.numpy(),
        "float64": to_variable(np.array([0.5, 2])).numpy(),
        "int64": to_variable(ints(9, 3)).numpy(),
        "shape": x.shape,
        "stop_gradient": x.stop_gradient,
        "idempotent": to_variable(x) is x,
        "dtype": x.dtype == fluid.core.VarDesc.VarType.FP32,
    }


@dygraph_case
def operators():
    x, y = tensor(randn(2, 3)), tensor(randn(3))
    return dict(
        backprop(-(x * y - 1) / (2 + y**2) + 0.5 * (1 - x), x=x, y=y),
        greater=(x > y).numpy(),
        cast=(x * 3).astype("int32").numpy(),
    )


@dygraph_case
def indexing_and_conversion():
    x = tensor(randn(3, 4))
    return dict(backprop(x[1:, :2] * x[0, 2:], x=x), element=x[2][1].numpy(), float=float(x[0, 0]), length=len(x))


@dygraph_case
def functional_layers():
    x, y = tensor(randn(2, 6)), tensor(randn(2, 3, 4))
    left, right = L.split(x, 2, dim=1)
    context = L.reduce_sum(L.elementwise_mul(y, L.softmax(left), axis=0), 1)
    product = L.matmul(L.unsqueeze(right, [1]), L.transpose(L.reshape(y, [2, 4, 3]), [0, 2, 1]))
    return backprop(L.concat([context, L.squeeze(product, [1])], 1), x=x, y=y)


@dygraph_case
def losses_and_accuracy():
    logits, label = tensor(randn(8, 3)), tensor(ints(3, 8, 1))
    loss = L.softmax_with_cross_entropy(logits, label) + L.cross_entropy(L.softmax(logits * 2), label)
    return dict(backprop(loss, logits=logits), accuracy=L.accuracy(L.softmax(logits), label, k=2).numpy())


@dygraph_case
def linear_acts_on_the_last_dim():
    return apply(fluid.dygraph.Linear(4, 3, act="relu"), 2, 3, 4)


@dygraph_case
def conv2d():
    return apply(fluid.dygraph.Conv2D(2, 4, 3, stride=2, padding=1, groups=2, act="tanh"), 2, 2, 5, 5)


@dygraph_case
def conv2d_transpose():
    return apply(fluid.dygraph.Conv2DTranspose(2, 3, 3, stride=2, padding=1), 1, 2, 3, 3)


@dygraph_case
def pool2d():
    return apply(
        fluid.dygraph.Sequential(
            fluid.dygraph.Pool2D(2, "max", 2), fluid.dygraph.Pool2D(pool_type="avg", global_pooling=True)
        ),
        2,
        2,
        4,
        4,
    )


@dygraph_case
def batch_norm_train_then_eval():
    norm = fluid.dygraph.BatchNorm(2, act="relu", momentum=0.8)
    result = apply(norm, 3, 2, 2, 2)
    norm.eval()
    result["eval"] = norm(tensor(randn(2, 2, 2, 2))).numpy()
    norm.train()
    result["train again"] = norm(tensor(randn(2, 2, 2, 2))).numpy()
    return dict(result, **layer_state(norm))


@dygraph_case
def layer_norm():
    return apply(fluid.dygraph.LayerNorm([3, 2]), 2, 3, 2)


@dygraph_case
def embedding():
    table = seed_layer(fluid.dygraph.Embedding([5, 3], padding_idx=0))
    return backprop(table(tensor(np.array([[1, 0, 4], [1, 2, 0]], "int64"))), table)


@dygraph_case
def gru_unit_over_time():
    cell, x, initial = seed_layer(fluid.dygraph.GRUUnit(9)), tensor(randn(3, 2, 9)), tensor(randn(2, 3))
    hidden = initial
    for t in range(3):
        hidden, _, _ = cell(x[t], hidden)
    return backprop(hidden, cell, x=x, initial=initial)


@dygraph_case
def dropout_follows_eval():
    class Noisy(fluid.dygraph.Layer):
        def forward(self, x):
            return L.dropout(x, 0.25)

    result = {}
    for name, layer in (("function", Noisy()), ("layer", fluid.dygraph.Dropout(0.25))):
        layer.train()
        result[name + " train"] = about(layer(tensor(np.ones((400, 500), "float32"))).numpy().mean(), 0.75, 0.006)
        layer.eval()
        result[name + " eval"] = layer(tensor(randn(2, 3))).numpy()
    return result


@dygraph_case
def layer_registration_and_names():
    model = mlp()
    extra = model.add_sublayer("extra", fluid.dygraph.Conv2D(1, 2, 3, bias_attr=False))
    model.norm = fluid.dygraph.BatchNorm(2)
    return {
        "state": [(key, p.name, p.shape) for key, p in model.state_dict().items()],
        "parameters": [p.name for p in model.parameters()],
        "own": len(model.parameters(include_sublayers=False)),
        "sublayers": [layer.full_name() for layer in model.sublayers()],
        "name": model.full_name(),
        "attribute": model.extra is extra,
    }


@dygraph_case
def containers():
    layers = fluid.dygraph.LayerList([fluid.dygraph.Linear(3, 3)])
    layers.append(
        fluid.dygraph.Sequential(("a", fluid.dygraph.Linear(3, 2, act="tanh")), ("b", fluid.dygraph.Linear(2, 2)))
    )
    out = tensor(randn(2, 3))
    for layer in seed_layer(layers):
        out = layer(out)
    return dict(backprop(out, layers), length=len(layers))


@dygraph_case
def parameter_attributes():
    attr = fluid.ParamAttr(
        name="w", initializer=fluid.initializer.NumpyArrayInitializer(randn(3, 2)), learning_rate=0.5
    )
    layer = fluid.dygraph.Linear(
        3, 2, param_attr=attr, bias_attr=fluid.ParamAttr(initializer=fluid.initializer.Constant(0.3), trainable=False)
    )
    return dict(fit(layer, fluid.optimizer.SGD(0.2, parameter_list=layer.parameters())), name=layer.weight.name)


@dygraph_case
def set_dict_and_set_value():
    source, target = mlp(), mlp()
    target.set_dict(source.state_dict())
    source.gain.set_value(randn(2))
    return dict(
        layer_state(target), source_gain=source.gain.numpy(), wrong_shape=rejects(source.gain.set_value, randn(3))
    )


@dygraph_case
def backward_of_a_non_scalar_and_intermediates():
    x, unused = tensor(randn(2, 3)), tensor(randn(2))
    middle = L.tanh(x)
    (middle * middle + x).backward()
    return {"x": x.gradient(), "middle": middle.gradient(), "unused": unused.gradient()}


@dygraph_case
def second_backward_replaces_gradients():
    """In 1.8.5 each backward() overwrites; only later releases add to the previous gradient."""
    layer, result = seed_layer(fluid.dygraph.Linear(3, 2)), {}
    for name in ("first", "second"):
        L.reduce_sum(layer(tensor(randn(4, 3)))).backward()
        result[name] = layer.weight.gradient()
    layer.clear_gradients()
    return dict(result, cleared=layer.weight.gradient())


@dygraph_case
def detach_and_stop_gradient():
    x = tensor(randn(2, 3))
    frozen = L.exp(x)
    frozen.stop_gradient = True
    return backprop(x * L.tanh(x).detach() + x * frozen, x=x)


@dygraph_case
def no_grad():
    x = tensor(randn(2, 3))
    with fluid.dygraph.no_grad():
        inside = L.tanh(x)
    decorated = fluid.dygraph.no_grad(lambda: x * x)()
    return dict(
        backprop(x * inside + decorated, x=x),
        stopped=[inside.stop_gradient, decorated.stop_gradient, (x * 2).stop_gradient],
    )


@dygraph_case
def grad_function():
    x = tensor(randn(2, 3))
    (dx,) = fluid.dygraph.grad([x * x * x], [x], create_graph=True)
    return backprop(dx, x=x)


@dygraph_case
def data_dependent_control_flow():
    layer, x, trace = seed_layer(fluid.dygraph.Linear(3, 3)), tensor(4 * randn(2, 3)), []
    out = x
    while L.reduce_sum(L.abs(out)).numpy()[0] > 2 and len(trace) < 8:
        trace.append(bool(L.mean(out) > 0))
        out = layer(out) * 0.5 if trace[-1] else out * -0.7
    return dict(backprop(out, layer, x=x), trace=trace)


@dygraph_case
def sgd_on_some_parameters():
    model = mlp()
    return fit(model, fluid.optimizer.SGDOptimizer(0.2, parameter_list=model.output.parameters()))


@dygraph_case
def adam_with_decay_and_clipping():
    model = mlp()
    return fit(
        model,
        fluid.optimizer.Adam(
            0.05,
            parameter_list=model.parameters(),
            regularization=fluid.regularizer.L2Decay(0.1),
            grad_clip=fluid.clip.GradientClipByGlobalNorm(0.2),
        ),
    )


@dygraph_case
def momentum_with_piecewise_decay():
    model = mlp()
    optimizer = fluid.optimizer.Momentum(
        fluid.dygraph.PiecewiseDecay([2, 4], [0.2, 0.1, 0.03], 0), 0.9, parameter_list=model.parameters()
    )
    return dict(fit(model, optimizer, 6), rate=float(optimizer.current_step_lr()))


@dygraph_case
def noam_decay():
    model = mlp()
    return fit(model, fluid.optimizer.SGD(fluid.dygraph.NoamDecay(9, 3), parameter_list=model.parameters()))


@dygraph_case
def static_schedule_functions_work_too():
    model = mlp()
    return fit(model, fluid.optimizer.SGD(L.exponential_decay(0.3, 2, 0.5), parameter_list=model.parameters()))


@dygraph_case
def data_loader():
    rows = [(randn(3), ints(4, 1)) for _ in range(5)]
    loader = fluid.io.DataLoader.from_generator(capacity=4)
    loader.set_sample_list_generator(paddle.batch(lambda: iter(rows), 3), places=place())
    return {f"{name}{i}": var.numpy() for i, pair in enumerate(loader()) for name, var in zip("xy", pair, strict=False)}
