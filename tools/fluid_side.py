"""One side of against_real_fluid.py: fluid_side.py write|read FOLDER OUT.json

It is a plain Fluid program, which Python 3.7 can run. Both commands put into OUT what each form of file should
lead to: `write` from the nets that it has in memory, and `read` from the files alone.
"""

import json
import sys
from contextlib import contextmanager

import numpy as np
import paddle.fluid as fluid
from paddle.fluid import layers

PLACE = fluid.CPUPlace()
EXECUTOR = fluid.Executor(PLACE)
RANDOM = np.random.RandomState(0)
PICTURES = RANDOM.randn(4, 3, 8, 8).astype("float32")
WORDS = fluid.create_lod_tensor(RANDOM.randint(0, 9, (12, 1)).astype("int64"), [[3, 1, 6, 2]], PLACE)
LABELS = np.array([[0], [1], [2], [1]], "int64")
STEPS = 3  # before saving, and again after it


def convolutional():
    x = layers.conv2d(fluid.data("x", [None, 3, 8, 8]), 4, 3, padding=1, bias_attr=False, name="stem/conv")
    x = layers.pool2d(layers.batch_norm(x, act="relu"), 2, pool_stride=2)
    x = layers.relu(x + layers.conv2d(x, 4, 3, padding=1, groups=2))
    # The step of the rate lies after the save, so that the restored count matters.
    return x, PICTURES, fluid.optimizer.Momentum(layers.piecewise_decay([STEPS + 1], [0.01, 0.002]), 0.9)


def recurrent():
    x = layers.embedding(fluid.data("x", [None, 1], "int64", lod_level=1), [9, 5])
    x = layers.dynamic_lstm(layers.fc(x, 16), 16)[0]
    x = layers.dynamic_gru(layers.fc(x, 12), 4, is_reverse=True)
    loop = layers.DynamicRNN()
    with loop.block():
        step, memory = loop.step_input(x), loop.memory(shape=[4])
        state = layers.fc([step, memory], 4, act="tanh")
        loop.update_memory(memory, state)
        loop.output(state)
    return layers.sequence_last_step(loop()), WORDS, fluid.optimizer.Adam(0.02)


class Net:
    """A classifier that is ready to train, from random weights."""

    def __init__(self, body):
        features, data, optimizer = body()
        self.out = layers.fc(features, 3, act="softmax")
        self.dropped = layers.dropout(self.out, 0.25)  # only test mode makes it repeatable
        self.loss = layers.mean(layers.cross_entropy(self.out, fluid.data("label", [None, 1], "int64")))
        self.program, self.feed = fluid.default_main_program(), {"x": data, "label": LABELS}
        self.test_program = self.program.clone(for_test=True)
        optimizer.minimize(self.loss)
        EXECUTOR.run(fluid.default_startup_program())

    def outputs(self):
        return flat(EXECUTOR.run(self.test_program, self.feed, [self.out, self.dropped]))

    def train(self, program=None):
        """The losses, and then the outputs."""
        losses = [EXECUTOR.run(program or self.program, self.feed, [self.loss.name])[0] for _ in range(STEPS)]
        return flat(losses) + self.outputs()


def flat(arrays):
    return [float(number) for array in arrays for number in np.ravel(array)]


@contextmanager
def afresh():
    with fluid.program_guard(fluid.Program(), fluid.Program()), fluid.scope_guard(fluid.Scope()):  # noqa: SIM117
        with fluid.unique_name.guard():
            yield


def write_static(body, folder):
    with afresh():
        net = Net(body)
        net.train()
        for name in None, "combined":
            fluid.io.save_params(EXECUTOR, f"{folder}/params {name}", filename=name)
            fluid.io.save_persistables(EXECUTOR, f"{folder}/persistables {name}", filename=name)
            targets, path = [net.out, net.dropped], f"{folder}/inference {name}"
            fluid.io.save_inference_model(path, ["x"], targets, EXECUTOR, net.program.clone(), params_filename=name)
        fluid.save(net.program, f"{folder}/model")
        outputs, resumed = net.outputs(), net.train()
    return {title: resumed if title.startswith("resumed") else outputs for title in static_readers(folder)}


