"""`fluid.load` of a checkpoint from another network."""

import os
from pathlib import Path

import numpy as np
import pytest

from demitasse.core.errors import ArgumentError, DataError, DemitasseWarning, DTypeError, ShapeError
from demitasse.paddle import fluid
from demitasse.paddle.fluid import io, layers

EXE = fluid.Executor()
FORMS = pytest.mark.parametrize("path", ["model", "folder"])
BODY, HEAD = ("body.w_0", "body.b_0"), ("head.w_0", "head.b_0")
COUNTER = "@LR_DECAY_COUNTER@"


def network(body="body", head="head", classes=2, optimizer="Momentum"):
    out = layers.fc(fluid.data("x", [None, 3]), 4, name=body)
    out = layers.fc(out, classes, name=head) if head else out
    if optimizer:
        rate = layers.piecewise_decay([5], [0.1, 0.01])
        getattr(fluid.optimizer, optimizer)(rate, 0.9).minimize(layers.mean(out))
    EXE.run(fluid.default_startup_program())
    return fluid.default_main_program()


def values():
    names = [x.name for x in io.get_program_persistable_vars(fluid.default_main_program())]
    return {name: np.array(fluid.global_scope().find_var(name).get_tensor()).tolist() for name in names}


@pytest.fixture(autouse=True)
def saved(tmp_path, monkeypatch):
    """A checkpoint in each form, and its values: every one differs from a fresh network's."""
    monkeypatch.chdir(tmp_path)
    with (
        fluid.program_guard(fluid.Program(), fluid.Program()),
        fluid.scope_guard(fluid.Scope()),
        fluid.unique_name.guard(),
    ):
        program = network()
        for name in values():
            held = fluid.global_scope().find_var(name).get_tensor()
            held.set(np.array(held) + 3, EXE.place)
        fluid.save(program, "model")
        io.save_persistables(EXE, "folder")
        io.save_params(EXE, ".", filename="combined")
        return values()


def taken(saved):
    return {name for name, value in values().items() if saved.get(name) == value}


def with_slots(*names):
    return {*names, *(f"{name}_velocity_0" for name in names)}


@FORMS
def test_a_whole_load_is_silent_and_its_report_names_the_state(path, saved):
    report = fluid.load(network(), path, EXE, strict=True)
    assert values() == saved
    assert report.loaded == BODY + HEAD
    assert set(report.restored) == saved.keys() - set(report.loaded) >= {COUNTER, "body.w_0_velocity_0"}
    assert report.left == report.unused == report.skipped == ()


def test_a_partial_load_says_what_it_did(saved):
    program = network(head="new")
    with pytest.warns(DemitasseWarning) as caught:
        report = fluid.load(program, "folder", EXE)
    assert (set(report.left), set(report.unused)) == (with_slots("new.w_0", "new.b_0"), with_slots(*HEAD))
    assert taken(saved) == {*report.loaded, *report.restored} >= with_slots(*BODY)
    (warning,) = caught
    assert warning.filename == __file__
    _, loaded, restored, left, unused = str(warning.message).splitlines()
    assert "2 loaded: body.w_0" in loaded and COUNTER in restored and "new.w_0" in left and "head.w_0" in unused


@FORMS
def test_a_strict_load_is_whole_or_nothing(path, saved):
    with pytest.raises(DataError, match=r"strict: the program lacks .*head.w_0"):
        fluid.load(network(head=None), path, EXE, strict=True)
    assert not taken(saved)


@FORMS
def test_it_is_an_error_if_only_a_counter_matches(path, saved):
    with pytest.raises(DataError, match=r"no weight matched: it lacks .*other.w_0.*the program lacks .*body"):
        fluid.load(network("other", "new"), path, EXE)
    assert not taken(saved)


@FORMS
def test_a_wrong_shape_is_named_and_can_be_skipped(path, saved):
    program = network(classes=5)
    with pytest.raises(ShapeError, match=r"head.w_0 is \(4, 2\) in the file, but \(4, 5\).*skip="):
        fluid.load(program, path, EXE)
    assert not taken(saved)
    for skip in "head", ["head.*"], HEAD, lambda name: name in HEAD, program.all_parameters()[2:]:
        assert set(fluid.load(program, path, EXE, skip=skip, strict=True).skipped) == with_slots(*HEAD)
    assert taken(saved) == saved.keys() - with_slots(*HEAD)


