"""The formats, damaged files, and inference models. test_loading.py has `fluid.load`."""

import errno
import os
import pickle
import pickletools
import zipfile
from pathlib import Path

import numpy as np
import pytest

from demitasse.core.errors import (
    ArgumentError,
    DataError,
    DemitasseWarning,
    DTypeError,
    MissingFileError,
    NonFiniteError,
    WriteError,
)
from demitasse.paddle import fluid
from demitasse.paddle.fluid import dygraph, io, layers
from demitasse.paddle.fluid.files.schema import ProgramMessage
from demitasse.paddle.unsupported import NotSupportedError

FIXTURES = Path(__file__).parent / "conformance/cases/fixtures.zip"
EXE = fluid.Executor()
ROWS = np.arange(6, dtype="float32").reshape(2, 3) / 6


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")


def started(name="head"):
    out = layers.fc(fluid.data("x", [None, 3]), 2, name=name)
    EXE.run(fluid.default_startup_program())
    return out


def held(name):
    return fluid.global_scope().find_var(name).get_tensor()


def all_files():
    return {str(path): path.read_bytes() for path in Path("..").rglob("*") if path.is_file()}


def test_a_lod_and_a_narrow_type_survive():
    block = fluid.default_main_program().global_block()
    block.create_var("a/b", shape=[-1, 1], dtype="uint8", lod_level=1, persistable=True)
    fluid.global_scope().var("a/b").set(np.array([[1], [2], [255]], "uint8"), EXE.place)
    held("a/b").set_lod([[0, 1, 3]])
    io.save_persistables(EXE, "out")
    assert Path("out/a/b").read_bytes().endswith(bytes([8, 20, 16, 3, 16, 1, 1, 2, 255]))
    with fluid.scope_guard(fluid.Scope()):
        io.load_persistables(EXE, Path("out"))
        assert (held("a/b").lod(), np.array(held("a/b")).tolist()) == ([[0, 1, 3]], [[1], [2], [255]])


def test_files_can_stay_in_memory():
    out = started()
    (expected,) = EXE.run(feed={"x": ROWS}, fetch_list=[out])
    io.save_inference_model("model", "x", out, EXE, program_only=True)
    assert os.listdir("model") == ["__model__"]
    weights = io.save_params(EXE, None)
    with fluid.scope_guard(fluid.Scope()):
        program, _, outputs = io.load_inference_model(None, EXE, Path("model/__model__").read_bytes(), weights)
        np.testing.assert_allclose(EXE.run(program, {"x": ROWS}, outputs)[0], expected, rtol=1e-6)


def test_pickles_name_only_what_every_numpy_has():
    started()
    fluid.save(fluid.default_main_program(), "model")
    codes = list(pickletools.genops(Path("model.pdparams").read_bytes()))
    assert max(code.proto for code, _, _ in codes) == 2
    assert {name for code, name, _ in codes if code.name == "GLOBAL"} == {
        "numpy ndarray",
        "numpy dtype",
        "_codecs encode",
    }


def test_a_pickle_runs_no_code():
    class Making:
        def __reduce__(self):
            return os.mkdir, ("made",)

    Path("model.pdparams").write_bytes(pickle.dumps({"w": Making()}))
    for load in fluid.load_program_state, fluid.load_dygraph:
        with pytest.raises(DataError, match="mkdir, but only arrays"):
            load("model")
    assert not Path("made").exists()


@pytest.mark.parametrize("file", ["one/head.w_0", "combined/all", "model.pdparams", "inference/__model__"])
def test_a_file_that_is_cut_short_or_of_another_kind_changes_nothing(file):
    io.save_inference_model("inference", ["x"], [started()], EXE)
    io.save_params(EXE, "one")
    io.save_params(EXE, "combined", filename="all")
    fluid.save(fluid.default_main_program(), "model")
    load = {
        "one": lambda: io.load_params(EXE, "one"),
        "combined": lambda: io.load_params(EXE, "combined", filename="all"),
        "model.pdparams": lambda: fluid.load(fluid.default_main_program(), "model"),
        "inference": lambda: io.load_inference_model("inference", EXE),
    }[file.split("/")[0]]
    held("head.b_0").set(np.full(2, 7, "float32"), EXE.place)
    whole = Path(file).read_bytes()
    cut = len(whole) - 20 if file.endswith("__model__") else len(whole)  # its last fields are optional
    contents = {whole[:size]: file for size in range(1, cut, 3)}
    contents |= {b"": "empty", b"version https://git-lfs.github.com/spec/v1\n": "LFS", b"<html>no</html>": "HTML"}
    for content, message in contents.items():
        Path(file).write_bytes(content)
        with pytest.raises(DataError, match=message):
            load()
    assert np.array(held("head.b_0")).tolist() == [7, 7]


