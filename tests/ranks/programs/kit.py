"""What the cases of all front ends share."""

import warnings

import numpy as np

import demitasse as dm

RANK, COUNT = dm.ranks.rank(), dm.ranks.count()
CASES = {}

_random = np.random.default_rng(0)
# In batches of 12 the last has 7 samples. The test data's last has one, which is fewer than there are ranks.
PICTURES, LABELS = _random.standard_normal((31, 1, 6, 6), np.float32), _random.integers(3, size=31)
SENTENCES = [_random.integers(20, size=length).tolist() for length in _random.integers(1, 6, 31)]
TESTED = 13
BATCH = 12


def case(function):
    CASES[f"{function.__module__.removesuffix('_cases')}.{function.__name__}"] = function
    return function


def flat(arrays):
    return np.concatenate([np.ravel(np.asarray(array)) for array in arrays])


def trained(weights, train):
    """`weights` gives arrays. `train` returns the numbers that a user would be told."""
    before = flat(weights())
    told = train()
    return {"before": before, "after": flat(weights()), "told": flat(told)}


def error_of(function):
    try:
        function()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def warnings_of(function):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        function()
    return [str(warning.message) for warning in caught]
