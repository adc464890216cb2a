from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import demitasse as dm
from demitasse.paddle import fluid, v2

WORDS = np.array([1, 2, 3, 4, 5])


def test_fluid_keeps_its_names_and_leaves_the_global_scope_alone(fluid_folder):
    with fluid.scope_guard(scope := fluid.Scope()):
        model = dm.open_model("apart/__model__")
    assert {"conv2d_0.w_0", "batch_norm_0.w_1", "fc_0.b_0"} <= model.named_variables().keys()
    assert model.inputs == {"image": ((dm.UNKNOWN, 3, 6, 6), "float32")}
    assert scope.find_var("conv2d_0.w_0") is None
    Path("apart/fc_0.b_0").unlink()
    with pytest.raises(dm.MissingFileError, match=r"no file for fc_0\.b_0"):
        dm.open_model("apart")


def test_two_combined_files_need_a_choice(fluid_combined):
    Path("joined/c").write_bytes(Path("joined/b").read_bytes())
    with pytest.raises(dm.ArgumentError, match="has b, c; choose one with --weights"):
        dm.open_model("joined")
    assert_allclose(dm.open_model("joined", "joined/c")(fluid_combined.pictures), fluid_combined.expected, atol=1e-6)


def test_fluid_sequences_and_loops(save_fluid, cli):
    def build():
        rows = fluid.embedding(fluid.data("words", [None], "int64", lod_level=1), (6, 4))
        rnn = fluid.layers.DynamicRNN()
        with rnn.block():
            row, state = rnn.step_input(rows), rnn.memory(shape=[3])
            rnn.update_memory(state, new := fluid.layers.fc([row, state], 3, act="tanh"))
            rnn.output(new)
        return [steps := rnn(), fluid.layers.sequence_last_step(steps)]

    expected = save_fluid("rnn", build, {"words": fluid.create_lod_tensor(WORDS, [[2, 3]], fluid.CPUPlace())})
    steps, last = dm.open_model("rnn")(dm.Ragged(WORDS, [[0, 2, 5]])).values()
    assert_allclose(steps.rows, np.array(expected[0]), atol=1e-6)
    assert_allclose(last, np.array(expected[1]), atol=1e-6)
    status, out, _ = cli("inspect", "rnn")
    assert status == 0 and "1x3" in out


def test_v2_sequences_groups_sparse_inputs_and_costs(cli):
    def build():
        rows = v2.layer.embedding(v2.layer.data("words", v2.data_type.integer_value_sequence(6)), 4)

        def step(row):
            return v2.layer.fc([row, v2.layer.memory("state", 3)], 3, name="state")

        last = v2.layer.last_seq(v2.layer.recurrent_group(step, rows))
        tags = v2.layer.data("tags", v2.data_type.sparse_binary_vector(4))
        return v2.layer.fc([last, tags], 2, act=v2.activation.Softmax(), name="out")

    def cost():
        return v2.layer.classification_cost(build(), v2.layer.data("label", v2.data_type.integer_value(2)))

    parameters = v2.parameters.create(output := build())
    with open("rnn.tar", "wb") as tar, open("rnn", "wb") as topology:
        parameters.to_tar(tar)
        v2.topology.Topology(output).serialize_for_inference(topology)
    model = dm.open_model("rnn.tar", net=cost)
    assert (list(model.inputs), model.outputs) == (["words", "tags"], ("out",))
    found = model(dm.Ragged(WORDS, [[0, 2, 5]]), [[1, 0, 0, 1], [0, 1, 0, 0]])
    assert_allclose(found, v2.infer(output, parameters, [([1, 2], [0, 3]), ([3, 4, 5], [1])]), atol=1e-6)
    with pytest.raises(dm.ShapeError, match="words needs a Ragged of 1 level"):
        model(WORDS, np.zeros((2, 4)))
    with pytest.raises(dm.ArgumentError, match="already"):  # the process's own graph is as it was
        build()
    assert cli("inspect", "rnn.tar", "--net", "rnn")[0] == 0


def test_a_v2_function_is_checked(v2_function):
    Path("bad.py").write_text("def needs(x): pass\ndef fails():\n    return {}['key']\ndef number(): return 3")
    for name, message in {
        "other": "no function `other`",
        "needs": "needs arguments",
        "fails": "line 3: KeyError",
        "number": "needs a layer",
    }.items():
        with pytest.raises(dm.DemitasseError, match=message):
            dm.open_model("net.tar", net=f"bad.py:{name}")
