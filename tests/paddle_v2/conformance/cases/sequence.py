"""Layers on batches of sequences of unequal length."""

import paddle.v2 as paddle
from kit import P, dense, dense_seq, id_seqs, infer, integer_seq, named, rows, seeded, train, vector_seqs, vectors

layer, act = paddle.layer, paddle.activation
LENGTHS = [3, 1, 4]


def case_pooling_and_context():
    words = layer.embedding(input=integer_seq("words", 9), size=2, param_attr=P("table"))
    outputs = {
        "embedding": words,
        "default is max": layer.pooling(input=words),
        "first": layer.first_seq(input=words),
        "last": layer.last_seq(input=words),
    }
    for name in "Avg", "Sum", "SquareRootN":
        outputs[name] = layer.pooling(input=words, pooling_type=getattr(paddle.pooling, name)())
    for width in 3, 4:
        outputs[f"context {width}"] = layer.mixed(
            size=2 * width, input=layer.context_projection(input=words, context_len=width, padding_attr=False)
        )
    return {name: infer(out, rows(id_seqs(1, LENGTHS, 9))) for name, out in outputs.items()}


def case_lstm():
    x = dense_seq("x", 12)
    outputs = {
        "forward": layer.lstmemory(input=x, **named("lstm")),
        "reverse": layer.lstmemory(input=x, reverse=True, **named("lstm")),
        "act and state_act": layer.lstmemory(input=x, act=act.Relu(), state_act=act.Sigmoid(), **named("lstm")),
        "simple_lstm": paddle.networks.simple_lstm(
            input=x, size=3, mat_param_attr=P("in"), inner_param_attr=P("lstm.w"), bias_param_attr=P("lstm.b")
        ),
    }
    return {name: infer(out, rows(vector_seqs(1, LENGTHS, 12))) for name, out in outputs.items()}


def case_gru():
    x = dense_seq("x", 9)
    outputs = {
        "forward": layer.grumemory(input=x, **named("gru")),
        "reverse": layer.grumemory(input=x, reverse=True, **named("gru")),
        "simple_gru": paddle.networks.simple_gru(
            input=x, size=3, reverse=True, mixed_param_attr=P("in"), gru_param_attr=P("gru.w"), gru_bias_attr=P("gru.b")
        ),
    }
    return {name: infer(out, rows(vector_seqs(1, LENGTHS, 9))) for name, out in outputs.items()}


def case_recurrent_group():
    x, context = dense_seq("x", 2), dense("context", 4)
    boot = layer.fc(input=context, size=3, **named("boot"))

    def step(item, fixed):
        previous = layer.memory(name="state", size=3, boot_layer=boot)
        return layer.fc(
            name="state",
            input=[item, fixed, previous],
            size=3,
            param_attr=[P("item"), P("fixed"), P("previous")],
            bias_attr=P("bias"),
        )

    states = layer.recurrent_group(step=step, input=[x, layer.StaticInput(input=context)])
    cost = layer.square_error_cost(input=layer.last_seq(input=states), label=dense("y", 3))
    parameters = seeded(cost)
    samples = rows(vector_seqs(1, LENGTHS, 2), vectors(2, 3, 4), vectors(3, 3, 3))
    before = infer(states, samples, parameters)
    _, report = train(cost, parameters, paddle.optimizer.Momentum(learning_rate=0.05), samples, 3, 2)
    return dict(report, states=before)


def case_crf():
    scores = layer.fc(input=dense_seq("x", 4), size=3, act=act.Linear(), **named("emit"))
    tags = integer_seq("tags", 3)
    cost = layer.crf(input=scores, label=tags, size=3, param_attr=P("crf"))
    errors = layer.crf_decoding(input=scores, label=tags, size=3, param_attr=P("crf"))
    paddle.evaluator.sum(input=errors)
    parameters = seeded(cost, 1.0)
    samples = rows(vector_seqs(1, [*LENGTHS, 5], 4), id_seqs(2, [*LENGTHS, 5], 3))
    _, report = train(
        cost, parameters, paddle.optimizer.Momentum(learning_rate=0.05), samples, 2, 2, extra_layers=errors
    )
    decoded = layer.crf_decoding(input=scores, size=3, param_attr=P("crf"))
    return dict(report, decoded=infer(decoded, samples, parameters, field="id"))


def case_beam_search():
    context = layer.fc(input=dense("x", 3), size=4, **named("context"))

    def step(fixed, word):
        previous = layer.memory(name="state", size=4, boot_layer=context)
        state = layer.fc(
            name="state",
            input=[fixed, word, previous],
            size=4,
            param_attr=[P("fixed"), P("word"), P("previous")],
            bias_attr=False,
        )
        return layer.fc(input=state, size=6, act=act.Softmax(), **named("next"))

    generated = layer.beam_search(
        step=step,
        bos_id=0,
        eos_id=1,
        beam_size=3,
        max_length=5,
        input=[
            layer.StaticInput(input=context),
            layer.GeneratedInput(size=6, embedding_name="table", embedding_size=3),
        ],
    )
    prob, ids = infer(generated, rows(vectors(1, 4, 3)), seeded(generated, 1.5), field=["prob", "id"])
    return {"prob": prob, "id": ids}
