"""Programs, names, scopes, feeding and fetching, executors and initialisers."""

import numpy as np
import paddle
import paddle.fluid as fluid
import paddle.fluid.layers as L
from kit import (
    X,
    about,
    batch,
    case,
    check,
    executor,
    fetch,
    forward,
    get,
    ints,
    parameters,
    place,
    put,
    randn,
    rejects,
    start,
    state,
    steps,
    train,
    weights,
)


def inventory(program=None):
    return [(p.name, tuple(p.shape), p.trainable) for p in parameters(program)]


def persistables():
    return sorted(v.name for v in fluid.default_main_program().list_vars() if fluid.io.is_persistable(v))


def classifier():
    x, y = fluid.data("x", [None, 3], "float32"), fluid.data("y", [None, 1], "int64")
    loss = L.mean(L.cross_entropy(L.fc(x, 4, act="softmax"), y))
    fluid.optimizer.SGD(0.5).minimize(loss)
    start()
    return [x, y], loss


def samples(count=7):
    rows = [(randn(3), int(ints(4, 1)[0])) for _ in range(count)]
    return lambda: iter(rows)


# Names and shapes while building


@case
def automatic_parameter_names():
    image = L.batch_norm(L.conv2d(fluid.data("image", [None, 3, 8, 8]), 4, 3))
    image = L.conv2d_transpose(L.conv2d(image, 4, 1, groups=2, bias_attr=False), 2, filter_size=2)
    L.layer_norm(L.fc([L.fc(image, 5), L.embedding(fluid.data("ids", [None, 1], "int64"), [9, 2])], 6))
    return {"parameters": inventory()}


@case
def given_parameter_names():
    x = fluid.data("x", [None, 3])
    L.fc(x, 2, name="head")
    L.fc(x, 2, param_attr="w", bias_attr=fluid.ParamAttr(name="b", trainable=False))
    L.fc(x, 2, name="head")
    L.batch_norm(L.fc(x, 2), name="norm", moving_mean_name="mean")
    return {"parameters": inventory()}


@case
def recurrent_parameter_names():
    words, padded = fluid.data("words", [None, 12], lod_level=1), fluid.data("padded", [None, 5, 2])
    L.dynamic_lstm(words, 12)
    L.dynamic_gru(words, 4)
    L.sequence_conv(words, 2)
    L.rnn(L.GRUCell(3), padded)
    L.rnn(L.GRUCell(3), padded)
    L.rnn(L.LSTMCell(3), padded)
    return {"parameters": inventory()}


@case
def optimizer_state_names():
    loss = L.mean(L.fc(fluid.data("x", [None, 3]), 2, bias_attr=False))
    fluid.optimizer.Adam(0.1).minimize(loss)
    fluid.optimizer.Momentum(L.exponential_decay(0.1, 2, 0.5), 0.9).minimize(
        L.mean(L.fc(fluid.data("y", [None, 3]), 2))
    )
    return {"persistable": persistables()}


@case
def unique_name():
    generate = fluid.unique_name.generate
    names = [generate("a"), generate("a"), generate("b")]
    with fluid.unique_name.guard():
        names.append(generate("a"))
    with fluid.unique_name.guard("inner/"):
        names.append(generate("a"))
    return {"names": [*names, generate("a")]}


@case
def program_guard_keeps_name_counters():
    outer, inner, startup = fluid.default_main_program(), fluid.Program(), fluid.Program()
    L.fc(fluid.data("x", [None, 3]), 2)
    with fluid.program_guard(inner, startup), fluid.name_scope("ignored"):
        switched = fluid.default_main_program() is inner and fluid.default_startup_program() is startup
        L.fc(fluid.data("x", [None, 3]), 4)
    return {
        "switched": switched,
        "restored": fluid.default_main_program() is outer,
        "outer": inventory(),
        "inner": inventory(inner),
    }


