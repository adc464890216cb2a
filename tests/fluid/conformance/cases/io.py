"""Reading files written by PaddlePaddle 1.8.5 (fixtures.zip), and writing the same formats."""

import os
import pickle
from pathlib import Path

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
    imperative,
    ints,
    isolated,
    layer_state,
    parameters,
    place,
    put,
    randn,
    rejects,
    seed_layer,
    seeded,
    start,
    steps,
    tensor,
    unpack_fixtures,
    weights,
)


def network(head="head", classes=3):
    conv = L.conv2d(
        batch(seeded("images").randn(4, 1, 4, 4).astype("float32")), 2, 3, bias_attr=False, name="body_conv"
    )
    return L.fc(L.dropout(L.batch_norm(conv, act="relu", name="body_norm"), 0.0), classes, act="softmax", name=head)


def trainable_network(**options):
    out = network(**options)
    loss = L.mean(L.cross_entropy(out, batch(np.array([[0], [1], [1], [0]], "int64"))))
    fluid.optimizer.Adam(0.05).minimize(loss)
    start()
    return out, loss


def body():
    return [p for p in parameters() if p.name.startswith("body")]


def dygraph_model():
    model = seed_layer(
        fluid.dygraph.Sequential(
            fluid.dygraph.Linear(3, 4, bias_attr=False), fluid.dygraph.BatchNorm(4), fluid.dygraph.Linear(4, 2)
        )
    )
    return model, fluid.optimizer.Adam(0.05, parameter_list=model.parameters())


def dygraph_steps(model, optimizer):
    losses = []
    for _ in range(2):
        loss = L.mean(L.square(model(tensor(seeded("rows").randn(5, 3).astype("float32"), False)) - 1))
        loss.backward()
        optimizer.minimize(loss)
        model.clear_gradients()
        losses.append(loss.numpy())
    return np.stack(losses)


def write_static():
    out, loss = trainable_network()
    steps(3, loss=loss)
    exe, main = executor(), fluid.default_main_program()
    fluid.io.save_params(exe, "params")
    fluid.io.save_persistables(exe, "persistables")
    fluid.io.save_params(exe, "combined", filename="params")
    fluid.io.save_persistables(exe, "combined", filename="persistables")
    fluid.io.save_vars(exe, "combined", vars=body(), filename="body")
    fluid.save(main, "pickled/model")
    fluid.io.save_inference_model("inference", ["x0"], [out], exe)
    fluid.io.save_inference_model(
        "inference_combined", ["x0"], [out], exe, model_filename="__model__", params_filename="weights"
    )


def write_sequence_model():
    words = L.fc(L.embedding(feed(ints(7, 5, 1), [[2, 3]]), [7, 3]), 8)
    pooled = [L.sequence_last_step(L.dynamic_lstm(words, 8)[0]), fluid.nets.sequence_conv_pool(words, 2, 3, act="tanh")]
    hidden = L.concat([*pooled, batch(randn(2, 1))], 1)
    out = L.fc(hidden, 2, act="softmax")
    start()
    fluid.io.save_inference_model(
        "inference_sequence", ["x0", "x1"], [out, hidden], executor(), params_filename="weights"
    )


def write_image_model():
    stem = L.pool2d(L.conv2d(batch(randn(1, 2, 8, 8)), 4, 3, padding=1, act="relu"), 3, "max", 2, 1)
    block = L.elementwise_add(stem, L.batch_norm(L.conv2d(stem, 4, 3, padding=1, groups=2)), act="relu")
    features = L.reshape(L.pool2d(block, pool_type="avg", global_pooling=True), [-1, 4])
    out = L.l2_normalize(L.fc(L.dropout(features, 0.4), 3), 1)
    start()
    fluid.io.save_inference_model("inference_image", ["x0"], [out], executor(), params_filename="weights")


def write_dygraph():
    with fluid.dygraph.guard(place()):
        model, optimizer = dygraph_model()
        dygraph_steps(model, optimizer)
        fluid.save_dygraph(model.state_dict(), "dygraph/model")
        fluid.save_dygraph(optimizer.state_dict(), "dygraph/model")


