"""Maps that follow each other share a launch, unless one needs what another writes."""

import numpy as np
import pytest
from agreement import BUILDS, assert_close, random_array

import demitasse as dm
from demitasse.backends.cpu.gathering import _waves, gathered
from demitasse.backends.steps import Launch


class Buffer:
    def __init__(self, slot=None):
        self.slot = slot


class Map:
    def __init__(self, reads, writes):
        self.buffers, self.written = [*reads, *writes], writes


A, B, C, D = (Buffer() for _ in range(4))


@pytest.mark.parametrize(
    ("maps", "waves"),
    [
        pytest.param([([A], [B]), ([A], [C])], [[0, 1]], id="two readers"),
        pytest.param([([A], [B]), ([B], [C]), ([A], [D])], [[0, 2], [1]], id="a read after a write"),
        pytest.param([([A], [B]), ([C], [A])], [[0], [1]], id="a write after a read"),
        pytest.param([([A], [B]), ([C], [B])], [[0], [1]], id="two writers"),
        pytest.param([([A], [B]), ([B, C], []), ([C], []), ([], [C])], [[0, 2], [1], [3]], id="after the last reader"),
        pytest.param([([Buffer(1)], [A]), ([B], [Buffer(1)])], [[0], [1]], id="a Variable's old and new value"),
    ],
)
def test_a_map_joins_the_first_wave_that_it_may(maps, waves):
    launches = [Map(*each) for each in maps]
    assert [list(map(launches.index, wave)) for wave in _waves(launches)] == waves


def test_maps_do_not_pass_another_kernel():
    kernels = ["map", "map", "softmax", None, "map"]
    launches = list(gathered([Launch(kernel, {}, [number]) for number, kernel in enumerate(kernels)]))
    assert [(each.kernel, each.nodes) for each in launches] == [
        ("map", [0, 1]),
        ("softmax", [2]),
        (None, [3]),
        ("map", [4]),
    ]


@pytest.mark.parametrize("build", BUILDS)
def test_an_update_of_many_parameters_is_one_launch(build):
    generator = np.random.default_rng(0)
    starts = [random_array(generator, size) for size in (1, 7, 256, 1000, 70_000)]
    weights = list(map(dm.Variable, starts))

    @dm.compile
    def update(*gradients):
        for w, g in zip(weights, gradients, strict=True):
            w.assign(w - 0.25 * g)

    with dm.backends.use(build):
        update(*starts)
    assert [kernel.name for kernel in update.plan.kernels] == ["map"]
    for w, start in zip(weights, starts, strict=True):
        assert_close(w, 0.75 * start)


@pytest.mark.parametrize("seed", range(20))
def test_maps_of_many_shapes_that_read_and_assign_variables_give_the_eager_result(seed):
    def program():
        generator = np.random.default_rng(seed)
        variables = [dm.Variable(random_array(generator, 2, size)) for size in (1, 1, 3, 3, 300, 300, 20_000)]
        steps = generator.integers(len(variables), size=(12, 2))

        def run():
            results = []
            for target, source in ((variables[i], variables[j]) for i, j in steps):
                results.append(target * 2)
                target.assign(0.5 * target + (source if source.shape == target.shape else (source * source).mean()))
            return [*results, *(variable + 0 for variable in variables)]

        return run

    eager, compiled = program(), dm.compile(program())
    for _ in range(2):
        for got, want in zip(compiled(), eager(), strict=True):
            assert_close(got, want, 1e-4)
