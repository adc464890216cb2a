import contextlib
import random

import numpy as np
import paddle
from kit import BATCH, COUNT, LABELS, PICTURES, RANK, SENTENCES, TESTED, case, error_of, flat, trained, warnings_of
from paddle import fluid
from paddle.fluid import dygraph, layers
from paddle.fluid.incubate.fleet.base import role_maker
from paddle.fluid.incubate.fleet.collective import fleet

SAMPLES = list(zip(PICTURES, LABELS.tolist(), strict=True))
PLACE = fluid.CPUPlace()


def convolved(width=4):
    x = fluid.data("x", [None, 1, 6, 6])
    return x, layers.pool2d(layers.conv2d(x, width, 3, act="tanh"), 2, pool_stride=2)


def recurrent():
    x = fluid.data("x", [None, 1], "int64", lod_level=1)
    hidden, _ = layers.dynamic_lstm(layers.fc(layers.embedding(x, [20, 4], is_sparse=True), 16), 16)
    return x, layers.sequence_pool(hidden, "max")


def mixed():
    """After the mean, ranks can go on with their shares. After the running sum they cannot."""
    x, features = convolved()
    return x, layers.cumsum(features - layers.reduce_mean(features, 0, keep_dim=True), axis=0)


def momentum(**options):
    decay, clip = fluid.regularizer.L2Decay(0.05), fluid.clip.GradientClipByGlobalNorm(0.3)
    return fluid.optimizer.Momentum(0.2, 0.9, regularization=decay, grad_clip=clip, **options)


class Model:
    def __init__(self, features, optimizer):
        self.main, self.executor = fluid.default_main_program(), fluid.Executor(PLACE)
        fluid.default_startup_program().random_seed = self.main.random_seed = 1 + RANK
        (x, self.hidden), label = features(), fluid.data("label", [None, 1], "int64")
        scores = layers.fc(self.hidden, 3, act="softmax")
        loss = layers.mean(layers.cross_entropy(scores, label))
        self.fetches, self.test = [loss, layers.accuracy(scores, label), scores], self.main.clone(for_test=True)
        optimizer.minimize(loss)
        self.feed = fluid.DataFeeder([x, label], PLACE).feed
        random.seed(RANK)
        self.executor.run(fluid.default_startup_program())

    def weights(self):
        return [np.array(fluid.global_scope().find_var(w.name).get_tensor()) for w in self.main.all_parameters()]

    def run(self, reader, program=None):
        return [flat(self.executor.run(program, self.feed(batch), self.fetches)) for batch in reader()]

    def fitted(self, samples=SAMPLES, program=None):
        shuffled = paddle.batch(paddle.reader.shuffle(lambda: iter(samples), 100), BATCH)

        def train():
            told = self.run(shuffled, program) + self.run(shuffled, program)
            return told + self.run(in_order(samples[:TESTED]), self.test)

        return trained(self.weights, train)


@contextlib.contextmanager
def model_of(features=convolved, optimizer=momentum):
    programs = fluid.program_guard(fluid.Program(), fluid.Program())
    with programs, fluid.scope_guard(fluid.Scope()), fluid.unique_name.guard():
        yield Model(features, optimizer())


def in_order(samples=SAMPLES, size=BATCH):
    return paddle.batch(lambda: iter(samples), size)


@case
def train():
    with model_of() as model:
        return model.fitted()


@case
def fewer_samples_than_ranks():
    with model_of() as model:
        return model.fitted(SAMPLES[: BATCH + 2])


@case
def sequences_and_a_sparse_table():
    with model_of(recurrent, lambda: fluid.optimizer.SGD(0.5)) as model:
        return model.fitted(list(zip(SENTENCES, LABELS.tolist(), strict=True)))


@case
def with_data_parallel():
    with model_of() as model:
        return model.fitted(program=fluid.CompiledProgram(model.main).with_data_parallel(model.fetches[0].name))


@case
def mixing_samples():
    with model_of(mixed) as model:
        result = {}
        result["warnings"] = warnings_of(lambda: result.update(model.fitted()))
        return result


@case
def two_losses():
    """The second's gradient is ready before the first's has come back."""
    with fluid.program_guard(fluid.Program(), fluid.Program()), fluid.scope_guard(fluid.Scope()):
        x, executor = fluid.data("x", [None, 36]), fluid.Executor(PLACE)
        weights = [
            layers.create_parameter([36], "float32", default_initializer=fluid.initializer.Constant(RANK + start))
            for start in (1, 2)
        ]
        losses = [layers.mean(layers.square(x * weights[0])), layers.mean(layers.square(weights[1]))]
        for loss, weight in zip(losses, weights, strict=True):
            fluid.optimizer.SGD(1).minimize(loss, parameter_list=[weight])
        executor.run(fluid.default_startup_program())
        return trained(
            lambda: [np.array(fluid.global_scope().find_var(w.name).get_tensor()) for w in weights],
            lambda: [flat(executor.run(feed={"x": PICTURES.reshape(-1, 36)}, fetch_list=losses)) for _ in range(3)],
        )


def saving(features, name):
    with model_of(features) as model:
        model.run(in_order())
        fluid.io.save_persistables(model.executor, f"{name}-{COUNT}")
        model.run(in_order())
        return flat(model.weights())