@case
def data_declarations():
    declared = [
        L.data("a", [3]),
        L.data("b", [3], append_batch_size=False),
        L.data("c", [-1, 3]),
        L.data("d", [1], dtype="int64", lod_level=1),
        fluid.data("e", [None, 3]),
        fluid.data("f", [2, None], "int32"),
    ]
    kinds = fluid.core.VarDesc.VarType
    return {
        "declared": [(v.name, v.shape, v.lod_level, v.stop_gradient, v.persistable) for v in declared],
        "dtypes": [declared[0].dtype == kinds.FP32, declared[3].dtype == kinds.INT64, declared[5].dtype == kinds.INT32],
    }


@case
def shapes_are_known_while_building():
    image, text = fluid.data("image", [None, 3, 9, 8]), fluid.data("text", [None, None, 6])
    conv = L.conv2d(image, 4, 3, stride=2, padding=1)
    built = {
        "conv": conv,
        "pool": L.pool2d(conv, 2, pool_stride=2),
        "flatten": L.flatten(conv),
        "reshape": L.reshape(conv, [-1, 4, 20]),
        "reshape_zero": L.reshape(conv, [0, 4, 20]),
        "transpose": L.transpose(conv, [0, 2, 3, 1]),
        "mean": L.mean(conv),
        "concat": L.concat([conv, conv], 1),
        "reduce": L.reduce_sum(text, 1),
        "fc": L.fc(text, 2, num_flatten_dims=2),
        "split": L.split(text, 2)[0],
        "unsqueeze": L.unsqueeze(text, [1]),
        "matmul": L.matmul(text, text, transpose_y=True),
        "index": conv[:, 0],
        "embedding": fluid.embedding(fluid.data("ids", [None, None], "int64"), [5, 2]),
    }
    return {name: var.shape for name, var in built.items()}


@case
def fc_rejects_unknown_flattened_dims():
    text = fluid.data("text", [None, None, 6])
    return {"per step": L.fc(text, 2, num_flatten_dims=2).shape, "default": rejects(L.fc, text, 2)}


@case
def block_lookup():
    out, block = L.fc(fluid.data("x", [None, 3]), 2, act="relu"), fluid.default_main_program().global_block()
    return {
        "name": out.name,
        "same": block.var(out.name).shape,
        "has": [block.has_var("fc_0.w_0"), block.has_var("absent")],
        "absent": rejects(block.var, "absent"),
        "program": out.block.program is fluid.default_main_program(),
        "is_parameter": [fluid.io.is_parameter(block.var(name)) for name in ("fc_0.w_0", "x")],
        "printable": "fc_0.w_0" in str(fluid.default_main_program()),
    }


# Cloning and sharing


@case
def clone_for_test_before_minimize():
    normal = L.batch_norm(L.fc(batch(randn(6, 3)), 4, bias_attr=False))
    dropped = L.dropout(normal, 0.25)
    test = fluid.default_main_program().clone(for_test=True)
    train(L.mean(L.square(normal - 1)), fluid.optimizer.SGD(0.3))
    return dict(steps(2, test, out=dropped), **weights())


@case
def clone_for_test_after_minimize_does_not_train():
    loss = L.mean(L.square(L.batch_norm(L.fc(batch(randn(6, 3)), 4))))
    fluid.optimizer.Momentum(0.1, 0.9).minimize(loss)
    start()
    return dict(steps(2, fluid.default_main_program().clone(for_test=True), loss=loss), **weights())


@case
def clone_is_independent():
    hidden = L.fc(batch(randn(4, 3)), 2)
    copy = fluid.default_main_program().clone()
    trained = train(L.mean(L.square(L.fc(hidden, 2))), fluid.optimizer.SGD(0.2), 2)
    return dict(steps(2, copy, hidden=hidden), loss=trained["loss"], parameters=inventory(copy))


@case
def programs_share_parameters_by_name():
    def build():
        with fluid.unique_name.guard():
            return L.mean(L.square(L.fc(fluid.data("x", [None, 3]), 2)))

    loss, test, data = build(), fluid.Program(), {"x": randn(4, 3)}
    fluid.optimizer.SGD(0.2).minimize(loss)
    with fluid.program_guard(test, fluid.default_startup_program()):
        test_loss = build()
    start()

    def run(program, target):
        return executor().run(program, feed=data, fetch_list=[target])[0]

    return {"before": run(test, test_loss), "train": run(None, loss), "after": run(test, test_loss)}


