"""Nothing that Python can pass crashes the C++."""

import copy
import importlib

import numpy as np
import pytest

import demitasse as dm
from demitasse import nn, ops
from demitasse.backends.cpu.backend import _resolved
from demitasse.core import layout

COPY = {"sizes": [1, 8], "from_strides": [0, 1], "to_strides": [0, 1], "source": [0, 0], "output": [1, 0]}


@pytest.fixture
def module(build):
    return importlib.import_module(f"demitasse.backends.cpu._{build}")


def memory(size):
    return layout.allocate(size, np.dtype("uint8"))


def test_arrays_are_checked_against_what_the_kernels_touch(module):
    program, source, target = module.Program(2, ["copy4"], [COPY]), memory(32), memory(32)
    source[:] = np.arange(32)
    assert program.run([source, target], memory(0), 1) == -1
    assert target.tolist() == list(range(32))
    for arrays, problem in [
        ([source, memory(31)], "too small"),
        ([source, memory(40)[1:]], "misaligned"),
        ([source], "number of arrays"),
        ([source, bytes(32)], "not writable"),
        ([source, memory(64)[::2]], "contiguous"),
        ([source, None], "bytes-like"),
    ]:
        with pytest.raises((ValueError, TypeError, BufferError), match=problem):
            program.run(arrays, memory(0), 1)
    with pytest.raises(ValueError, match="threads"):
        program.run([source, target], memory(0), 0)


@pytest.mark.parametrize(
    ("kind", "description"),
    [("nothing", COPY), ("copy4", {}), ("copy4", {**COPY, "sizes": "8"}), ("copy4", {**COPY, 3: 3}), ("map", COPY)],
)
def test_a_malformed_description_is_refused(module, kind, description):
    with pytest.raises(ValueError, match=r"no kernel|missing|not a"):
        module.Program(2, [kind], [description])


def real_launches():
    """The descriptions of a training step that uses every family of kernels."""
    model = nn.Sequential(
        *[nn.Conv2d(16, 3, stride=2), nn.BatchNorm(), nn.ReLU(), nn.Dropout(), nn.Conv2d(17, 3, padding=1)],
        *[nn.MaxPool2d(2), nn.Conv2d(17, 3, groups=17, padding=1), nn.AvgPool2d(2), nn.Conv2d(64, 3, padding=1)],
        *[lambda x: ops.where(x > 0, x, x.mean()), nn.Flatten(), nn.Linear(5)],
    )
    step = dm.train.Step(lambda x, y: nn.cross_entropy(model(x), y), dm.optim.Adam())
    step(np.ones((4, 3, 21, 21), "f"), np.zeros(4, int))
    lowered = step.plan._main.lowered
    launches = {(x.kernel, len(str(x.arguments)) // 400): x for x in lowered.launches if x.kernel}
    return len(lowered.slots), [(x.kernel, _resolved(x.arguments)) for x in launches.values()]


def sequence_launches():
    """Likewise for sequences, and for a product that runs eagerly."""
    model, crf = nn.Sequential(nn.LSTM(5), nn.GRU(17)), [dm.Variable(np.ones(s, "f")) for s in (17, 17, (17, 17))]

    def loss(rows):
        x = model(dm.Ragged(rows, [[0, 3, 3, 7]]))
        return (ops.crf_loss(x, ops.viterbi(x, *crf), *crf) + ops.sequence_pool(x, "max").sum(1)).sum()

    step = dm.train.Step(loss, dm.optim.SGD(0.1))
    step(np.ones((7, 3), "f"))
    lowered = step.plan._main.lowered
    kinds = {"lstm", "gru", "crf", "viterbi", "sequence", "scatter"}
    launches = [(x.kernel, _resolved(x.arguments)) for x in lowered.launches if str(x.kernel).split("_")[0] in kinds]
    product = {
        "rows": 7,
        "depth": 300,
        "columns": 20,
        "strides": [1, 7, 20, 1],
        "a": [0, 0],
        "b": [1, 0],
        "output": [2, 0],
    }
    return len(lowered.slots), [*launches, ("matmul", product)]


def mutated(description, rng):
    description = copy.deepcopy(description)
    for _ in range(rng.integers(1, 3)):
        holder = description
        while holder:
            key = list(holder)[rng.integers(len(holder))] if isinstance(holder, dict) else rng.integers(len(holder))
            if isinstance(holder[key], int):
                old = holder[key]
                choices = [0, 1, 2, 3, -1, old + 1, old - 1, 2 * old, old // 2, 17, 2**31, 2**40, 2**62, -(2**62)]
                holder[key] = choices[rng.integers(len(choices))]
                break
            holder = list(holder[key]) if isinstance(holder[key], tuple) else holder[key]
    return description


@pytest.mark.parametrize(("make", "least"), [(real_launches, 500), (sequence_launches, 100)])
def test_changed_numbers_are_refused_or_run_within_the_arrays(module, make, least):
    rng = np.random.default_rng(0)
    slots, launches = make()
    size, guard = 1 << 19, 1 << 16
    blocks = [memory(size + 2 * guard), memory(8 * size + 2 * guard)]
    for block in blocks:
        block[...] = 7
    array, workspace = (block[guard:-guard] for block in blocks)
    ran = refused = 0
    for kind, description in launches * 120:
        try:
            module.Program(slots, [kind], [mutated(description, rng)]).run([array] * slots, workspace, 2)
            ran += 1
        except ValueError:
            refused += 1
    assert min(ran, refused) > least
    assert all((block[:guard] == 7).all() and (block[-guard:] == 7).all() for block in blocks)
