"""The book's networks, mostly shrunk, trained for a few steps.

img_conv_group cannot name its parameters, so the VGG cases rely on the automatic names.
"""

import paddle.v2 as paddle
from kit import (
    P,
    batches,
    classifier,
    dense,
    id_seqs,
    ids,
    infer,
    integer,
    integer_seq,
    named,
    named_norm,
    rows,
    seeded,
    train,
    vectors,
)

layer, act, networks, opt = paddle.layer, paddle.activation, paddle.networks, paddle.optimizer


def cifar_optimizer(decay_every):
    return opt.Momentum(
        momentum=0.9,
        regularization=opt.L2Regularization(rate=0.0002 * 128),
        learning_rate=0.1 / 128.0,
        learning_rate_decay_a=0.1,
        learning_rate_decay_b=decay_every,
        learning_rate_schedule="discexp",
    )


def vgg_block(x, filters, drops, channels=None):
    return networks.img_conv_group(
        input=x,
        num_channels=channels,
        conv_num_filter=[filters] * len(drops),
        conv_filter_size=3,
        conv_act=act.Relu(),
        conv_with_batchnorm=True,
        conv_batchnorm_drop_rate=drops,
        pool_size=2,
        pool_stride=2,
        pool_type=paddle.pooling.Max(),
    )


def fit(out, cost, optimizer, samples, batch_size, passes=2):
    parameters = seeded(cost)
    trainer, report = train(cost, parameters, optimizer, samples, batch_size, passes)
    report["test cost"] = trainer.test(reader=batches(samples, batch_size)).cost
    report["inference"] = infer(out, samples[:3], parameters)
    return report


def case_lenet():
    x = dense("pixel", 14 * 14)
    for name, size, filters, channels in ("first", 5, 3, 1), ("second", 3, 4, 3):
        x = networks.simple_img_conv_pool(
            input=x,
            filter_size=size,
            num_filters=filters,
            pool_size=2,
            num_channel=channels,
            pool_stride=2,
            act=act.Relu(),
            **named(name),
        )
    out, cost = classifier(x, 4)
    optimizer = opt.Momentum(
        learning_rate=0.1 / 128.0, momentum=0.9, regularization=opt.L2Regularization(rate=0.0005 * 128)
    )
    return fit(out, cost, optimizer, rows(vectors(1, 8, 196), ids(2, 8, 4)), 4)


def case_vgg_block_training():
    """The rate drops tenfold on the 4th and the 8th batch, which bring the count to 16 and 32."""
    x = vgg_block(vgg_block(dense("image", 3 * 8 * 8), 4, [0, 0], 3), 5, [0, 0, 0])
    x = layer.fc(input=x, size=6, act=act.Linear(), **named("fc"))
    out, cost = classifier(layer.batch_norm(input=x, act=act.Relu(), **named_norm("norm")), 4)
    return fit(out, cost, cifar_optimizer(16), rows(vectors(1, 16, 192), ids(2, 16, 4)), 4)


def case_vgg_full_size_inference():
    x = vgg_block(dense("image", 3 * 32 * 32), 64, [0.3, 0], 3)
    for filters, drops in (128, [0.4, 0]), (256, [0.4, 0.4, 0]), (512, [0.4, 0.4, 0]), (512, [0.4, 0.4, 0]):
        x = vgg_block(x, filters, drops)
    x = layer.fc(input=layer.dropout(input=x, dropout_rate=0.5), size=512, act=act.Linear())
    x = layer.batch_norm(input=x, act=act.Relu(), layer_attr=paddle.attr.Extra(drop_rate=0.5))
    x = layer.fc(input=x, size=512, act=act.Linear())
    out = layer.fc(input=x, size=10, act=act.Softmax())

    def scale(name, size):  # keeps the signal from dying or exploding over 16 layers
        if not name.endswith(".w0"):
            return 0.05
        return 1.7 if "batch_norm" in name else 0.1 if "fc" in name else 2.1 * size**-0.25

    return {"probabilities": infer(out, rows(vectors(1, 2, 3072)), seeded(out, scale))}


def case_resnet():
    def conv_norm(name, x, filters, size, stride, activation, channels=None):
        x = layer.img_conv(
            input=x,
            num_channels=channels,
            num_filters=filters,
            filter_size=size,
            stride=stride,
            padding=size // 2,
            act=act.Linear(),
            param_attr=P(name + ".filter"),
            bias_attr=False,
        )
        return layer.batch_norm(input=x, act=activation, **named_norm(name))

    def block(name, x, filters, stride):
        y = conv_norm(name + "a", x, filters, 3, stride, act.Relu())
        y = conv_norm(name + "b", y, filters, 3, 1, act.Linear())
        if stride > 1:
            x = conv_norm(name + "s", x, filters, 1, stride, act.Linear())
        return layer.addto(input=[y, x], act=act.Relu())

    x = conv_norm("stem", dense("image", 3 * 8 * 8), 3, 3, 1, act.Relu(), 3)
    x = block("two", block("one", x, 3, 1), 5, 2)
    out, cost = classifier(layer.img_pool(input=x, pool_size=4, stride=1, pool_type=paddle.pooling.Avg()), 4)
    return fit(out, cost, cifar_optimizer(50000 * 100), rows(vectors(1, 8, 192), ids(2, 8, 4)), 4)


def case_word2vec():
    context = layer.concat(
        input=[layer.table_projection(input=integer(f"word{i}", 12), size=3, param_attr=P("_proj")) for i in range(4)]
    )
    hidden = layer.fc(
        input=context, size=5, act=act.Sigmoid(), param_attr=P("hidden.w"), bias_attr=P("hidden.b", learning_rate=2)
    )
    out, cost = classifier(hidden, 12)
    optimizer = opt.AdaGrad(learning_rate=3e-3, regularization=opt.L2Regularization(8e-4))
    return fit(out, cost, optimizer, id_seqs(1, [5] * 8, 10), 4)