def fixtures():
    unpack_fixtures(write_static, write_sequence_model, write_image_model, write_dygraph)


def resumed(load):
    """Load, then train on: the losses show whether the optimiser's state came back too."""
    fixtures()
    _, loss = trainable_network()
    load(executor(), fluid.default_main_program())
    return dict(weights(), **steps(3, loss=loss))


def other_network(**options):
    fixtures()
    network(**options)
    start()
    return fluid.default_main_program()


def infer(folder, *inputs, **names):
    program, feed_names, targets = fluid.io.load_inference_model(folder, executor(), **names)
    outputs = executor().run(program, feed=dict(zip(feed_names, inputs, strict=False)), fetch_list=targets)
    return dict({f"out{i}": out for i, out in enumerate(outputs)}, feeds=feed_names)


def unpickle(path):
    return pickle.loads(Path(path).read_bytes())


def file_bytes(path):
    return np.frombuffer(Path(path).read_bytes(), "uint8")


# Reading


@case
def load_params():
    return resumed(lambda exe, main: fluid.io.load_params(exe, "params"))


@case
def load_params_combined():
    return resumed(lambda exe, main: fluid.io.load_params(exe, "combined", main, filename="params"))


@case
def load_persistables():
    return resumed(lambda exe, main: fluid.io.load_persistables(exe, "persistables", main))


@case
def load_persistables_combined():
    return resumed(lambda exe, main: fluid.io.load_persistables(exe, "combined", filename="persistables"))


@case
def load_pickled():
    return resumed(lambda exe, main: fluid.load(main, "pickled/model"))


@case
def load_directory():
    return resumed(lambda exe, main: fluid.load(program=main, model_path="persistables", executor=exe))


@case
def load_needs_no_startup_given_an_executor():
    fixtures()
    out = network()
    fluid.load(fluid.default_main_program(), "pickled/model.pdparams", executor())
    return fetch(out=out)


@case
def load_vars_with_predicate():
    main = other_network(head="new_head", classes=5)
    fluid.io.load_vars(
        executor(), "params", main, predicate=lambda var: os.path.exists(os.path.join("params", var.name))
    )
    return weights()


@case
def load_vars_with_list():
    main = other_network()
    fluid.io.load_vars(executor(), "persistables", vars=[main.global_block().var("head.b_0")])
    return weights()


@case
def load_directory_into_different_network():
    fluid.load(other_network(head="new_head", classes=5), "persistables", executor())
    return weights()


@case
def load_var_list_into_different_network():
    fluid.load(other_network(classes=5), "combined/body", executor(), var_list=body()[::-1])
    return weights()


@case
def missing_variables_are_rejected():
    main, exe = other_network(head="new_head"), executor()
    return {
        "load_params": rejects(fluid.io.load_params, exe, "params"),
        "pickled": rejects(fluid.load, main, "pickled/model", exe),
        "no such path": rejects(fluid.load, main, "absent", exe),
        "directory": rejects(fluid.load, main, "params", exe),
    }


@case
def wrong_shapes_are_rejected():
    main, exe = other_network(classes=5), executor()
    return {
        "set_program_state": rejects(fluid.set_program_state, main, fluid.load_program_state("pickled/model")),
        "load_params": rejects(fluid.io.load_params, exe, "params"),
        "directory": rejects(fluid.load, main, "params", exe),
        "body only": rejects(fluid.io.load_vars, exe, "params", vars=body()),
    }


@case
def load_program_state():
    fixtures()
    return dict(
        fluid.load_program_state("pickled/model"),
        **{"directory " + k: v for k, v in sorted(fluid.load_program_state("params").items())},
    )


@case
def set_program_state_partially():
    main = other_network(classes=5)
    fluid.set_program_state(
        main, {k: v for k, v in fluid.load_program_state("params").items() if not k.startswith("head")}
    )
    return weights()


