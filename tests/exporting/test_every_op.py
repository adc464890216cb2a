"""Each case of op_cases.py is exported, and ONNX Runtime must give what the case's own oracle does."""

from collections import Counter

import numpy as np
import pytest
from op_cases import CASES, N

import demitasse as dm

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
onnxruntime.disable_telemetry_events()

# The ops that ONNX's standard operators do not express. Any other must export.
REFUSED = {
    "erfinv",
    "uniform",
    "dropout",
    "python_call",
    "lstm",
    "gru",
    "crf_loss",
    "viterbi",
    "sequence_argmax",
    "suppress",
}


def each_case():
    counts = Counter()
    for case in CASES:
        counts[case.name] += 1
        yield pytest.param(case, id=f"{case.name}-{counts[case.name]}")


@pytest.mark.filterwarnings("ignore:the model changes")
@pytest.mark.parametrize("case", list(each_case()))
def test_an_op_is_exported_or_refused_by_name(case, tmp_path):
    path = tmp_path / "op.onnx"
    is_batched = all(x.shape[:1] == (N,) or N not in x.shape for x in case.inputs) and any(
        N in x.shape for x in case.inputs
    )
    arrays = case.arrays("float32", batch=9)  # no other axis has that size
    order = sorted(range(len(arrays)), key=lambda place: case.inputs[place].shape[:1] != (N,))

    def function(*inputs):
        return case.function(*(inputs[order.index(place)] for place in range(len(order))))

    try:
        export = dm.export_onnx(function, [arrays[place] for place in order], path, free_batch=is_batched)
    except dm.ExportError as error:
        ops = {line.rpartition(" ")[2] for line in str(error).splitlines()[1:]}
        assert ops and ops <= REFUSED, error
        assert not list(tmp_path.iterdir())
        return
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    arrays = case.arrays("float32")
    session = onnxruntime.InferenceSession(path, options)
    if not is_batched:
        arrays = case.arrays("float32", batch=9)
    found = session.run(None, dict(zip(export.inputs, (arrays[place] for place in order), strict=True)))
    with np.errstate(all="ignore"):
        expected = case.expected(*arrays)
    for ours, theirs in zip(found, expected if isinstance(expected, tuple | list) else [expected], strict=True):
        assert ours.shape == np.shape(theirs)
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)