@case
def program_grows_after_it_has_run():
    hidden = L.fc(X(2, 3), 2)
    return dict(forward(first=hidden), **fetch(second=L.tanh(hidden)))


# Scopes, feeding and fetching


@case
def scopes_hold_separate_weights():
    out, other = L.fc(X(2, 3), 2), fluid.core.Scope()
    start()
    with fluid.scope_guard(other):
        empty = fluid.global_scope().find_var("fc_0.w_0") is None
        start()
        put("fc_0.w_0", randn(3, 2))
    return dict(fetch(outer=out), empty=empty, other=executor().run(feed=state.feeds, fetch_list=[out], scope=other)[0])


@case
def startup_must_run_and_resets():
    loss = L.mean(L.fc(X(2, 3), 1, param_attr=fluid.initializer.Constant(0.5)))
    fluid.optimizer.SGD(0.1).minimize(loss)
    result = {"without startup": rejects(fetch, loss=loss)}
    for name in ("first", "second"):
        executor().run(fluid.default_startup_program())
        result[name] = steps(2, loss=loss)["loss"]
    return result


@case
def places():
    gpu_ready = not state.gpu or (
        fluid.core.is_compiled_with_cuda() and isinstance(fluid.cuda_places()[0], fluid.CUDAPlace)
    )
    return {
        "CPU_NUM=1": [isinstance(p, fluid.CPUPlace) for p in fluid.cpu_places()],
        "three": len(fluid.cpu_places(3)),
        "cuda query": type(fluid.core.is_compiled_with_cuda()).__name__,
        "gpu ready": gpu_ready,
    }


@case
def fetch_forms():
    x = X(2, 3)
    out = L.fc(x, 2)
    start()

    def run(*targets):
        return executor().run(fluid.default_main_program(), state.feeds, list(targets))

    got = run(out, out.name, "fc_0.w_0", x)
    return dict(
        zip(["variable", "name", "parameter", "input"], got, strict=False),
        types=[type(got).__name__, type(got[0]).__name__],
        nothing=run(),
    )


@case
def fetching_sees_the_update_and_copies():
    loss = L.mean(L.square(L.fc(X(4, 3), 2)))
    fluid.optimizer.SGD(0.3).minimize(loss)
    start()
    (first,) = executor().run(feed=state.feeds, fetch_list=["fc_0.w_0"])
    executor().run(feed=state.feeds)
    return {"first": first, "trained without fetching": get("fc_0.w_0")}


@case
def feeds_are_checked():
    out = fluid.data("x", [None, 3]) * 2

    def run(**feed):
        return executor().run(feed=feed, fetch_list=[out])[0]

    return {
        "missing": rejects(run),
        "one row": run(x=randn(1, 3)),
        "four rows": run(x=randn(4, 3)),
        "width": rejects(run, x=randn(2, 4)),
        "float64": rejects(run, x=np.ones((2, 3))),
    }


@case
def layers_data_is_not_checked():
    out = L.fc(L.data("x", [1, 2, 2]), 2)
    start()
    return {"out": executor().run(feed={"x": randn(3, 4)}, fetch_list=[out])[0]}


@case
def data_feeder_converts_and_reshapes():
    image, label = fluid.data("image", [None, 1, 2, 2]), L.data("label", [1], dtype="int64")
    feed = fluid.DataFeeder([image, "label"], place()).feed([(randn(4).astype("float64"), 3), ([1, 2, 3, 4], 0)])
    return dict(
        zip(["image", "label"], executor().run(feed=feed, fetch_list=[image * 1, label + 1]), strict=False),
        keys=sorted(feed),
    )