@case
def load_inference_model():
    fixtures()
    return infer("inference", randn(3, 1, 4, 4))


@case
def load_inference_model_combined():
    fixtures()
    return infer("inference_combined", randn(1, 1, 4, 4), model_filename="__model__", params_filename="weights")


@case
def load_inference_model_of_sequences():
    fixtures()
    words = fluid.create_lod_tensor(ints(7, 8, 1), [[4, 1, 3]], place())
    return infer("inference_sequence", words, randn(3, 1), params_filename="weights")


@case
def load_inference_model_of_images():
    fixtures()
    return infer("inference_image", randn(3, 2, 8, 8), params_filename="weights")


@case
def load_dygraph_and_resume():
    def resume():
        model, optimizer = dygraph_model()
        parameter_state, optimizer_state = fluid.load_dygraph("dygraph/model")
        model.set_dict(parameter_state)
        optimizer.set_dict(optimizer_state)
        return dict(parameter_state, loss=dygraph_steps(model, optimizer), optimizer_keys=sorted(optimizer_state))

    fixtures()
    return imperative(resume)


# Writing


@case
def saved_file_names():
    out, _ = trainable_network()
    exe = executor()
    fluid.io.save_params(exe, "new/params")
    fluid.io.save_persistables(exe, "new/persistables")
    fluid.io.save_vars(exe, "new/some", predicate=lambda var: var.name.endswith(".b_0"))
    fluid.io.save_inference_model("new/inference", ["x0"], [out], exe)
    fluid.save(fluid.default_main_program(), "new/pickled/model")
    return {folder: sorted(os.listdir("new/" + folder)) for folder in sorted(os.listdir("new"))}


@case
def saved_bytes():
    """Declared out of order: a combined file is sorted by name."""
    arrays = {
        "w": np.arange(6, dtype="float32").reshape(2, 3),
        "count": np.array([300], "int64"),
        "d": np.array([0.5, 2]),
    }
    for name, array in arrays.items():
        L.create_global_var(list(array.shape), 0, array.dtype.name, persistable=True, name=name)
    start()
    for name, array in arrays.items():
        put(name, array)
    fluid.io.save_persistables(executor(), "out")
    fluid.io.save_persistables(executor(), "out", filename="combined")
    return {name: file_bytes("out/" + name) for name in ("w", "count", "d", "combined")}


@case
def saved_pickles():
    trainable_network()
    fluid.save(fluid.default_main_program(), "model")
    return dict(unpickle("model.pdparams"), **unpickle("model.pdopt"), optimizer_keys=sorted(unpickle("model.pdopt")))


@case
def checkpoint_round_trip_keeps_the_schedule():
    def attempt(resume):
        rate = L.piecewise_decay([3], [0.2, 0.05])
        loss = L.mean(L.square(network()))
        fluid.optimizer.Momentum(rate, 0.9).minimize(loss)
        start()
        if resume:
            fluid.io.load_persistables(executor(), "checkpoint")
        result = steps(2, loss=loss, rate=rate)
        fluid.io.save_persistables(executor(), "checkpoint")
        return dict(result, head=get("head.w_0"))

    isolated(attempt, False)
    return isolated(attempt, True)


@case
def inference_model_round_trip():
    out, loss = trainable_network()
    steps(2, loss=loss)
    fluid.io.save_inference_model("model", ["x0"], out, executor())
    return isolated(infer, "model", randn(2, 1, 4, 4))


@dygraph_case
def save_dygraph_round_trip():
    model, optimizer = dygraph_model()
    dygraph_steps(model, optimizer)
    fluid.dygraph.save_dygraph(model.state_dict(), "out/model")
    copy, _ = dygraph_model()
    parameter_state, optimizer_state = fluid.dygraph.load_dygraph("out/model")
    copy.load_dict(parameter_state)
    return dict(
        layer_state(copy),
        files=os.listdir("out"),
        optimizer_state=optimizer_state,
        names=dict(unpickle("out/model.pdparams")["StructuredToParameterName@@"]),
    )