def test_a_file_that_is_cut_short_is_called_so():
    started()
    io.save_params(EXE, "out")
    fluid.save(fluid.default_main_program(), "model")
    for file, path in ("out/head.w_0", "out"), ("model.pdparams", "model"):
        for size in 18, 30, -1:
            whole = Path(file).read_bytes()
            Path(file).write_bytes(whole[:size])
            with pytest.raises(DataError, match="cut short"):
                fluid.load_program_state(path)
            Path(file).write_bytes(whole)


def test_what_is_not_finite_replaces_no_file():
    out = started()
    savers = [
        lambda: io.save_params(EXE, "out"),
        lambda: fluid.save(fluid.default_main_program(), "model"),
        lambda: io.save_inference_model("inference", ["x"], [out], EXE),
        lambda: fluid.save_dygraph({"w_velocity_0": np.array(held("head.b_0"))}, "dygraph"),
    ]
    for save in savers:
        save()
    before = all_files()
    held("head.w_0").set(ROWS.T, EXE.place)
    held("head.b_0").set(np.array([0, np.nan], "float32"), EXE.place)
    for save in savers:
        with pytest.raises(NonFiniteError, match="was not written"):
            save()
    assert all_files() == before


def test_a_full_disk_does_not_mix_two_checkpoints(monkeypatch):
    started()
    io.save_params(EXE, "out")
    before, touch, calls = all_files(), Path.touch, []

    def filling(path, **options):
        calls.append(path)
        if len(calls) == 2:
            raise OSError(errno.ENOSPC, "No space left on device")
        touch(path, **options)

    held("head.w_0").set(ROWS.T, EXE.place)
    monkeypatch.setattr(Path, "touch", filling)
    with pytest.raises(WriteError, match="No space"):
        io.save_params(EXE, "out")
    assert all_files() == before


@pytest.mark.parametrize("name", ["../../outside", "a/../../outside", "{}/outside"])
def test_a_name_cannot_lead_out_of_the_folder(name, tmp_path):
    started(name.format(tmp_path))
    with pytest.raises(ArgumentError, match="does not lead into"):
        io.save_params(EXE, "out")
    assert all_files() == {}
    with pytest.raises(ArgumentError, match="does not lead into"):
        io.load_params(EXE, ".")


def test_mistakes_are_named():
    out = layers.fc(fluid.data("x", [None, 3]), 2)
    with pytest.raises(ArgumentError, match=r"no value for fc_0.w_0, fc_0.b_0.*startup"):
        io.save_params(EXE, "out")
    EXE.run(fluid.default_startup_program())
    with pytest.raises(DTypeError, match="right order"):
        io.save_params("out", EXE)
    with pytest.raises(ArgumentError, match="needs a name in it"):
        fluid.save(fluid.default_main_program(), "out/")
    with pytest.raises(ArgumentError, match="its inputs are x"):
        io.save_inference_model("out", ["image"], [out], EXE)
    with pytest.warns(DemitasseWarning, match="also need x"):
        io.save_inference_model("out", [], [out], EXE, params_filename="weights")
    with pytest.raises(MissingFileError, match="params_filename"):
        io.load_inference_model("out", EXE)
    with pytest.warns(DemitasseWarning, match="nothing was loaded"):
        io.load_vars(EXE, "out", predicate=lambda var: False)


def test_an_inference_model_leaves_the_program_alone_and_can_be_saved_again():
    out = layers.dropout(started(), 0.5)
    targets = [out > 0, out]
    count = len(fluid.default_main_program().global_block().ops)
    names = io.save_inference_model("first", ["x"], targets, EXE)
    assert len(fluid.default_main_program().global_block().ops) == count
    program, inputs, outputs = io.load_inference_model("first", EXE)
    assert [x.name for x in outputs] == names
    io.save_inference_model("second", inputs, outputs, EXE, program)
    program, inputs, outputs = io.load_inference_model("second", EXE)
    positive, values = EXE.run(program, {"x": ROWS}, outputs)
    np.testing.assert_allclose(values, ROWS @ np.array(held("head.w_0")) / 2, atol=1e-6)
    np.testing.assert_array_equal(positive, values > 0)
    with pytest.raises(ArgumentError, match="the feed lacks it"):
        EXE.run(program, {}, outputs)


