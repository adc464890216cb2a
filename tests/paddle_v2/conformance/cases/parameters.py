"""Names, shapes, initial values and the tar format."""

import io
import os

import numpy as np
import paddle.v2 as paddle
from kit import (
    P,
    classifier,
    dense,
    flat,
    ids,
    infer,
    integer_seq,
    named,
    named_norm,
    read_tar,
    rows,
    saved,
    seeded,
    train,
    vectors,
)

layer, act, networks = paddle.layer, paddle.activation, paddle.networks


def case_automatic_names_and_shapes():
    image = networks.simple_img_conv_pool(
        input=dense("image", 64), num_channel=1, filter_size=3, num_filters=2, pool_size=2
    )
    image = layer.batch_norm(input=layer.img_conv(input=image, filter_size=3, num_filters=3))
    layer.fc(input=image, size=9)  # unused, yet it takes number 0
    image = layer.fc(input=layer.fc(input=image, size=4, name="mine"), size=5)
    words = layer.embedding(input=integer_seq("words", 7), size=12)
    series = [
        layer.lstmemory(input=words),
        layer.grumemory(input=words),
        networks.simple_lstm(input=words, size=2),
        networks.simple_gru(input=words, size=2),
        layer.mixed(size=2, bias_attr=True, input=layer.full_matrix_projection(input=words)),
    ]
    pooled = networks.sequence_conv_pool(input=layer.concat(input=series), context_len=3, hidden_size=6)
    parameters = paddle.parameters.create(layer.fc(input=[image, pooled], size=2))
    return {name: list(parameters.get_shape(name)) for name in parameters.names()}


def case_initial_values():
    """Each statistic is over 2000 values or more; the bounds are at least five sigma wide."""
    x = layer.img_conv(input=dense("image", 8 * 25), num_channels=8, filter_size=5, num_filters=100, name="conv")
    x = layer.fc(input=layer.batch_norm(input=x, name="norm"), size=400, name="fc")
    x = layer.fc(input=x, size=20, name="normal", param_attr=paddle.attr.Param(initial_mean=2.0, initial_std=0.5))
    x = layer.fc(
        input=x,
        size=2000,
        name="uniform",
        bias_attr=paddle.attr.Param(learning_rate=2),
        param_attr=paddle.attr.Param(initial_min=1.0, initial_max=3.0),
    )
    words = layer.pooling(input=layer.embedding(input=integer_seq("words", 2500), size=4, name="table"))
    _, cost = classifier(layer.concat(input=[x, words]), 2)
    parameters = paddle.parameters.create(cost)
    paddle.trainer.SGD(cost, parameters, paddle.optimizer.Momentum())  # v2 draws the values here
    result = {}
    for name, mean, std in [
        ("_conv.w0", 0, 0.1),
        ("_conv.wbias", 0, 0),
        ("_norm.w0", 1, 0),
        ("_norm.w1", 0, 0),
        ("_norm.w2", 0, 0),
        ("_norm.wbias", 0, 0),
        ("_fc.w0", 0, 0.1),
        ("_fc.wbias", 0, 0),
        ("_normal.w0", 2, 0.5),
        ("_uniform.w0", 2, 3**-0.5),
        ("_uniform.wbias", 0, 1),
        ("_table.w0", 0, 0.02),
    ]:
        w = flat(parameters, name)
        result[f"{name} has mean {mean:g}, std {std:.3g}"] = (
            abs(w.mean() - mean) <= 0.12 * std and abs(w.std() - std) <= 0.1 * std
        )
    result["_fc.w0 has normal tails"] = abs(flat(parameters, "_fc.w0")).max() > 0.3
    result["_uniform.w0 stays in range"] = abs(flat(parameters, "_uniform.w0") - 2).max() <= 1
    return result


def small_net():
    x = layer.img_conv(
        input=dense("image", 2 * 4 * 4), num_channels=2, filter_size=3, num_filters=8, act=act.Linear(), **named("conv")
    )
    return classifier(layer.batch_norm(input=x, **named_norm("norm")), 3)


def case_tar_round_trip_and_bytes():
    out, cost = small_net()
    parameters = seeded(cost)
    samples = rows(vectors(1, 6, 32), ids(2, 6, 3))
    trainer, _ = train(cost, parameters, paddle.optimizer.Momentum(learning_rate=0.02), samples, 3)
    blob = saved(trainer)
    members, entries = read_tar(blob)
    loaded = paddle.parameters.Parameters.from_tar(io.BytesIO(blob))
    result = {"members": sorted(members), "inference": infer(out, samples, loaded)}
    for name, entry in entries.items():
        result[name + " header, size, dims"] = list(entry["header"]) + [entry["size"]] + entry["dims"]
        result[name + " values"] = entry["values"]
    return result


def case_tar_fixture():
    out, cost = small_net()
    path = os.path.join(os.path.dirname(__file__), "small_net.tar")
    with open(path, "rb") as f:
        loaded = paddle.parameters.Parameters.from_tar(f)
    fresh = paddle.parameters.create(cost)
    with open(path, "rb") as f:
        fresh.init_from_tar(f)
    samples = rows(vectors(1, 3, 32))
    result = {"shape of " + name: list(loaded.get_shape(name)) for name in loaded.names()}
    return dict(result, from_tar=infer(out, samples, loaded), init_from_tar=infer(out, samples, fresh))


def case_bad_set_is_refused():
    parameters = paddle.parameters.create(layer.fc(input=dense("x", 3), size=2, param_attr=P("w")))

    def refused(name, shape):
        try:
            parameters.set(name, np.zeros(shape, np.float32))
        except ValueError:
            return True
        return False

    return {
        "right shape": refused("w", (3, 2)),
        "transposed": refused("w", (2, 3)),
        "unknown name": refused("nothing", (3, 2)),
    }