@case
def data_feeder_builds_lod():
    column, flat = L.data("column", [1], dtype="int64", lod_level=1), fluid.data("flat", [None], "int64", lod_level=1)
    nested = L.data("nested", [1], lod_level=2)
    feed = fluid.DataFeeder([column, flat, nested], place()).feed(
        [([1, 2, 3], [4], [[0.5], [1.5, 2.5]]), ([4], [5, 6], [[3.5]])]
    )
    return dict(
        {name: np.array(t) for name, t in feed.items()},
        lengths={name: t.recursive_sequence_lengths() for name, t in feed.items()},
    )


@case
def data_loader_sample_generator():
    inputs, loss = classifier()
    result = {}
    for name, options in (("default drops last", {}), ("keeps last", {"drop_last": False})):
        loader = fluid.io.DataLoader.from_generator(feed_list=inputs, capacity=4)
        loader.set_sample_generator(samples(), batch_size=3, places=place(), **options)
        result[name] = np.stack([executor().run(feed=data, fetch_list=[loss])[0] for data in loader()])
    return result


@case
def data_loader_sample_list_generator():
    inputs, loss = classifier()
    loader = fluid.io.DataLoader.from_generator(feed_list=inputs, capacity=4, use_double_buffer=True)
    loader.set_sample_list_generator(paddle.batch(samples(), 3), places=[place()])
    return {
        "two epochs": np.stack([executor().run(feed=data, fetch_list=[loss])[0] for _ in range(2) for data in loader])
    }


@case
def data_loader_yields_a_dict_per_place():
    inputs, _ = classifier()
    batches = [(randn(n, 3), ints(4, n, 1)) for n in (2, 5)]
    loader = fluid.io.DataLoader.from_generator(feed_list=inputs, capacity=4)
    loader.set_batch_generator(lambda: iter(batches), places=[place()])
    got = list(loader())
    return {
        "keys": [[sorted(feed) for feed in data] for data in got],
        "x": np.array(got[0][0]["x"]),
        "y": np.array(got[1][0]["y"]),
    }


@case
def data_loader_start_until_eof():
    x = fluid.data("x", [None, 3])
    loader = fluid.io.DataLoader.from_generator(feed_list=[x], capacity=4, iterable=False)
    total, batches, seen = L.reduce_sum(x), [[randn(2, 3)] for _ in range(3)], []
    loader.set_batch_generator(lambda: iter(batches))
    exe = executor()
    for _ in range(2):
        loader.start()
        try:
            while len(seen) < 20:
                seen.append(exe.run(fetch_list=[total])[0])
        except fluid.core.EOFException:
            loader.reset()
    return {"totals": np.stack(seen)}


@case
def py_reader():
    inputs, loss = classifier()
    reader = fluid.io.PyReader(feed_list=inputs, capacity=4, iterable=True)
    reader.decorate_sample_list_generator(paddle.batch(samples(), 4), places=place())
    return {"loss": np.stack([executor().run(feed=data, fetch_list=[loss])[0] for data in reader()])}


@case
def compiled_program():
    _, loss = classifier()
    main, data = fluid.default_main_program(), {"x": randn(4, 3), "y": ints(4, 4, 1)}
    parallel = fluid.CompiledProgram(main).with_data_parallel(
        loss_name=loss.name,
        build_strategy=fluid.BuildStrategy(),
        exec_strategy=fluid.ExecutionStrategy(),
        places=[place()],
    )
    exe = executor()
    losses = [
        exe.run(program, feed=data, fetch_list=[loss])[0]
        for program in (fluid.CompiledProgram(main), parallel, parallel)
    ]
    return dict(weights(), loss=np.stack(losses))


@case
def parallel_executor():
    _, loss = classifier()
    exe = fluid.ParallelExecutor(use_cuda=state.gpu, loss_name=loss.name, main_program=fluid.default_main_program())
    data = {"x": randn(4, 3), "y": ints(4, 4, 1)}
    return dict(loss=np.stack([exe.run(feed=data, fetch_list=[loss.name])[0] for _ in range(3)]), **weights())


# Gradients


@case
def stop_gradient_freezes_what_is_behind():
    hidden = L.fc(batch(randn(4, 3)), 3, act="tanh")
    hidden.stop_gradient = True
    return train(
        L.mean(L.square(L.fc(hidden, 2))), fluid.optimizer.SGD(0.3, regularization=fluid.regularizer.L2Decay(0.1))
    )