def test_all_that_a_model_needs_and_we_lack_is_listed():
    io.save_inference_model("model", ["x"], [layers.tanh(layers.relu(started()))], EXE)
    message = ProgramMessage.FromString(Path("model/__model__").read_bytes())
    _, product, bias, relu, tanh, *_ = message.blocks[0].ops
    relu.type, tanh.type = "first_stranger", "second_stranger"
    product.attrs.add(name="force_fp16", type=6, b=True)
    bias.inputs.add(parameter="Z", arguments=["x"])
    Path("model/__model__").write_bytes(message.SerializeToString())
    with pytest.raises(NotSupportedError) as caught:
        io.load_inference_model("model", EXE)
    assert str(caught.value).split("\n  ")[1:] == [
        "elementwise_add with the input Z",
        "mul with force_fp16=True",
        "the operator first_stranger",
        "the operator second_stranger",
    ]


def test_a_parsed_program_trains_as_its_original():
    loss = layers.mean(layers.square(layers.fc(fluid.data("x", [None, 3]), 2)))
    fluid.optimizer.Adam(layers.exponential_decay(0.1, 1, 0.5)).minimize(loss)
    EXE.run(fluid.default_startup_program())
    fluid.save(original := fluid.default_main_program(), "model")
    expected = [EXE.run(original, {"x": ROWS}, [loss])[0] for _ in range(3)]
    parsed = fluid.Program.parse_from_string(content := Path("model.pdmodel").read_bytes())
    ops = ProgramMessage.FromString(content).blocks[0].ops
    roles = {op.type: attr.i for op in ops for attr in op.attrs if attr.name == "op_role"}
    assert [roles[kind] for kind in ("mul", "mean", "backward", "adam")] == [0, 256, 257, 2]
    fluid.load(parsed, "model", strict=True)
    np.testing.assert_allclose([EXE.run(parsed, {"x": ROWS}, [loss.name])[0] for _ in range(3)], expected, rtol=1e-5)


def test_a_training_program_from_paddlepaddle_trains():
    with zipfile.ZipFile(FIXTURES) as archive:
        archive.extractall()
    program = fluid.Program.parse_from_string(Path("pickled/model.pdmodel").read_bytes())
    fluid.load(program, "pickled/model", strict=True)
    feed = {"x0": np.random.default_rng(0).normal(size=(2, 1, 4, 4)).astype("float32"), "x1": np.array([[0], [2]])}
    losses = [EXE.run(program, feed, ["mean_0.tmp_0"])[0].item() for _ in range(20)]
    assert losses[-1] < losses[0] / 4


def test_dygraph_state_of_the_older_form():
    with dygraph.guard():
        model = dygraph.Linear(3, 2)
        optimizer = fluid.optimizer.Momentum(0.1, 0.9, parameter_list=model.parameters())
        (loss := layers.mean(model(dygraph.to_variable(ROWS)))).backward()
        optimizer.minimize(loss)
        dygraph.save_persistables(model.state_dict(), "old", optimizer)
        assert sorted(os.listdir("old")) == ["linear_0.b_0", "linear_0.w_0", "optimizers"]
        weights = model.weight.numpy()
        model.weight.set_value(ROWS.T)
        arrays, optimizers = dygraph.load_persistables("old")
        model.load_dict(arrays)
        np.testing.assert_array_equal(model.weight.numpy(), weights)
        np.testing.assert_allclose(optimizers["MomentumOptimizer_0"]["linear_0.b_0_velocity_0"], [0.5, 0.5])


def test_dygraph_saves_only_what_it_can_load():
    with dygraph.guard():
        state = dygraph.Linear(3, 2).state_dict()
        with pytest.raises(DTypeError, match="notes/path is a PosixPath"):
            fluid.save_dygraph({**state, "notes": {"path": Path()}}, "model")
        fluid.save_dygraph({"epoch": np.int64(3), **state}, "model")
        loaded, optimizer = fluid.load_dygraph("model.pdparams", keep_name_table=True)
    assert (loaded["epoch"], optimizer) == (3, None)
    assert fluid.load_program_state("model").keys() == loaded.keys()
    assert loaded["StructuredToParameterName@@"] == {"weight": "linear_0.w_0", "bias": "linear_0.b_0"}
