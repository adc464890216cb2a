"""Single layers on non-sequence data."""

import paddle.v2 as paddle
from kit import P, dense, infer, named, named_norm, rows, seeded, train, vectors

layer, act = paddle.layer, paddle.activation


def case_fc_and_activations():
    a, b = dense("a", 4), dense("b", 3)
    out = layer.fc(input=[a, b], size=5, param_attr=[P("wa"), P("wb")], bias_attr=P("bias"))
    result = {"default is tanh": infer(out, rows(vectors(1, 3, 4), vectors(2, 3, 3)))}
    for name in ["Linear", "Sigmoid", "Softmax", "Relu", "BRelu", "SoftRelu", "STanh", "Abs", "Square", "Exp"]:
        out = layer.fc(input=a, size=5, act=getattr(act, name)(), param_attr=P("wa"), bias_attr=False)
        gain = 60 if name == "BRelu" else 3
        result[name] = infer(out, rows([gain * v for v in vectors(1, 3, 4)]))
    return result


def case_img_conv():
    square, wide = dense("square", 2 * 6 * 6), dense("wide", 4 * 3 * 5, height=3, width=5)
    strided = layer.img_conv(
        input=square, num_channels=2, filter_size=3, num_filters=3, stride=2, padding=1, **named("strided")
    )
    grouped = layer.img_conv(input=wide, filter_size=2, num_filters=6, groups=2, act=act.Linear(), **named("grouped"))
    return {
        "default is relu, size rounds down": infer(strided, rows(vectors(1, 2, 72))),
        "groups on 3 x 5": infer(grouped, rows(vectors(2, 2, 60))),
    }


def case_img_pool():
    conv = layer.img_conv(
        input=dense("x", 49), num_channels=1, filter_size=1, num_filters=2, act=act.Linear(), **named("conv")
    )

    def pool(**options):
        return infer(layer.img_pool(input=conv, **options), rows(vectors(1, 2, 49)))

    return {
        "default is max with stride 1": pool(pool_size=5),
        "size rounds up": pool(pool_size=2, stride=2),
        "ceil_mode off": pool(pool_size=2, stride=2, ceil_mode=False),
        "average of clipped window": pool(pool_size=2, stride=2, pool_type=paddle.pooling.Avg()),
        "average skips padding": pool(pool_size=3, stride=2, padding=1, pool_type=paddle.pooling.Avg()),
    }


def case_batch_norm():
    conv = layer.img_conv(
        input=dense("x", 9),
        num_channels=1,
        filter_size=2,
        num_filters=3,
        act=act.Linear(),
        param_attr=P("conv.w"),
        bias_attr=False,
    )
    norm = layer.batch_norm(input=conv, **named_norm("norm"))
    cost = layer.square_error_cost(input=norm, label=dense("y", 12))
    parameters = seeded(cost)
    samples = rows(vectors(1, 6, 9), vectors(2, 6, 12))
    before = infer(norm, samples, parameters)
    _, report = train(cost, parameters, paddle.optimizer.Momentum(learning_rate=0.01), samples, 2)
    return dict(report, before=before, after=infer(norm, samples, parameters))


def case_dropout_scales_at_inference():
    hidden = layer.fc(
        input=dense("x", 4), size=5, act=act.Sigmoid(), layer_attr=paddle.attr.Extra(drop_rate=0.25), **named("fc")
    )
    samples = rows(vectors(1, 2, 4))
    return {
        "drop_rate": infer(hidden, samples),
        "dropout layer": infer(layer.dropout(input=hidden, dropout_rate=0.4), samples),
    }


def case_dropout_does_not_scale_in_training():
    """20000 ones, a quarter dropped: the squared sum counts the survivors (sigma is 61)."""
    ones = layer.fc(
        input=dense("x", 1),
        size=20000,
        act=act.Linear(),
        bias_attr=False,
        param_attr=P("w", initial_mean=1.0, initial_std=0.0),
    )
    cost = layer.square_error_cost(input=layer.dropout(input=ones, dropout_rate=0.25), label=dense("y", 20000))
    parameters = paddle.parameters.create(cost)
    trainer = paddle.trainer.SGD(cost, parameters, paddle.optimizer.Momentum(learning_rate=0.25))
    costs = []
    trainer.train(
        lambda: iter([[([1.0], [0.0] * 20000)]]),
        event_handler=lambda event: isinstance(event, paddle.event.EndIteration) and costs.append(event.cost),
    )
    w = parameters.get("w").reshape(-1)
    return {
        "three quarters survive unscaled": abs(costs[0] - 15000) < 500,
        "survivors alone are updated": abs((abs(w - 0.5) < 1e-5).sum() - costs[0]) < 0.5,
        "the rest are untouched": abs((w == 1).sum() + costs[0] - 20000) < 0.5,
    }


def case_mixed_addto_concat():
    a, b = dense("a", 4), dense("b", 3)
    mixed = layer.mixed(
        size=3,
        input=[
            layer.full_matrix_projection(input=a, param_attr=P("full")),
            layer.trans_full_matrix_projection(input=a, param_attr=P("trans")),
            layer.dotmul_projection(input=b, param_attr=P("dot")),
            layer.identity_projection(input=b),
        ],
    )
    added = layer.addto(input=[mixed, b], act=act.Tanh(), bias_attr=P("bias"))
    samples = rows(vectors(1, 2, 4), vectors(2, 2, 3))
    return {
        "mixed is linear without bias": infer(mixed, samples),
        "concat": infer(layer.concat(input=[added, a, layer.addto(input=[mixed, b])]), samples),
    }