@case
def stop_gradient_cuts_one_path():
    x = X(2, 3)
    frozen = L.tanh(x)
    frozen.stop_gradient = True
    return check(out=x * frozen + x)


@case
def gradients():
    x, y = X(2, 3), X(2, 3)
    middle = L.tanh(x)
    dx, dy = fluid.gradients([middle * y + x], [x, y])
    return forward(dx=dx, dy=dy, dmiddle=middle.name + "@GRAD")


@case
def gradients_with_target_gradients():
    x = X(2, 3)
    return forward(dx=fluid.gradients(L.softmax(x), x, target_gradients=L.assign(randn(2, 3)))[0])


# Initialisers and metrics


def initial(initializer, *shape):
    name = L.create_parameter(list(shape), "float32", default_initializer=initializer).name
    executor().run(fluid.default_startup_program())
    return get(name)


def spread(name, values, std, bound=None):
    result = {
        name + " mean": about(values.mean(), 0, 0.012 * std),
        name + " std": about(values.std(), std, 0.008 * std),
    }
    if bound:
        result[name + " bound"] = about(np.abs(values).max(), bound, 0.002 * bound)
    return result


@case
def exact_initializers():
    L.layer_norm(
        L.batch_norm(
            L.fc(fluid.data("x", [None, 2]), 3, param_attr=fluid.initializer.NumpyArrayInitializer(randn(2, 3)))
        )
    )
    return dict(constant=initial(fluid.initializer.Constant(0.25), 2, 2), **weights())


@case
def default_initializers():
    L.fc(fluid.data("x", [None, 400]), 600)
    L.conv2d(fluid.data("image", [None, 100, 4, 4]), 300, 3)
    L.embedding(fluid.data("ids", [None, 1], "int64"), [2000, 120])
    executor().run(fluid.default_startup_program())
    return dict(
        spread("fc", get("fc_0.w_0"), (2 / 1000) ** 0.5, (6 / 1000) ** 0.5),
        **spread("conv", get("conv2d_0.w_0"), (2 / 900) ** 0.5),
        **spread("embedding", get("embedding_0.w_0"), (2 / 2120) ** 0.5, (6 / 2120) ** 0.5),
    )


@case
def random_initializers():
    init = fluid.initializer
    return dict(
        spread("uniform", initial(init.Uniform(-0.3, 0.3), 500, 500), 0.3 / 3**0.5, 0.3),
        **spread("normal", initial(init.Normal(0.0, 2.0), 500, 500), 2.0),
        **spread("truncated", initial(init.TruncatedNormal(0.0, 0.5), 500, 500), 0.5 * 0.8796, 1.0),
    )


@case
def fan_initializers():
    init = fluid.initializer
    return dict(
        spread("xavier", initial(init.Xavier(uniform=False), 300, 100, 3, 3), (2 / 3600) ** 0.5),
        **spread("msra conv", initial(init.MSRA(), 300, 100, 3, 3), (2 / 900) ** 0.5, (6 / 900) ** 0.5),
        **spread("msra fc", initial(init.MSRA(uniform=False), 300, 800), (2 / 300) ** 0.5),
    )


@case
def random_seed_repeats():
    def draw(seed):
        with fluid.program_guard(fluid.Program(), fluid.Program()):
            fluid.default_startup_program().random_seed = seed
            return initial(fluid.initializer.Normal(), 20)

    return {
        "same seed": np.array_equal(draw(90), draw(90)),
        "other seed": np.array_equal(draw(90), draw(91)),
        "no seed": np.array_equal(draw(0), draw(0)),
    }


@case
def accuracy_metric():
    metric = fluid.metrics.Accuracy()
    metric.update(value=0.5, weight=10)
    metric.update(value=0.8, weight=30)
    mixed = float(metric.eval())
    metric.reset()
    metric.update(value=0.25, weight=4)
    return {"mixed": mixed, "after reset": float(metric.eval())}
