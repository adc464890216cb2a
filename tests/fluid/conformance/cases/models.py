"""Tiny complete models trained for a few steps."""

import math

import numpy as np
import paddle.fluid as fluid
import paddle.fluid.layers as L
from kit import (
    batch,
    case,
    dygraph_case,
    executor,
    feed,
    fetch,
    get,
    ints,
    isolated,
    layer_state,
    parameters,
    randn,
    seed_layer,
    start,
    state,
    steps,
    tensor,
)


def fit(loss, optimizer, count=4, **predictions):
    """The training losses, then the predictions of the test clone."""
    test = fluid.default_main_program().clone(for_test=True)
    optimizer.minimize(loss)
    start()
    return dict(steps(count, loss=loss), **fetch(test, test_loss=loss, **predictions))


def classify(features, optimizer, rows, classes=3):
    prediction = L.fc(features, classes, act="softmax")
    return fit(L.mean(L.cross_entropy(prediction, batch(ints(classes, rows, 1)))), optimizer, prediction=prediction)


def conv_bn(x, filters, size, stride=1, act="relu"):
    return L.batch_norm(L.conv2d(x, filters, size, stride, size // 2, bias_attr=False), act=act)


def words(limit, lengths):
    return feed(ints(limit, sum(lengths), 1), [lengths])


@case
def lenet():
    x = batch(randn(6, 1, 14, 14))
    for filters in (3, 4):
        x = fluid.nets.simple_img_conv_pool(x, filters, 3, 2, 2, act="relu")
    return classify(x, fluid.optimizer.Adam(0.005), 6)


@case
def vgg():
    x = batch(randn(6, 3, 8, 8))
    for filters in ([4, 4], [6]):
        x = fluid.nets.img_conv_group(x, filters, 2, conv_act="relu", conv_with_batchnorm=True, pool_stride=2)
    return classify(L.batch_norm(L.fc(x, 8), act="relu"), fluid.optimizer.Momentum(0.01, 0.9), 6)


@case
def resnet():
    x = L.pool2d(conv_bn(batch(randn(4, 3, 12, 12)), 4, 3), 3, "max", 2, 1)
    for filters, stride in ((4, 1), (8, 2)):
        branch = conv_bn(conv_bn(conv_bn(x, 3, 1), 3, 3, stride), filters, 1, act=None)
        skip = x if x.shape[1] == filters else conv_bn(x, filters, 1, stride, None)
        x = L.elementwise_add(skip, branch, act="relu")
    optimizer = fluid.optimizer.Momentum(
        L.piecewise_decay([2], [0.03, 0.01]), 0.9, regularization=fluid.regularizer.L2Decay(0.01)
    )
    return classify(L.pool2d(x, pool_type="avg", global_pooling=True), optimizer, 4)


@case
def word2vec():
    context = [fluid.embedding(batch(ints(9, 8, 1)), [9, 4], is_sparse=True, param_attr="table") for _ in range(3)]
    optimizer = fluid.optimizer.Adagrad(0.1, regularization=fluid.regularizer.L2Decay(0.01))
    return dict(classify(L.fc(L.concat(context, 1), 6, act="sigmoid"), optimizer, 8, 9), table=get("table"))


@case
def recommender():
    user = L.fc(L.embedding(batch(ints(5, 3, 1)), [5, 4], is_sparse=True), 6, act="tanh")
    genres = L.sequence_pool(L.embedding(words(4, [1, 3, 2]), [4, 4], is_sparse=True), "sum")
    title = fluid.nets.sequence_conv_pool(L.embedding(words(9, [4, 2, 3]), [9, 4]), 4, 3, act="tanh", pool_type="sum")
    score = L.scale(L.cos_sim(user, L.fc(L.concat([genres, title], 1), 6, act="tanh")), 5.0)
    return fit(L.mean(L.square_error_cost(score, batch(randn(3, 1) + 3))), fluid.optimizer.SGD(0.01), score=score)


@case
def stacked_lstm_sentiment():
    inputs = [fluid.embedding(feed(ints(9, 12), [[3, 5, 1, 3]]), [9, 4], is_sparse=True)]
    for depth in range(3):
        gates = L.fc(inputs, 12)
        inputs = [gates, L.dynamic_lstm(gates, 12, is_reverse=depth == 1)[0]]
    return classify([L.sequence_pool(x, "max") for x in inputs], fluid.optimizer.Adagrad(0.03), 4, 2)


@case
def crf_tagger():
    lengths = [4, 2, 5]
    frozen = L.embedding(words(9, lengths), [9, 4], param_attr=fluid.ParamAttr(name="table", trainable=False))
    gates = L.sums([L.fc(frozen, 12, act="tanh"), L.fc(L.embedding(words(2, lengths), [2, 3]), 12, act="tanh")])
    emission = L.fc([gates, L.dynamic_lstm(gates, 12, candidate_activation="relu", cell_activation="sigmoid")[0]], 4)
    cost = L.linear_chain_crf(emission, words(4, lengths), fluid.ParamAttr(name="transition", learning_rate=0.5))
    path = L.crf_decoding(emission, fluid.ParamAttr(name="transition"))
    return fit(L.mean(cost), fluid.optimizer.SGD(L.exponential_decay(0.05, 2, 0.5, True)), path=path)


@case
def show_attend_and_tell():
    """Soft attention over image regions, an unrolled LSTM, and greedy decoding with the same weights."""
    vocabulary, width, length = 7, 5, 4
    images, captions = randn(3, 2, 6, 6), ints(vocabulary - 1, 3, length + 1) + 1
    captions[0, 3:] = 0

    def dense(x, size, name, **options):
        return L.fc(x, size, param_attr=name + "_w", bias_attr=name + "_b", **options)

    def decode(image, choose_word):
        grid = L.conv2d(image, 4, 3, stride=2, padding=1, act="relu", param_attr="conv_w", bias_attr=False)
        regions = L.transpose(L.reshape(grid, [-1, 4, 9]), [0, 2, 1])
        keys, overall = dense(regions, width, "keys", num_flatten_dims=2), L.reduce_mean(regions, 1)
        hidden, cell = dense(overall, width, "h0", act="tanh"), dense(overall, width, "c0", act="tanh")
        logits, alphas = [], []
        for t in range(length):
            match = L.tanh(keys + L.unsqueeze(dense(hidden, width, "query"), [1]))
            alphas.append(L.softmax(L.squeeze(L.fc(match, 1, 2, param_attr="score_w", bias_attr=False), [2])))
            context = L.reduce_sum(L.elementwise_mul(regions, alphas[-1], axis=0), 1) * dense(
                hidden, 1, "gate", act="sigmoid"
            )
            word = L.embedding(choose_word(t, logits), [vocabulary, 3], padding_idx=0, param_attr="table")
            hidden, cell = L.lstm_unit(
                L.concat([word, context], 1), hidden, cell, 1.0, fluid.ParamAttr("lstm_w"), fluid.ParamAttr("lstm_b")
            )
            logits.append(dense(hidden, vocabulary, "out"))
        return L.stack(logits, 1), L.stack(alphas, 1)

    image, caption = batch(images), batch(captions)
    logits, alphas = decode(image, lambda t, _: caption[:, t : t + 1])
    target = L.unsqueeze(caption[:, 1:], [2])
    mask = L.cast(target > 0, "float32")
    target.stop_gradient = mask.stop_gradient = True
    loss = L.reduce_sum(L.softmax_with_cross_entropy(logits, target) * mask) / L.reduce_sum(mask)
    loss += 0.1 * L.mean(L.square(1 - L.reduce_sum(alphas, 1)))
    result = fit(loss, fluid.optimizer.Adam(0.03, grad_clip=fluid.clip.GradientClipByValue(0.05)), 5, alphas=alphas)

    with fluid.program_guard(fluid.Program(), fluid.Program()):
        image = fluid.data("image", [None, 2, 6, 6])
        first = L.fill_constant_batch_size_like(image, [-1, 1], "int64", 1)
        logits, _ = decode(image, lambda t, past: L.reshape(L.argmax(past[-1], 1), [-1, 1]) if past else first)
        result["greedy logits"], result["greedy words"] = executor().run(
            feed={"image": images}, fetch_list=[logits, L.argmax(logits, 2)]
        )
    return result


def embed_images(rows):
    x = conv_bn(conv_bn(batch(randn(rows, 2, 6, 6)), 4, 3), 6, 3, 2)
    features = L.fc(L.pool2d(x, pool_type="avg", global_pooling=True), 4, name="embedding")
    return unit_rows(features)


def unit_rows(x):
    return L.elementwise_div(x, L.sqrt(L.reduce_sum(L.square(x), dim=1)), axis=0)


def pretrain_with_arc_margin():
    features, label = embed_images(6), batch(ints(3, 6, 1))
    cosine = L.mul(features, L.transpose(unit_rows(L.create_parameter([3, 4], "float32", name="centres")), [1, 0]))
    shifted = cosine * math.cos(0.3) - L.sqrt(1.0 - L.square(cosine) + 1e-6) * math.sin(0.3)
    chosen = L.squeeze(fluid.one_hot(label, 3), [1]) * L.cast(cosine > -0.8, "float32")
    chosen.stop_gradient = True
    logits = 4.0 * (chosen * shifted + (1.0 - chosen) * cosine)
    result = fit(L.mean(L.cross_entropy(L.softmax(logits), label)), fluid.optimizer.Momentum(0.01, 0.9), logits=logits)
    fluid.io.save_persistables(executor(), "pretrained")
    return result


@case
def metric_learning_arc_margin():
    return pretrain_with_arc_margin()


@case
def metric_learning_triplet_fine_tune():
    """Loads a checkpoint of a different network; the momentum in it comes along."""
    isolated(pretrain_with_arc_margin)
    features = embed_images(9)
    anchor, positive, negative = L.split(L.reshape(features, [-1, 3, 4]), 3, dim=1)
    gap = L.reduce_sum(L.square(anchor - positive), [1, 2]) - L.reduce_sum(L.square(anchor - negative), [1, 2])
    loss = L.mean(L.relu(gap + 0.3))
    test = fluid.default_main_program().clone(for_test=True)
    fluid.optimizer.Momentum(
        L.piecewise_decay([2], [0.02, 0.005]), 0.9, regularization=fluid.regularizer.L2Decay(1e-3)
    ).minimize(loss)
    start()
    fluid.load(fluid.default_main_program(), "pretrained", executor())
    return dict(steps(4, loss=loss), **fetch(test, features=features))


@case
def seq2seq_with_beam_search():
    vocabulary, width, beam = 7, 4, 2
    data = {"source": ints(vocabulary, 3, 5), "source_length": np.array([5, 2, 4], "int64")}
    target = ints(vocabulary - 2, 3, 4) + 2

    class Attending(L.RNNCell):
        def __init__(self):
            self.gru = L.GRUCell(width)

        def call(self, word, hidden, memory, penalty):
            query = L.unsqueeze(L.fc(hidden, 2 * width, bias_attr=False), [2])
            attention = L.softmax(L.squeeze(L.matmul(memory, query), [2]) + penalty)
            return self.gru(L.concat([word, L.reduce_sum(L.elementwise_mul(memory, attention, axis=0), 1)], 1), hidden)

    def embed(ids):
        return fluid.embedding(ids, [vocabulary, width], param_attr="table")

    def project(h):
        return L.fc(h, vocabulary, len(h.shape) - 1, param_attr="out_w", bias_attr="out_b")

    def encode():
        source, length = fluid.data("source", [None, None], "int64"), fluid.data("source_length", [None], "int64")
        outputs, finals = zip(
            *[L.rnn(L.GRUCell(width), embed(source), sequence_length=length, is_reverse=r) for r in (False, True)],
            strict=False,
        )
        penalty = (L.sequence_mask(length, L.shape(source)[1], "float32") - 1.0) * 1e9
        return L.fc(L.concat(list(finals), 1), width, act="tanh"), {
            "memory": L.concat(list(outputs), 2),
            "penalty": penalty,
        }

    with fluid.unique_name.guard():
        initial, context = encode()
        hidden, _ = L.rnn(Attending(), embed(fluid.data("previous", [None, None], "int64")), initial, **context)
        loss = L.mean(L.cross_entropy(L.softmax(project(hidden)), fluid.data("next", [None, None], "int64")))
        fluid.clip.set_gradient_clip(fluid.clip.GradientClipByGlobalNorm(0.5))
        fluid.optimizer.Adam(L.noam_decay(100, 3)).minimize(loss)
    start()
    state.feeds.update(
        data, previous=np.pad(target, [(0, 0), (1, 0)]), next=np.pad(target, [(0, 0), (0, 1)], constant_values=1)
    )
    result = steps(5, loss=loss)

    with fluid.program_guard(fluid.Program(), fluid.Program()), fluid.unique_name.guard():
        initial, context = encode()
        context = {name: L.BeamSearchDecoder.tile_beam_merge_with_batch(x, beam) for name, x in context.items()}
        ids, final = L.dynamic_decode(
            L.BeamSearchDecoder(Attending(), 0, 1, beam, embed, project), initial, max_step_num=5, **context
        )
        result["ids"], result["log_probs"] = executor().run(feed=data, fetch_list=[ids, final.log_probs])
    return result


@case
def gan_with_two_programs():
    """One optimiser serves both programs, and minimize() is called outside their guards."""

    def named(name):
        return {"param_attr": name + "_w", "bias_attr": name + "_b"}

    def norm(x, name, act):
        return L.batch_norm(
            x, act, moving_mean_name=name + "_mean", moving_variance_name=name + "_variance", **named(name)
        )

    def judge(image, truth):
        x = norm(L.conv2d(image, 3, 3, 2, 1, param_attr="d_conv_w", bias_attr=False), "d_norm", "leaky_relu")
        return L.mean(L.sigmoid_cross_entropy_with_logits(L.fc(x, 1, **named("d_out")), truth))

    d_program, g_program = fluid.Program(), fluid.Program()
    with fluid.program_guard(d_program):
        d_loss = judge(fluid.data("image", [None, 1, 4, 4]), fluid.data("truth", [None, 1]))
    with fluid.program_guard(g_program):
        noise = fluid.data("noise", [None, 3])
        x = L.reshape(norm(L.fc(noise, 8, param_attr="g_in_w", bias_attr=False), "g_norm", "relu"), [-1, 2, 2, 2])
        fake = L.conv2d_transpose(x, 1, [4, 4], 3, padding=1, stride=2, act="tanh", **named("g_out"))
        sampler, test_sampler = g_program.clone(), g_program.clone(for_test=True)
        g_loss = judge(fake, L.fill_constant_batch_size_like(noise, [-1, 1], "float32", 1.0))
    optimizer = fluid.optimizer.Adam(0.01, beta1=0.5)
    optimizer.minimize(d_loss)
    optimizer.minimize(g_loss, parameter_list=[p.name for p in parameters(sampler)])
    start(g_program)

    def run(program, target, **data):
        return executor().run(program, feed=data, fetch_list=[target])[0]

    truth, d_losses, g_losses = np.repeat([[1], [0]], 4, 0).astype("float32"), [], []
    for _ in range(3):
        images = np.concatenate([randn(4, 1, 4, 4), run(sampler, fake, noise=randn(4, 3))])
        d_losses.append(run(d_program, d_loss, image=images, truth=truth))
        g_losses.append(run(g_program, g_loss, noise=randn(4, 3)))
    return {
        "d_loss": np.stack(d_losses),
        "g_loss": np.stack(g_losses),
        "samples": run(test_sampler, fake, noise=randn(2, 3)),
    }


@dygraph_case
def dygraph_convnet():
    D = fluid.dygraph

    class Net(D.Layer):
        def __init__(self):
            super().__init__()
            self.features = D.Sequential(
                D.Conv2D(1, 3, 3, bias_attr=False), D.BatchNorm(3, act="relu"), D.Pool2D(2, "max", 2)
            )
            self.head = D.Linear(12, 3, act="softmax")

        def forward(self, x):
            return self.head(L.reshape(self.features(x), [x.shape[0], -1]))

    net, losses = seed_layer(Net()), []
    optimizer = fluid.optimizer.Adam(0.01, parameter_list=net.parameters())
    for _ in range(4):
        loss = L.mean(L.cross_entropy(net(tensor(randn(5, 1, 6, 6), False)), tensor(ints(3, 5, 1))))
        loss.backward()
        optimizer.minimize(loss)
        net.clear_gradients()
        losses.append(loss.numpy())
    net.eval()
    return dict(layer_state(net), loss=np.stack(losses), prediction=net(tensor(randn(2, 1, 6, 6), False)).numpy())
