"""The cases recorded from BVLC Caffe. `python conformance/run.py --show NAME` prints one."""

import functools
import json
import os
import subprocess
import sys
from contextlib import nullcontext
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from run import DEFAULT_CASES, group_of, load_cases, read_expected, run_case

import caffe
from demitasse import DemitasseWarning
from demitasse.compiler.plan import Plan

CASES = load_cases(DEFAULT_CASES)
ZOO = Path(__file__).parents[3] / "shared" / "conformance" / "zoo"

# Under DEMITASSE_COMPILE=always these cases run no plan, and all others run at least one.
WITHOUT_A_PLAN = {
    "its net only reads or writes data": ["data/Data.*", "data/[HIMW]*", "files/leveldb.*", "files/lmdb.*"],
    "it only parses or saves a file": ["files/parse.*", "files/write.caffemodel", "files/write.caffemodel_has_splits"],
    "Filter's sizes follow its data, so it runs eagerly": ["layers/Filter.none_selected", "layers/Filter.two_blobs"],
    "its net has only Python layers": [
        "layers/Python.basic",
        "net/python.exception_comes_through",
        "net/python.source_and_phase",
    ],
    "it looks at a new net or solver without running it": [
        "layers/filler.*",
        "net/api.blob_properties",
        "net/api.names",
        "net/reshape.blob_keeps_memory",
        "net/weights.copy_from_by_name",
        "solvers/api.param",
        "solvers/api.random_seed",
    ],
    "it tests the Python module without running a net": [
        "pycaffe/NetSpec.enums",
        "pycaffe/NetSpec.item_access",
        "pycaffe/NetSpec.layer_level_fields",
        "pycaffe/NetSpec.mistakes_raise",
        "pycaffe/NetSpec.no_tops",
        "pycaffe/NetSpec.param_message_by_type",
        "pycaffe/NetSpec.to_proto_function",
        "pycaffe/Transformer.*",
        "pycaffe/coord_map.down",
        "pycaffe/coord_map.mistakes_raise",
        "pycaffe/coord_map.per_axis",
        "pycaffe/io.*",
        "pycaffe/module.*",
        "pycaffe/proto.bad_text_raises",
        "pycaffe/proto.defaults",
        "pycaffe/proto.enums",
        "pycaffe/proto.wire_format",
    ],
}

# These cases record what Caffe does in silence. No other gives a warning.
WARNINGS = {
    **{
        f"files/read.{kind}": "loaded in part"
        for kind in ("caffemodel_double", "caffemodel_some_layers", "caffemodel_v0", "caffemodel_v1", "h5_some_layers")
    },
    "net/backward.no_loss_no_work": "only zeros",
    "net/weights.copy_from_by_name": "loaded in part",
}


@functools.cache
def expected(group):
    return read_expected(os.path.join(DEFAULT_CASES, f"{group}.npz"))


def reason_for_no_plan(name):
    return next((why for why, names in WITHOUT_A_PLAN.items() if any(fnmatchcase(name, n) for n in names)), None)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_a_recorded_case(case, monkeypatch):
    plans, run = [], Plan._run
    monkeypatch.setattr(Plan, "_run", lambda plan, *arguments: plans.append(plan) or run(plan, *arguments))
    caffe.set_random_seed(0)
    warning = WARNINGS.get(case["name"])
    with pytest.warns(DemitasseWarning, match=warning) if warning else nullcontext():
        assert run_case(caffe, case, DEFAULT_CASES, expected(group_of(case))[case["name"]]).problems == []
    if os.environ.get("DEMITASSE_COMPILE") == "always":
        assert bool(plans) == (reason_for_no_plan(case["name"]) is None)


def test_no_case_is_lost_and_no_reason_is_stale():
    names = [case["name"] for case in CASES]
    assert len(set(names)) == 731
    patterns = [pattern for patterns in WITHOUT_A_PLAN.values() for pattern in patterns]
    assert [pattern for pattern in patterns if not any(fnmatchcase(name, pattern) for name in names)] == []


@pytest.mark.skipif(not ZOO.is_dir(), reason="the zoo's third-party models are not in ../shared")
def test_the_published_models_that_bvlc_caffe_runs():
    count = sum(case["name"].startswith("stock/") for case in json.loads((ZOO / "manifest.json").read_bytes())["cases"])
    result = subprocess.run([sys.executable, "-B", ZOO / "run.py", "stock/"], capture_output=True, text=True)
    assert result.stdout.splitlines()[-1:] == [f"{count} passed, 0 failed"], result.stdout + result.stderr
