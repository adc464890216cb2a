"""Comparing a plan with the eager references."""

import numpy as np

import demitasse as dm

BUILDS = [name for name in dm.backends.available() if name != "reference"]


def assert_close(got, want, tolerance=2e-5):
    """The largest error, relative to the largest expected magnitude."""
    got, want = np.asarray(got), np.asarray(want)
    assert got.shape == want.shape
    if want.dtype.kind != "f":
        np.testing.assert_array_equal(got, want)
    elif want.size:
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * max(np.abs(want).max(), 1e-3))


def with_gradients(function):
    """Return a function that gives the output, and then each input's gradient for a random seed."""

    def both(*inputs):
        with dm.record():
            y = function(*inputs)
        seed = random_array(np.random.default_rng(0), *y.shape)
        return [y, *dm.vjp([y], [seed], [x for x in inputs if x.dtype.kind == "f"])]

    return both


def check_against_reference(function, arrays, build, tolerance=2e-5):
    """Run a plan in float32 on a build, and the references eagerly in float64. Return the names of its kernels."""
    with dm.backends.use("reference"):
        want = function(*(dm.tensor(a, "float64" if a.dtype.kind == "f" else None) for a in arrays))
    compiled = dm.compile(function)
    with dm.backends.use(build):
        got = compiled(*arrays)
    for result, expected in zip(got, want, strict=True):
        assert_close(result, expected, tolerance)
    return [kernel.name for kernel in compiled.plan.kernels]


def random_array(generator, *shape):
    return generator.standard_normal(shape, np.float32)
