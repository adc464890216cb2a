"""What the conformance cases leave out, against formulas."""

import itertools

import numpy as np
import pytest
from paddle_v2.nets import Param, act, close, created, dense, draw, integer, layer, one_step, paddle, run, types

from demitasse import ArgumentError, DemitasseError, DemitasseWarning
from demitasse.paddle.unsupported import NotSupportedError

networks, pooling = paddle.networks, paddle.pooling


def linear(x, size, name="w", **options):
    return layer.fc(x, size, act.Linear(), param_attr=Param(name), bias_attr=False, **options)


@pytest.mark.parametrize(
    ("activation", "formula"),
    [(act.Log, np.log), (act.Sqrt, np.sqrt), (act.Reciprocal, lambda x: 1 / x), (act.SoftSign, lambda x: x / (1 + x))],
)
def test_activations(activation, formula):
    x = draw(3, 4) + 2
    close(run(layer.addto(dense("x", 4), activation()), x), formula(x))


def test_a_convolution_takes_pairs_as_x_and_y():
    out = layer.img_conv(
        dense("x", 2 * 5 * 8, height=5, width=8),
        (3, 2),
        4,
        "c",
        stride=(2, 1),
        dilation_y=2,
        padding=(1, 0),
        shared_biases=False,
        act=act.Linear(),
    )
    parameters, x = created(out), draw(2, 2, 5, 8)
    padded, w = np.pad(x, [(0, 0)] * 3 + [(1, 1)]), parameters["_c.w0"].reshape(4, 2, 2, 3)
    want = np.zeros((2, 4, 3, 4))
    for row, column in np.ndindex(3, 4):
        want[:, :, row, column] = np.einsum("nchw,fchw->nf", padded[:, :, row : row + 3 : 2, 2 * column :][..., :3], w)
    close(run(out, x, parameters=parameters), want.reshape(2, -1) + parameters["_c.wbias"].T)


def test_a_transposed_convolution_is_the_transpose():
    shared = {"act": act.Linear(), "stride": 2, "padding": 1, "bias_attr": False, "param_attr": Param("w")}
    down = layer.img_conv(dense("x", 2 * 25), 3, 4, num_channels=2, **shared)
    up = layer.img_conv(dense("y", 4 * 9), 3, 2, num_channels=4, trans=True, **shared)
    parameters, x, y = created(down), draw(1, 50), draw(1, 36)
    close((run(down, x, parameters=parameters) * y).sum(), (run(up, y, parameters=parameters) * x).sum())