@case
def exact_resume():
    def normalized():
        x, features = convolved()
        return x, layers.batch_norm(features)

    whole = saving(normalized, "fluid-exact")
    with model_of(normalized) as model:
        fluid.io.load_persistables(model.executor, f"fluid-exact-{COUNT}")
        model.run(in_order())
        return whole, flat(model.weights())


@case
def resume_from_two():
    saving(convolved, "fluid")
    with model_of() as model:
        fluid.io.load_persistables(model.executor, "fluid-2")
        return trained(model.weights, lambda: model.run(in_order()))


@case
def dropout_mask():
    def dropped():
        x, features = convolved(16)
        return x, layers.dropout(features, 0.5)

    with model_of(dropped) as model:
        (kept,) = model.executor.run(feed=model.feed(SAMPLES[:BATCH]), fetch_list=[model.hidden])
        return np.split(kept != 0, COUNT)[RANK]


@case
def different_nets():
    with model_of(lambda: convolved(4 + RANK)) as model:
        return error_of(lambda: model.run(in_order()))


@case
def own_test_data():
    with model_of() as model:
        model.run(in_order())
        return warnings_of(lambda: model.run(in_order(SAMPLES[RANK:][: 2 * BATCH]), model.test))


def dealt():
    return fluid.contrib.reader.distributed_batch_reader(in_order(size=BATCH // COUNT))


def dygraph_alone():
    with dygraph.guard():
        net = dygraph.Linear(36, 3)
        loss = layers.mean(net(dygraph.to_variable(PICTURES.reshape(-1, 36))))
        loss.backward()
        return error_of(lambda: momentum(parameter_list=net.parameters()).minimize(loss))


def data_parallel(wrap=lambda step: step):
    with dygraph.guard():
        fluid.default_main_program().random_seed = fluid.default_startup_program().random_seed = 1 + RANK
        net = dygraph.parallel.DataParallel(dygraph.Linear(36, 3, act="softmax"), dygraph.parallel.prepare_context())
        optimizer = momentum(parameter_list=net.parameters())

        @wrap
        def step(x, label):
            loss = net.scale_loss(layers.mean(layers.cross_entropy(net(x), label)))
            loss.backward()
            net.apply_collective_grads()
            optimizer.minimize(loss)
            net.clear_gradients()

        def train():
            for batch in list(dealt()())[:2] * 2:
                x, label = map(np.array, zip(*batch, strict=True))
                step(dygraph.to_variable(x.reshape(-1, 36)), dygraph.to_variable(label[:, None]))
            return [0]

        return trained(lambda: [w.numpy() for w in net.parameters()], train)


def compiled_data_parallel():
    return data_parallel(dygraph.compile)


class TwoHeads(dygraph.Layer):
    def __init__(self):
        super().__init__()
        self.left, self.right = dygraph.Linear(36, 3), dygraph.Linear(36, 3)

    def forward(self, x, side):
        return getattr(self, side)(x)


def different_heads():
    with dygraph.guard():
        net = dygraph.parallel.DataParallel(TwoHeads(), dygraph.parallel.prepare_context())
        layers.mean(net(dygraph.to_variable(PICTURES.reshape(-1, 36)), "right" if RANK else "left")).backward()
        return error_of(net.apply_collective_grads)


def unwrapped_layer():
    with dygraph.guard():
        net, head = dygraph.parallel.DataParallel(dygraph.Linear(36, 4), None), dygraph.Linear(4, 3)
        optimizer = momentum(parameter_list=net.parameters() + head.parameters())
        loss = layers.mean(head(net(dygraph.to_variable(PICTURES.reshape(-1, 36)))))
        loss.backward()
        net.apply_collective_grads()
        return warnings_of(lambda: optimizer.minimize(loss))


def transpiled(mode="nccl2", joined=",".join):
    config, endpoints = fluid.DistributeTranspilerConfig(), [f"127.0.0.1:{6170 + rank}" for rank in range(COUNT)]
    config.mode = mode
    with model_of() as model:
        fluid.DistributeTranspiler(config).transpile(RANK, trainers=joined(endpoints), current_endpoint=endpoints[RANK])
        executor = fluid.ParallelExecutor(False, model.fetches[0].name, num_trainers=COUNT, trainer_id=RANK)

        def train():
            for start in 0, BATCH:
                executor.run([], model.feed(SAMPLES[start:][RANK:BATCH:COUNT]))
            return [0]

        return trained(model.weights, train)


def transpiled_collective():
    return transpiled("collective", list)


def collective_fleet():
    fleet.init(role_maker.PaddleCloudRoleMaker(is_collective=True))
    with model_of(optimizer=lambda: fleet.distributed_optimizer(momentum())) as model:
        return trained(model.weights, lambda: model.run(lambda: list(dealt()())[:2], fleet.main_program) and [0])


# These come last: a script that has once asked for its rank divides its data by itself.
WITH_OWN_BATCHES = [transpiled, transpiled_collective, collective_fleet]
WITH_OWN_BATCHES += [dygraph_alone, data_parallel, compiled_data_parallel, different_heads, unwrapped_layer]
