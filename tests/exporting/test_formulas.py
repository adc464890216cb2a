"""A new row in the table of elementwise ops exports without a rule of its own."""

import numpy as np
import pytest
import scipy.special

import demitasse as dm
from demitasse.exporting import arithmetic, formulas, table
from demitasse.ops.elementwise import Elementwise

checking = pytest.importorskip("demitasse.exporting.checking")

A, B = np.float32([0.25, 0.5, 0.75, 0.9]), np.float32([0.5, 0.5, -2, 3])


@pytest.fixture
def exported(tmp_path, monkeypatch):
    def run(formula, *arrays):
        monkeypatch.setitem(table.RULES, "new", arithmetic.row)
        kind = "compare" if formula(np, *arrays).dtype == bool else "number"
        export = dm.export_onnx(Elementwise("new", kind, formula, ()), list(arrays), tmp_path / "op.onnx")
        return checking.open_session(tmp_path / "op.onnx").run(None, dict(zip(export.inputs, arrays, strict=True)))[0]

    return run


@pytest.mark.parametrize("name", [*formulas.OPERATORS, *formulas.COMPOSED])
def test_each_known_function(name, exported):
    function = getattr(np, name, None) or getattr(scipy.special, name)
    arrays = [A > 0.3, B > 0] if name.startswith(("bitwise", "invert")) else [A + (name == "arccosh"), B]
    arrays = arrays[: function.nin]
    found = exported(lambda xp, *inputs: function(*inputs), *arrays)
    np.testing.assert_allclose(found, function(*arrays), rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize(
    "formula",
    [
        lambda xp, a, b: 2 / (1 + a**2) - b**3,
        lambda xp, a, b: (b > 0) * a,
        lambda xp, a, b: xp.where((a < 0.6) & ~(b <= 0), 1, b),
        lambda xp, a, b: xp.where(a > b, a > 0.8, b > 1),
        lambda xp, a, b: (4 * a).astype("int32").astype(b.dtype) % b,
    ],
)
def test_numbers_and_truths_mix_as_in_numpy(formula, exported):
    np.testing.assert_allclose(exported(formula, A, B), formula(np, A, B), rtol=1e-6, strict=True)


@pytest.mark.parametrize("formula", [lambda xp, x: xp.cbrt(x), lambda xp, x: xp.sinc(x)])
def test_an_unknown_function_is_refused_by_the_name_of_the_op(formula, exported):
    with pytest.raises(dm.ExportError, match="new"):
        exported(formula, A)
