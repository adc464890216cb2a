import ast
import inspect
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from op_cases import CASES, N

import demitasse as dm
from demitasse import ops
from demitasse.core import op as op_module
from demitasse.ops.elementwise import TABLE

# All that a reference may ask of `xp`. Before adding a name, look it up in CuPy's documentation.
SHARED_WITH_CUPY = """
    abs add arange arccos arccosh arcsin arcsinh arctan arctanh argmax argsort broadcast_to ceil concatenate cos cosh
    cumsum empty exp expm1 flatnonzero flip float32 float64 floor full int32 isfinite isnan log log10 log1p log2
    logaddexp max maximum min minimum moveaxis power prod rint sign sin sinh sqrt square sum tan tanh uint32 uint64
    unique where zeros
"""


def each(condition=lambda case: True):
    counts, chosen = Counter(), []
    for case in CASES:
        counts[case.name] += 1
        if condition(case):
            chosen.append(pytest.param(case, id=f"{case.name}-{counts[case.name]}"))
    return pytest.mark.parametrize("case", chosen)


def listed(result):
    return list(result) if isinstance(result, tuple | list) else [result]


def run(function, arrays):
    return listed(function(*map(dm.tensor, arrays)))


def floats_among(arrays):
    return [place for place, array in enumerate(arrays) if array.dtype.kind == "f"]


def is_batched(case):
    return any(N in x.shape for x in case.inputs)


def has_gradients(case, order=1):
    return case.orders >= order and bool(floats_among(case.arrays("float64")))


def as_one_number(function):
    """Each element gets a weight of its own and a curve, so that no error cancels and no second gradient is 0."""

    def total(*inputs):
        generator, result = np.random.default_rng(1), ops.zeros((), inputs[floats_among(inputs)[0]].dtype)
        for y in listed(function(*inputs)):
            if y.dtype.kind == "f":
                result = result + (ops.sin(y) * generator.standard_normal(y.shape).astype(y.dtype)).sum()
        return result

    return total


def gradients_of(function):
    return lambda *inputs: dm.grad(as_one_number(function), floats_among(inputs))(*inputs)


def assert_agree(found, expected, tolerance):
    assert [y.shape for y in found] == [np.shape(y) for y in expected]
    for y, wanted in zip(found, map(np.asarray, expected), strict=True):
        assert y.dtype.kind == wanted.dtype.kind
        if y.dtype.kind == "f":
            np.testing.assert_allclose(y, wanted, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(y, wanted)


def assert_matches_finite_differences(function, arrays):
    generator, total, step = np.random.default_rng(2), as_one_number(function), 1e-6
    for place, gradient in zip(floats_among(arrays), run(gradients_of(function), arrays), strict=True):
        assert gradient.spec == (arrays[place].shape, np.float64)
        for _ in range(2):
            direction = generator.standard_normal(gradient.shape)
            ends = ([*arrays[:place], arrays[place] + s * direction, *arrays[place + 1 :]] for s in (step, -step))
            above, below = (float(*run(total, end)) for end in ends)
            slope = (above - below) / (2 * step)
            assert (gradient.numpy() * direction).sum() == pytest.approx(slope, rel=1e-5, abs=1e-6)


@each()
def test_values(case):
    arrays = case.arrays("float64")
    tolerance = 1e-12 if floats_among(arrays) else 1e-6  # floats made from nothing are float32
    assert_agree(run(case.function, arrays), listed(case.expected(*arrays)), tolerance)


@each(has_gradients)
def test_gradients(case):
    assert_matches_finite_differences(case.function, case.arrays("float64"))


@each(lambda case: has_gradients(case, order=2))
def test_gradients_of_gradients(case):
    assert_matches_finite_differences(gradients_of(case.function), case.arrays("float64"))


@each()
def test_float32_agrees_compiled_eager_and_on_the_reference(case, monkeypatch):
    def function(*inputs):
        return [*listed(case.function(*inputs)), *(gradients_of(case.function)(*inputs) if has_gradients(case) else [])]

    monkeypatch.setenv("DEMITASSE_COMPILE", "always")
    arrays = case.arrays("float32", batch=3)
    with dm.backends.use("reference"):
        expected = run(function, arrays)
    assert all(y.dtype != np.float64 for y in expected)
    assert_agree(expected[:1], listed(case.expected(*arrays))[:1], 1e-5)
    for found in run(function, arrays), run(dm.compile(function), arrays):
        assert [y.dtype for y in found] == [y.dtype for y in expected]
        assert_agree(found, expected, 3e-5)


@each(is_batched)
def test_an_unknown_batch_leaves_unknown_just_the_sizes_that_depend_on_it(case):
    small, large = (run(case.function, case.arrays("float32", batch)) for batch in (2, 9))
    specs = [dm.Spec(x.shape, array.dtype) for x, array in zip(case.inputs, case.arrays("float32"), strict=True)]
    expected = [
        dm.Spec(tuple(m if m == n else dm.UNKNOWN for m, n in zip(a.shape, b.shape, strict=True)), a.dtype)
        for a, b in zip(small, large, strict=True)
    ]
    assert listed(dm.infer(lambda *inputs: [y.spec for y in listed(case.function(*inputs))], *specs)) == expected


@each(lambda case: is_batched(case) and case.takes_empty)
def test_an_empty_batch(case, monkeypatch):
    monkeypatch.setenv("DEMITASSE_COMPILE", "always")
    arrays = case.arrays("float32", batch=0)
    for function in case.function, dm.compile(case.function):
        assert_agree(run(function, arrays), listed(case.expected(*arrays)), 1e-6)
    if has_gradients(case):
        gradients = run(dm.compile(gradients_of(case.function)), arrays)
        assert [g.shape for g in gradients] == [arrays[place].shape for place in floats_among(arrays)]
        assert all(np.isfinite(g).all() for g in gradients)


def subclasses(base):
    return {found for child in base.__subclasses__() for found in (child, *subclasses(child))}


def test_the_cases_reach_every_op_and_its_reference_needs_only_what_cupy_has(monkeypatch):
    xp, reached = SimpleNamespace(**{name: getattr(np, name) for name in SHARED_WITH_CUPY.split()}), set()

    def execute(op, arrays, specs):
        reached.add(type(op))
        results = [np.asarray(y) for y in listed(op.reference(xp, *map(np.asarray, arrays)))]
        assert [y.ndim for y in results] == [spec.ndim for spec in specs]
        return [y.astype(spec.dtype) for y, spec in zip(results, specs, strict=True)]

    monkeypatch.setattr(op_module, "executor", execute)
    with np.errstate(invalid="ignore"):
        for case in CASES:
            run(gradients_of(case.function) if has_gradients(case) else case.function, case.arrays("float32"))
    ours = {kind for kind in subclasses(op_module.Op) if kind.__module__.startswith("demitasse.ops.")}
    assert {kind for kind in ours if "reference" in vars(kind)} - reached == set()


def test_every_public_function_and_every_row_has_a_case():
    functions = {name for name in ops.__all__ if not inspect.isclass(getattr(ops, name))}
    assert (functions | set(TABLE)) - {case.name for case in CASES} == set()


def test_no_function_that_is_given_xp_uses_numpy():
    trees = [ast.parse(path.read_text()) for path in Path(ops.__file__).parent.glob("*.py")]
    functions = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.Lambda)]
    references = [function for function in functions if "xp" in [argument.arg for argument in function.args.args]]
    assert len(references) > len(TABLE)
    assert [ast.unparse(f) for f in references if any(getattr(n, "id", "") == "np" for n in ast.walk(f))] == []