@FORMS
def test_var_list_is_honoured(path, saved):
    program = network(classes=5)
    fluid.load(program, path, EXE, filter(lambda x: x.name in BODY, program.list_vars()))
    assert taken(saved) == set(BODY)
    assert fluid.load_program_state(path, program.all_parameters()[:2]).keys() == set(BODY)


@FORMS
def test_weights_only_keeps_the_optimizer_and_schedule_fresh(path, saved):
    report = fluid.load(network(optimizer="Adam"), path, EXE, weights_only=True, strict=True)
    assert taken(saved) == {*BODY, *HEAD} and not report.restored


@FORMS
def test_a_program_without_an_optimizer_gets_no_warning(path, saved):
    fluid.load(network(optimizer=None), path, EXE)
    assert taken(saved) == {*BODY, *HEAD}


@FORMS
@pytest.mark.parametrize("rename", [{"body": "trunk"}, lambda name: name.replace("body", "trunk")])
def test_rename_carries_the_optimizers_state_along(path, rename, saved):
    fluid.load(network("trunk"), path, EXE, rename=rename, strict=True)
    assert values() == {name.replace("body", "trunk"): value for name, value in saved.items()}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"skip": "haed"}, "skip has haed"),
        ({"rename": {"bdoy": "body"}}, "rename has bdoy"),
        ({"rename": {"head": "body"}}, "would be body"),
        ({"var_list": ["x"]}, "var_list has x"),
    ],
)
def test_a_mistyped_name_is_an_error(options, message, saved):
    with pytest.raises(ArgumentError, match=message):
        fluid.load(network(), "model", **options)
    assert not taken(saved)


@pytest.mark.parametrize("has_pdopt", [True, False])
def test_missing_optimizer_state_keeps_its_fresh_values(has_pdopt, saved):
    if not has_pdopt:
        os.remove("model.pdopt")
    program = network(optimizer="Adam")
    fresh = values()
    with pytest.warns(DemitasseWarning, match="left as they were.*_0_(moment|beta)"):
        report = fluid.load(program, "model")
    assert values() == fresh | {name: saved[name] for name in (*BODY, *HEAD, *report.restored)}


def test_a_missing_parameter_is_an_error(saved):
    with pytest.raises(DataError, match=r"lacks new.w_0, new.b_0, and has .*head.w_0.*skip="):
        fluid.load(network(head="new"), "model")
    assert not taken(saved)


@pytest.mark.parametrize("path", ["model", "model/", "model.pdparams", Path("model.pdopt")])
def test_pdparams_win_over_an_empty_folder(path, saved):
    os.mkdir("model")
    fluid.load(network(), path, EXE)
    assert values() == saved


def test_the_systems_hidden_files_are_no_variables(saved):
    for name in ".DS_Store", "._body.w_0":
        Path("folder", name).write_bytes(b"\0\5\26\7")
    fluid.load(network(), "folder", EXE, strict=True)
    assert fluid.load_program_state("folder").keys() == saved.keys()


def test_a_combined_file_needs_the_count_and_shapes_that_it_has(saved):
    program = network(classes=5)
    parameters = program.all_parameters()
    with pytest.raises(ArgumentError, match="var_list has to give them"):
        fluid.load(program, "combined", EXE)
    with pytest.raises(DataError, match="holds 4 variables, but 2 were asked for"):
        fluid.load(program, "combined", EXE, parameters[:2])
    with pytest.raises(ShapeError, match=r"head.w_0 is \(4, 2\).*order of their names"):
        fluid.load(program, "combined", EXE, parameters)
    assert not taken(saved)
    fluid.load(program, "combined", EXE, parameters, skip="head")
    assert taken(saved) == set(BODY)


def test_set_program_state_is_whole_or_nothing(saved):
    program, state = network(), fluid.load_program_state("model")
    with pytest.raises(DTypeError, match="float64 in the state, but float32"):
        fluid.set_program_state(program, state | {"head.b_0": np.zeros(2)})
    assert not taken(saved)
    with pytest.warns(DemitasseWarning, match="lacks other"):
        fluid.set_program_state(program, state | {"other": np.zeros(2)})
    assert values() == saved
    with pytest.warns(DemitasseWarning, match=r"but the state lacks head.b_0$"):
        fluid.set_program_state(program, {name: value for name, value in state.items() if name != "head.b_0"})
    with pytest.raises(DataError, match=r"no name matched: the state lacks .*; the program lacks other"):
        fluid.set_program_state(program, {"other": np.zeros(2)})
