"""The cases derived from PaddlePaddle 0.11. `demitasse run conformance/run.py` gives each a process of its own."""

import json
import os
import runpy
import sys
import warnings
from pathlib import Path

import pytest

from demitasse import paddle
from demitasse.compiler.replay import Replay

FOLDER = Path(__file__).parent / "conformance"
RUNNER = runpy.run_path(str(FOLDER / "run.py"))
CASES = {f"{path.stem}/{name}": (path, name) for path, name in RUNNER["discover"](FOLDER / "cases")}

# Under DEMITASSE_COMPILE=always these cases replay no compiled function, and all others replay at least one.
WITHOUT_A_PLAN = {
    "it only infers on sequences, which run eagerly": [
        "sequence/beam_search",
        "sequence/gru",
        "sequence/lstm",
        "sequence/pooling_and_context",
    ],
    "it runs no net": [
        "parameters/automatic_names_and_shapes",
        "parameters/bad_set_is_refused",
        "parameters/initial_values",
    ],
}
# These warn that a setting is dropped, and no other case warns.
WARNING = {"quirks/adam_ignores_l2", "quirks/adagrad_ignores_the_schedule", "quirks/zero_l2_rate_does_not_exempt"}


@pytest.mark.parametrize("label", CASES)
def test_a_case(label, monkeypatch):
    monkeypatch.setitem(sys.modules, "paddle", paddle)
    monkeypatch.setitem(sys.modules, "paddle.v2", paddle.v2)
    monkeypatch.syspath_prepend(FOLDER)
    replays, call = [], Replay.__call__
    monkeypatch.setattr(Replay, "__call__", lambda *arguments: replays.append(1) or call(*arguments))
    path, name = CASES[label]
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        got = RUNNER["observe"](path, name)
    assert RUNNER["compare"](got, json.loads(path.with_suffix(".json").read_bytes())[name]) == []
    assert len(warned) == (label in WARNING), [str(warning.message) for warning in warned]
    if os.environ.get("DEMITASSE_COMPILE") == "always":
        assert bool(replays) == all(label not in labels for labels in WITHOUT_A_PLAN.values())


def test_no_case_is_lost_and_no_reason_is_stale():
    assert len(CASES) == 52
    assert WARNING.union(*WITHOUT_A_PLAN.values()) <= CASES.keys()