@pytest.mark.parametrize(
    ("length", "size", "stride", "padding"), [(1, 2, 2, 0), (5, 2, 2, 1), (4, 1, 2, 0), (6, 3, 2, 1)]
)
def test_pooling_windows(length, size, stride, padding):
    source, x = dense("x", length**2), draw(length, length)
    starts = np.arange(-(-(length + 2 * padding - size) // stride) + 1) * stride - padding
    windows = [x[max(a, 0) : a + size, max(b, 0) : b + size] for a, b in itertools.product(starts, starts)]
    for options, reduce in [
        ({}, np.max),
        ({"pool_type": pooling.CudnnAvg()}, np.mean),
        ({"pool_type": pooling.Avg(), "exclude_mode": False}, lambda window: window.sum() / size**2),
    ]:
        out = layer.img_pool(source, size, num_channels=1, stride=stride, padding=padding, **options)
        assert out.size == len(windows)
        close(run(out, [x])[0], [reduce(window) if window.size else 0 for window in windows])


def test_a_fed_array_gives_the_height_and_width():
    out, x = layer.img_pool(dense("x", 16), 2, num_channels=1, stride=2), draw(2, 8)
    close(run(out, [x])[0], x.reshape(2, 4, 2).max((0, 2)))


@pytest.mark.parametrize("size", [3, 4])
def test_response_normalisation(size):
    x = draw(2, 5, 2, 2)
    sums = np.stack([(x[:, max(c - (size - 1) // 2, 0) : c + size // 2 + 1] ** 2).sum(1) for c in range(5)], 1)
    out = layer.img_cmrnorm(dense("x", 20), size, scale=2, power=0.6, num_channels=5)
    close(run(out, x), (x * (1 + 2 / size * sums) ** -0.6).reshape(2, -1))


def test_batch_norm_can_test_on_the_batch():
    out = layer.batch_norm(dense("x", 6), act.Linear(), "n", num_channels=2, bias_attr=False, use_global_stats=False)
    parameters, x = created(out), draw(4, 2, 3)
    want = (x - x.mean((0, 2), keepdims=True)) / np.sqrt(x.var((0, 2), keepdims=True) + 1e-5) * parameters["_n.w0"].T
    close(run(out, x.reshape(4, 6), parameters=parameters), want.reshape(4, 6))


def test_mixed_as_a_block():
    source, x = dense("x", 5), draw(2, 5)
    with layer.mixed(name="m", act=act.Tanh(), bias_attr=True) as out:
        out += layer.identity_projection(source, 1, 3)
        out += layer.scaling_projection(layer.mixed(input=layer.identity_projection(source, 2)))
    parameters = created(out)
    assert (out.name, out.size, parameters.names()) == ("m", 3, ["_m.w1", "_m.wbias"])
    close(
        run(out, x, parameters=parameters), np.tanh(x[:, 1:4] + parameters["_m.w1"] * x[:, 2:] + parameters["_m.wbias"])
    )


def test_context_with_learnt_padding():
    out = layer.mixed(name="m", input=layer.context_projection(dense("x", 2, 1), 4))
    assert not paddle.parameters.create(out)["_m.w0"].any()
    parameters, x = created(out), draw(2, 2)
    rows = np.concatenate([parameters["_m.w0"][:2], x, parameters["_m.w0"][2:]])
    close(run(out, [x], parameters=parameters), [rows[:4].ravel(), rows[1:].ravel()])


def test_layers_without_parameters():
    a, b, x, y = dense("a", 2), dense("b", 6), draw(3, 2), draw(3, 3, 2)
    close(run(layer.slope_intercept(a, slope=2, intercept=-1), x), 2 * x - 1)
    cosines = np.einsum("nd,nkd->nk", x, y) / np.linalg.norm(x, axis=1)[:, None] / np.linalg.norm(y, axis=2)
    close(run(layer.cos_sim(a, b, 5, 3), x, y), 5 * cosines)
    ids, best = run(layer.max_id(a), x, field=["id", "prob"])
    assert ids.tolist() == x.argmax(1).tolist()
    close(best, x.max(1, keepdims=True))


@pytest.mark.parametrize(
    "make",
    [
        lambda x, tags: layer.lstmemory(x, reverse=True),
        lambda x, tags: layer.grumemory(x),
        lambda x, tags: layer.mixed(input=layer.context_projection(x, 3)),
        lambda x, tags: layer.crf(x, tags),
        lambda x, tags: layer.crf_decoding(x, 12, tags),
    ],
)
def test_walks_go_on_across_inner_sequences(make):
    x, tags = [draw(7, 12), draw(5, 12)], [np.arange(7), np.arange(5)]
    flat = run(make(dense("x", 12, 1), integer("tags", 12, 1)), x, tags)
    paddle.reset_graph()
    nested = ([np.split(sample, [1, 3]) for sample in column] for column in (x, tags))
    close(run(make(dense("x", 12, 2), integer("tags", 12, 2)), *nested), flat)


def test_a_sequence_softmax_stays_within_inner_sequences():
    out = layer.addto(dense("x", 1, 2), act.SequenceSoftmax())
    close(run(out, [[[[3]], [[1], [1]]]]), [[1], [0.5], [0.5]])


def test_what_is_refused_points_to_what_serves():
    with pytest.raises(DemitasseError, match=r"arithmetic on layers is not supported; .*slope_intercept"):
        2 * dense("x", 2)
    with pytest.raises(DemitasseError, match=r"the nearest that is: paddle\.v2\.layer$"):
        _ = paddle.config_base
    with pytest.raises(DemitasseError, match="got seq_type=28, but needs 0, 1 or 2"):
        types.dense_vector(28, 28)


def test_sequences_of_sequences():
    source, x = dense("x", 2, 2), [[draw(2, 2), draw(1, 2)], [draw(3, 2)]]
    inner = layer.pooling(source, pooling.Sum(), agg_level=layer.AggregateLevel.TO_SEQUENCE)
    close(run(inner, x), [part.sum(0) for sample in x for part in sample])
    close(run(layer.last_seq(inner), x), [sample[-1].sum(0) for sample in x])
    whole = layer.pooling(source, pooling.Avg())
    close(run(whole, x), [np.concatenate(sample).mean(0) for sample in x])
    close(run(layer.expand(whole, source), x), run(whole, x).repeat([3, 3], 0))
    spread = layer.expand(inner, source, expand_level=layer.ExpandLevel.FROM_SEQUENCE)
    close(run(spread, x), run(inner, x).repeat([2, 1, 3], 0))


@pytest.mark.parametrize("sparse_update", [False, True])
def test_sparse_inputs_equal_dense_ones(sparse_update):
    pairs = [[[(0, 2.0), (3, -1.0)], []], [[(2, 0.5)]]]
    x = np.array([[2, 0, 0, -1], [0, 0, 0, 0], [0, 0, 0.5, 0]])
    source = layer.data("x", types.sparse_float_vector_sequence(4))
    out = layer.fc(source, 2, act.Linear(), param_attr=Param("w", sparse_update=sparse_update), bias_attr=False)
    parameters = created(out)
    close(run(out, pairs, parameters=parameters), x @ parameters["w"])
    close(one_step(out, parameters, pairs)[1]["w"], x.T @ np.ones((3, 2)))


def test_a_weight_scales_a_cost_and_coeff_only_its_gradient():
    out = linear(dense("x", 3), 2)
    cost = layer.mse_cost(out, dense("y", 2), dense("weight", 1), coeff=0.25)
    parameters, x, y, weight = created(cost), draw(4, 3), draw(4, 2), draw(4, 1)
    error = x @ parameters["w"] - y
    event, gradients = one_step(cost, parameters, x, y, weight)
    close(event.cost, (weight * error**2).sum() / 4)
    close(gradients["w"], 0.25 * x.T @ (2 * weight * error))


def test_error_clipping():
    out = linear(dense("x", 3), 2, layer_attr=paddle.attr.Extra(error_clipping_threshold=0.5))
    cost = layer.square_error_cost(out, dense("y", 2))
    parameters, x, y = created(cost), draw(4, 3), draw(4, 2)
    want = x.T @ np.clip(2 * (x @ parameters["w"] - y), -0.5, 0.5)
    close(one_step(cost, parameters, x, y)[1]["w"], want)


def test_costs_add_up_and_keep_their_metrics():
    source, label = dense("x", 3), integer("label", 3)
    a, b = (layer.fc(source, 3, act.Softmax()) for _ in range(2))
    costs = [layer.classification_cost(a, label), layer.classification_cost(b, label)]
    costs.append(layer.cross_entropy_cost(layer.slope_intercept(a, slope=0.5), label))
    parameters, x, labels = created(costs), draw(3, 3), [0, 1, 2]
    p, q = (run(out, x, parameters=parameters) for out in (a, b))
    event, _ = one_step(costs, parameters, x, labels)
    close(event.cost, -np.log(np.diag(p * q * p / 2)).mean())
    assert list(event.metrics) == ["classification_error_evaluator", "classification_error_evaluator_1"]
    close(list(event.metrics.values()), [(r.argmax(1) != labels).mean() for r in (p, q)])
    assert {type(value) for value in (event.cost, *event.metrics.values())} == {float}


def test_the_vgg_networks():
    def count(out):
        return sum(parameter.size for parameter in layer.parse_network(out).parameters)

    assert count(networks.vgg_16_network(dense("large", 3 * 224 * 224), 3)) == 138_357_544
    small = layer.parse_network(networks.small_vgg(dense("small", 3 * 32 * 32), 3, 10))
    assert [x.size for x in small.layers if x.type == "pool"] == [64 * 256, 128 * 64, 256 * 16, 512 * 4, 512]
    assert [x.drop_rate for x in small.layers if x.drop_rate] == [0.3, *[0.4] * 5, 0.5, 0.5]


def test_a_bidirectional_lstm():
    source, x = dense("x", 2, 1), [draw(3, 2), draw(2, 2)]
    named = {
        f"{way}_{kind}_param_attr": Param(way + kind) for way in ("fwd", "bwd") for kind in ("mat", "bias", "inner")
    }
    steps = networks.bidirectional_lstm(source, 3, return_seq=True, **named)
    parameters = created(steps)
    every = run(steps, x, parameters=parameters)
    ends = run(networks.bidirectional_lstm(source, 3, **named), x, parameters=parameters)
    close(ends, np.hstack([every[[2, 4], :3], every[[0, 3], 3:]]))
    with pytest.raises(TypeError, match="fwd_colour"):
        networks.bidirectional_lstm(source, 3, fwd_colour=1)


def test_a_later_use_of_a_parameter_warns_of_the_settings_that_it_loses():
    source = dense("x", 2)
    for attr in Param("w", l2_rate=1, initial_std=1), Param("w"), Param("w", l2_rate=1):
        layer.fc(source, 2, param_attr=attr)
    with pytest.warns(DemitasseWarning, match="first use of w counts, .* not a later l2_rate, is_static, initial_std$"):
        layer.fc(source, 2, param_attr=Param("w", is_static=True, l2_rate=2, initial_std=2))


def test_a_drop_rate_without_batch_norm_warns():
    with pytest.warns(DemitasseWarning, match="ignores conv_batchnorm_drop_rate"):
        networks.img_conv_group(dense("x", 16), [2], 2, 1, conv_batchnorm_drop_rate=0.5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x: dense("x", 3), "layer named 'x' already.*reset_graph"),
        (lambda x: layer.fc(x, 2, act.Relu), "layer __fc_layer_0__: got the activation <class"),
        (lambda x: layer.fc(x, 2.5, name="a"), "layer a: got size=2.5"),
        (lambda x: layer.fc(np.zeros(3), 2), "but needs a layer"),
        (lambda x: layer.fc(integer("ids", 4), 2), "got integers from ids.*layer.embedding"),
        (lambda x: layer.fc([x, x], 2, param_attr=Param("w")), "has 2 inputs, so needs as many param_attr"),
        (lambda x: linear(linear(x, 2), 3), r"'w' of shape \(2, 3\), but it already has \(12, 2\)"),
        (lambda x: layer.fc(x, 2, act.Softmax(), layer_attr=paddle.attr.Extra(drop_rate=0.5)), "with a softmax"),
        (lambda x: layer.img_conv(x, 3, 2), "needs num_channels"),
        (lambda x: layer.img_conv(dense("y", 11), 3, 2, num_channels=1), "give the data layer a height and a width"),
        (lambda x: layer.img_conv(x, 3, 2, num_channels=3), "pictures of 2 x 2, too small for a window of 3 x 3"),
        (lambda x: layer.addto([x, dense("y", 3)]), "got y of size 3, but needs the size 12 of x"),
        (lambda x: layer.mixed(3, x), "but needs a projection"),
        (lambda x: layer.mixed(3, layer.identity_projection(x)), r"one size .* \[3, 12\]"),
        (lambda x: layer.pooling(x), "x, which is no sequence"),
        (lambda x: layer.lstmemory(dense("y", 6, 1)), "needs a multiple of 4"),
        (lambda x: layer.classification_cost(layer.fc(x, 2), integer("y", 2)), "needs probabilities"),
        (lambda x: layer.memory("m", 2), "belongs in the step function"),
        (lambda x: Param(initial_min=1), "initial_max=None"),
    ],
)
def test_a_mistake_in_building_is_named(make, message):
    with pytest.raises(DemitasseError, match=message):
        make(dense("x", 12))


@pytest.mark.parametrize(
    ("path", "nearest"),
    [
        ("layer.img_conv3d", "layer.img_conv"),
        ("networks.simple_gru2", "networks.simple_gru"),
        ("masters", r"parameters \(in spelling alone, .*"),
    ],
)
def test_other_names_are_refused_with_the_nearest(path, nearest):
    with pytest.raises(
        NotSupportedError, match=f"v2.{path} is not supported; the nearest that is: paddle.v2.{nearest}$"
    ):
        eval(f"paddle.{path}")


def test_init(monkeypatch):
    def weights(**flags):
        paddle.init(**flags)
        return paddle.parameters.create(out)["w"].tolist()

    out = linear(dense("x", 2), 2)
    monkeypatch.delenv("DEMITASSE_DEVICE", raising=False)
    assert weights() == weights(seed=1, trainer_count=4, log_period=10) != weights(seed=2)
    assert weights(seed=0) != weights(seed=0)
    monkeypatch.setenv("PADDLE_INIT_SEED", "2")
    monkeypatch.setenv("PADDLE_INIT_USE_GPU", "1")
    assert weights(use_gpu=False) == weights(use_gpu=0, seed=2)
    with pytest.raises(ArgumentError, match="a GPU was asked for"):
        paddle.init()
    with pytest.warns(DemitasseWarning, match="unknown flag sead; did you mean seed"):
        paddle.init(use_gpu=False, sead=3)
