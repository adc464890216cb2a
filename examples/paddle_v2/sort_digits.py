"""A translator with attention that learns to sort digits, and then generates with beam search.

Run it with `demitasse run`.
"""

import argparse
import random

import paddle.v2 as paddle

layer, activation = paddle.layer, paddle.activation
START, END, WORDS, SIZE = 10, 11, 12, 48


def words(name):
    return layer.data(name, paddle.data_type.integer_value_sequence(WORDS))


def encoder():
    """What the decoder sees at every step, and its step function."""
    digits = layer.embedding(words("source"), SIZE)
    forward, backward = (paddle.networks.simple_gru(digits, SIZE, reverse=reverse) for reverse in (False, True))
    encoded = layer.concat([forward, backward])
    keys = layer.fc(encoded, SIZE, act=activation.Linear())
    first_state = layer.fc(layer.first_seq(backward), SIZE)

    def step(encoded, keys, previous_word):
        state = layer.memory("state", SIZE, boot_layer=first_state)
        context = paddle.networks.simple_attention(encoded, keys, state)
        gates = layer.fc([context, previous_word], 3 * SIZE, act=activation.Linear())
        return layer.fc(layer.gru_step(gates, state, name="state"), WORDS, act=activation.Softmax())

    return [layer.StaticInput(encoded), layer.StaticInput(keys)], step


def samples():
    for _ in range(3200):
        digits = random.choices(range(10), k=random.randint(1, 6))
        yield digits, [START, *sorted(digits)], [*sorted(digits), END]


def report(event):
    if isinstance(event, paddle.event.EndPass):
        print(f"pass {event.pass_id}: {event.metrics['classification_error_evaluator']:.1%} of words wrong")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--passes", type=int, default=4)
passes = parser.parse_args().passes
random.seed(0)
paddle.init(use_gpu=False)

static, step = encoder()
previous = layer.embedding(words("previous"), SIZE, param_attr=paddle.attr.Param("table"))
cost = layer.classification_cost(layer.recurrent_group(step, [*static, previous], name="decoder"), words("next"))
parameters = paddle.parameters.create(cost)
trainer = paddle.trainer.SGD(cost, parameters, paddle.optimizer.Adam(learning_rate=5e-3))
trainer.train(paddle.batch(samples, 32), passes, report)

# Built anew, the same layers get the same automatic names, and so find their parameters.
paddle.reset_graph()
static, step = encoder()
search = layer.beam_search(step, [*static, layer.GeneratedInput(WORDS, "table", SIZE)], START, END, 3, 10, "decoder", 1)
for digits in [3, 1, 2], [9, 0, 4, 7]:
    print(digits, "->", paddle.infer(search, parameters, [(digits,)], field="id")[:-1].tolist())