def case_recommender():
    user = layer.embedding(input=integer("user", 5), size=3, param_attr=P("users"))
    genres = layer.data(name="genres", type=paddle.data_type.sparse_binary_vector(6))
    title = layer.embedding(input=integer_seq("title", 8), size=3, param_attr=P("words"))
    title = networks.sequence_conv_pool(
        input=title, hidden_size=3, context_len=3, fc_param_attr=P("title.w"), fc_bias_attr=P("title.b")
    )
    movie = layer.fc(
        input=[layer.fc(input=genres, size=3, **named("genres")), title],
        size=4,
        param_attr=[P("movie.g"), P("movie.t")],
        bias_attr=P("movie.b"),
    )
    out = layer.cos_sim(a=layer.fc(input=user, size=4, **named("user")), b=movie, size=1, scale=5)
    cost = layer.square_error_cost(input=out, label=dense("score", 1))
    samples = rows(
        [0, 3, 4, 3], [[0, 2], [5], [1, 2, 4], [3]], id_seqs(1, [2, 4, 1, 3], 8), [[5.0], [-1.0], [3.0], [1.0]]
    )
    return fit(out, cost, opt.Adam(learning_rate=1e-2), samples, 2)


def reviews():
    return rows(id_seqs(1, [5, 2, 7, 1, 4, 3], 15), [0, 1, 1, 0, 1, 0])


def case_sentiment_conv():
    words = layer.embedding(input=integer_seq("word", 15), size=3, param_attr=P("table"))
    pooled = [
        networks.sequence_conv_pool(
            input=words, context_len=n, hidden_size=4, fc_param_attr=P(f"conv{n}.w"), fc_bias_attr=P(f"conv{n}.b")
        )
        for n in (3, 4)
    ]
    out = layer.fc(input=pooled, size=2, act=act.Softmax(), param_attr=[P("out3"), P("out4")], bias_attr=P("out.b"))
    cost = layer.classification_cost(input=out, label=integer("label", 2))
    return fit(out, cost, opt.Adam(learning_rate=2e-3), reviews(), 3)


def case_sentiment_stacked_lstm():
    inputs = [layer.embedding(input=integer_seq("word", 15), size=3, param_attr=P("table"))]
    for depth in range(3):
        weights = [P(f"fc{depth}.w{i}") for i in range(len(inputs))]
        gates = layer.fc(input=inputs, size=12, act=act.Linear(), param_attr=weights, bias_attr=P(f"fc{depth}.b"))
        inputs = [gates, layer.lstmemory(input=gates, reverse=depth == 1, act=act.Relu(), **named(f"lstm{depth}"))]
    out = layer.fc(
        input=[layer.pooling(input=x, pooling_type=paddle.pooling.Max()) for x in inputs],
        size=2,
        act=act.Softmax(),
        bias_attr=P("out.b"),
        param_attr=[P("out.fc", learning_rate=1e-3), P("out.lstm")],
    )
    cost = layer.classification_cost(input=out, label=integer("label", 2))
    return fit(out, cost, opt.Momentum(learning_rate=0.05, momentum=0.9), reviews(), 3)


def case_translation_with_attention():
    """The cost is per sentence, the error rate per word."""
    source = layer.embedding(input=integer_seq("source", 7), size=3, param_attr=P("source"))
    forward, backward = [
        networks.simple_gru(
            input=source,
            size=2,
            reverse=name == "backward",
            gru_bias_attr=P(name + ".b"),
            mixed_param_attr=P(name + ".in"),
            gru_param_attr=P(name + ".w"),
        )
        for name in ("forward", "backward")
    ]
    encoded = layer.concat(input=[forward, backward])
    keys = layer.fc(input=encoded, size=3, act=act.Linear(), param_attr=P("keys"), bias_attr=False)
    boot = layer.fc(input=layer.first_seq(input=backward), size=3, param_attr=P("boot"), bias_attr=False)

    def step(values, projected, word):
        state = layer.memory(name="decoder", size=3, boot_layer=boot)
        context = networks.simple_attention(
            encoded_sequence=values,
            encoded_proj=projected,
            decoder_state=state,
            transform_param_attr=P("query"),
            softmax_param_attr=P("score"),
        )
        gates = layer.fc(
            input=[context, word],
            size=9,
            act=act.Linear(),
            bias_attr=False,
            param_attr=[P("gates.context"), P("gates.word")],
            layer_attr=paddle.attr.ExtraLayerAttribute(error_clipping_threshold=100.0),
        )
        state = layer.gru_step(name="decoder", input=gates, output_mem=state, size=3, **named("decoder"))
        return layer.fc(input=state, size=6, act=act.Softmax(), **named("next"))

    target = layer.embedding(input=integer_seq("target", 6), size=3, param_attr=P("target"))
    out = layer.recurrent_group(
        step=step, input=[layer.StaticInput(input=encoded), layer.StaticInput(input=keys), target]
    )
    cost = layer.classification_cost(input=out, label=integer_seq("next_word", 6))
    samples = rows(id_seqs(1, [4, 2, 3, 5], 7), id_seqs(2, [2, 4, 1, 3], 6), id_seqs(3, [2, 4, 1, 3], 6))
    parameters = seeded(cost, 1.0)
    _, report = train(cost, parameters, opt.Momentum(learning_rate=0.05), samples, 2, 2)
    return dict(report, inference=infer(out, samples, parameters))
