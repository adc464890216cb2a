"""The cases recorded from PaddlePaddle 1.8.5, and its signatures. `demitasse run conformance/run.py` runs them too."""

import csv
import functools
import inspect
import json
import os
import re
import runpy
import sys
import types
import warnings
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from demitasse import paddle
from demitasse.compiler.replay import Replay

FOLDER = Path(__file__).parent / "conformance"
RUNNER = runpy.run_path(str(FOLDER / "run.py"))
EXPECTED = {path.stem: json.loads(path.read_bytes()) for path in sorted(FOLDER.glob("cases/expected/*.json"))}
LABELS = [f"{group}/{name}" for group, cases in EXPECTED.items() for name in cases]
with (FOLDER / "api.tsv").open(encoding="utf-8") as file:
    API = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))

# Under DEMITASSE_COMPILE=always these cases replay no compiled function, and all others replay at least one.
WITHOUT_A_PLAN = {
    "it runs no program, or only one that reads nothing, as a startup program does": [
        "reader/*",
        "io/load_vars_with_*",
        "io/load_directory_into_different_network",
        "io/load_var_list_into_different_network",
        "io/*_are_rejected",
        "io/load_program_state",
        "io/set_program_state_partially",
        "io/saved_file_names",
        "io/saved_bytes",
        "io/saved_pickles",
        "layers/ranges",
        "layers/random_tensors",
        "optimizers/short_and_long_names_agree",
        "program/*_names",
        "program/unique_name",
        "program/program_guard_keeps_name_counters",
        "program/data_declarations",
        "program/shapes_are_known_while_building",
        "program/fc_rejects_unknown_flattened_dims",
        "program/block_lookup",
        "program/places",
        "program/data_feeder_builds_lod",
        "program/data_loader_yields_a_dict_per_place",
        "program/*_initializers",
        "program/random_seed_repeats",
        "program/accuracy_metric",
        "sequence/create_*",
        "sequence/lod_tensor_setters",
    ],
    "it is dygraph, with no update and no decorator": [
        "dygraph/guard_switches_mode",
        "dygraph/to_variable",
        "dygraph/operators",
        "dygraph/indexing_and_conversion",
        "dygraph/functional_layers",
        "dygraph/losses_and_accuracy",
        "dygraph/linear_acts_on_the_last_dim",
        "dygraph/conv2d*",
        "dygraph/pool2d",
        "dygraph/batch_norm_train_then_eval",
        "dygraph/layer_norm",
        "dygraph/embedding",
        "dygraph/gru_unit_over_time",
        "dygraph/dropout_follows_eval",
        "dygraph/layer_registration_and_names",
        "dygraph/containers",
        "dygraph/set_dict_and_set_value",
        "dygraph/backward_of_a_non_scalar_and_intermediates",
        "dygraph/second_backward_replaces_gradients",
        "dygraph/detach_and_stop_gradient",
        "dygraph/no_grad",
        "dygraph/grad_function",
        "dygraph/data_dependent_control_flow",
        "dygraph/data_loader",
    ],
    "its loop or branch depends on fed values": [
        "control/while_loop_until_converged",
        "control/if_else_splits_rows",
        "control/beam_search_decoder*",
    ],
    "its shapes depend on fed values": [
        "layers/reshape_with_runtime_dims",
        "layers/shape_and_where",
        "sequence/sequence_unpad",
        "sequence/sequence_mask",
        "sequence/linear_chain_crf_padded",
    ],
    "it only goes forward, and its feed has a LoD": [
        "control/beam_search_step_on_lod_tensors",
        "io/load_inference_model_of_sequences",
        "sequence/crf_decoding",
        "sequence/chunk_eval",
        "sequence/edit_distance",
    ],
}
# These get a warning, and no other case does.
WARNING = {
    "cross_entropy gets no distribution": ["layers/cross_entropy_does_not_normalise"],
    "a checkpoint is loaded in part": [
        "io/load_directory_into_different_network",
        "io/missing_variables_are_rejected",
        "io/set_program_state_partially",
        "models/metric_learning_triplet_fine_tune",
    ],
}


@pytest.fixture(scope="module")
def cases():
    """A function that gives a group's cases. They import `paddle`, and a `kit` whose name v2's suite uses too."""
    names = {"paddle": paddle, "paddle.fluid": paddle.fluid, "paddle.fluid.layers": paddle.fluid.layers}
    options = types.SimpleNamespace(gpu=False, record=False)
    with pytest.MonkeyPatch.context() as patch:
        for name, module in names.items():
            patch.setitem(sys.modules, name, module)
        patch.syspath_prepend(FOLDER)
        patch.setenv("CPU_NUM", "1")
        sys.modules.pop("kit", None)
        yield functools.cache(lambda group: RUNNER["load_cases"](FOLDER / "cases" / f"{group}.py", options))
        sys.modules.pop("kit", None)


def listed(label, reasons):
    return any(fnmatchcase(label, pattern) for patterns in reasons.values() for pattern in patterns)


@pytest.mark.parametrize("label", LABELS)
def test_a_recorded_case(label, cases, monkeypatch):
    group, name = label.split("/")
    replays, call = [], Replay.__call__
    monkeypatch.setattr(Replay, "__call__", lambda *arguments: replays.append(1) or call(*arguments))
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        warnings.filterwarnings("ignore", ".* is multi-threaded, use of fork")  # Python's own, from 3.12 on
        got = RUNNER["run_case"](cases(group)[name], 120)
    assert RUNNER["compare"](got, EXPECTED[group][name]) == []
    assert bool(warned) == listed(label, WARNING), [str(warning.message) for warning in warned]
    if os.environ.get("DEMITASSE_COMPILE") == "always":
        assert bool(replays) != listed(label, WITHOUT_A_PLAN)


def test_no_case_is_lost_and_no_reason_is_stale():
    assert len(LABELS) == 357
    patterns = [pattern for reasons in (WITHOUT_A_PLAN, WARNING) for each in reasons.values() for pattern in each]
    assert [pattern for pattern in patterns if not any(fnmatchcase(label, pattern) for label in LABELS)] == []


def plain_signature(function):
    """Without annotations, and without the keyword-only arguments that are our additions."""
    parameters = inspect.signature(function).parameters.values()
    kept = [p.replace(annotation=p.empty) for p in parameters if p.kind is not p.KEYWORD_ONLY]
    return str(inspect.Signature(kept))


@pytest.mark.parametrize("row", [row for row in API if ".dataset." not in row["name"]], ids=lambda row: row["name"])
def test_a_name_has_its_signature(row):
    *owners, last = row["name"].split(".")[1:]
    owner = functools.reduce(getattr, owners, paddle)
    if row["kind"] == "property":  # ours may be plain attributes
        assert hasattr(owner, last) or re.search(rf"self\.{last}\b", inspect.getsource(owner))
    elif row["signature"] in ("", "()"):
        assert hasattr(owner, last)
    else:
        assert plain_signature(getattr(owner, last)) in (row["signature"], row["signature"].replace(", **kwargs", ""))
