from importlib import metadata

import numpy as np

import demitasse as dm
from demitasse.backends import selection


def findings(cli):
    outcome = cli("doctor")
    assert (outcome.status, outcome.err) == (0, "")
    return {line[:14].strip(): line[14:] for line in outcome.out.splitlines()}


def test_it_reports_this_installation(cli):
    found = findings(cli)
    assert found["demitasse"].startswith(dm.__version__)
    assert f"numpy {np.__version__}" in found["libraries"]
    assert found["kernels"].startswith(dm.backends.current())
    assert found["threads"] == "1"
    assert found["GPU"].startswith(("none, since", "cuda:0"))
    assert found["data folder"] == str(dm.data.get_data_home())
    assert found["extra onnx"] == f"onnx {metadata.version('onnx')}, onnxruntime {metadata.version('onnxruntime')}"


def test_it_names_what_is_missing_or_too_old(cli, monkeypatch):
    real = metadata.version
    monkeypatch.setattr(
        metadata, "version", lambda name: "1.0" if name == "numpy" else real(name.replace("plyvel", "?"))
    )
    found = findings(cli)
    assert found["extra leveldb"] == 'lacks plyvel: pip install "demitasse[leveldb]"'
    assert "numpy 1.0 (needs >=2" in found["libraries"]


def test_a_bad_setting_spoils_only_its_line(cli, monkeypatch):
    monkeypatch.setenv("DEMITASSE_KERNELS", "sse9")
    monkeypatch.setattr(selection, "_default", selection._default.__wrapped__)
    found = findings(cli)
    assert found["kernels"].startswith("error: got the kernels 'sse9'")
    assert "DEMITASSE_KERNELS=sse9" in found["settings"]