def static_readers(folder):
    """For each form, a function of a Net with fresh weights."""

    def params(name):
        return lambda net: fluid.io.load_params(EXECUTOR, f"{folder}/params {name}", filename=name) or net.outputs()

    def persistables(name):
        path = f"{folder}/persistables {name}"
        return lambda net: fluid.io.load_persistables(EXECUTOR, path, filename=name) or net.train()

    def load(path):
        return lambda net: (fluid.load(net.program, f"{folder}/{path}", EXECUTOR), net.train())[1]

    def program_state(net):
        fluid.set_program_state(net.program, fluid.load_program_state(f"{folder}/model"))
        return net.train()

    def pdmodel(net):
        with open(f"{folder}/model.pdmodel", "rb") as file:
            net.test_program = fluid.Program.parse_from_string(file.read()).clone(for_test=True)
        fluid.load(net.program, f"{folder}/model")
        return net.outputs()

    def inference(name):
        def run(net):
            with afresh():
                path = f"{folder}/inference {name}"
                program, (fed,), targets = fluid.io.load_inference_model(path, EXECUTOR, params_filename=name)
                return flat(EXECUTOR.run(program, {fed: net.feed["x"]}, targets))

        return run

    return {
        "outputs from save_params": params(None),
        "outputs from save_params, combined": params("combined"),
        "outputs from an inference model": inference(None),
        "outputs from an inference model, combined": inference("combined"),
        "outputs from .pdmodel and .pdparams": pdmodel,
        "resumed from save_persistables": persistables(None),
        "resumed from save_persistables, combined": persistables("combined"),
        "resumed by fluid.load of a folder": load("persistables None"),
        "resumed by fluid.load of .pdparams and .pdopt": load("model"),
        "resumed by set_program_state": program_state,
    }


def read_static(body, folder):
    results = {}
    for title, reader in static_readers(folder).items():
        with afresh():
            results[title] = reader(Net(body))
    return results


class Dynamic(fluid.dygraph.Layer):
    def __init__(self):
        super().__init__()
        self.conv = fluid.dygraph.Conv2D(3, 3, 3, bias_attr=False)
        self.norm = fluid.dygraph.BatchNorm(3, act="relu")
        self.cell = fluid.dygraph.GRUUnit(36)
        self.head = fluid.dygraph.Linear(12, 3, act="softmax")

    def forward(self, x):
        state = layers.zeros([4, 12], "float32")
        for channel in layers.unstack(layers.reshape(self.norm(self.conv(x)), [4, 3, 36]), 1):
            state = self.cell(channel, state)[0]
        return self.head(state)


def dygraph(command, folder):
    with fluid.unique_name.guard(), fluid.dygraph.guard(PLACE):
        model, pictures, labels = Dynamic(), *map(fluid.dygraph.to_variable, (PICTURES, LABELS))
        rate = fluid.dygraph.PiecewiseDecay([STEPS + 1], [0.01, 0.002], begin=0)
        optimizer = fluid.optimizer.Momentum(rate, 0.9, parameter_list=model.parameters())

        def train():
            for _ in range(STEPS):
                loss = layers.mean(layers.cross_entropy(model(pictures), labels))
                loss.backward()
                optimizer.minimize(loss)
                model.clear_gradients()
            model.eval()
            outputs = model(pictures).numpy()
            model.train()
            return flat([loss.numpy(), outputs])

        if command == "write":
            train()
            for part in model, optimizer:
                fluid.save_dygraph(part.state_dict(), f"{folder}/model")
        else:
            for part, state in zip((model, optimizer), fluid.load_dygraph(f"{folder}/model")):  # noqa: B905
                part.set_dict(state)
        return {"resumed from save_dygraph": train()}


def main(command, folder, out):
    static = write_static if command == "write" else read_static
    results = {body.__name__: static(body, f"{folder}/{body.__name__}") for body in (convolutional, recurrent)}
    results["dygraph"] = dygraph(command, f"{folder}/dygraph")
    with open(out, "w", encoding="ascii") as file:
        json.dump({f"{net}: {title}": values for net in results for title, values in results[net].items()}, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
