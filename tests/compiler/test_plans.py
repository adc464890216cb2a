"""What a plan is made of, so that a fast path cannot be lost unnoticed."""

import numpy as np
import pytest
from agreement import assert_close, random_array

import demitasse as dm
from demitasse import models, nn, ops, optim

RNG = np.random.default_rng(0)


def training_plan(model, shape, optimizer=None):
    step = dm.train.Step(
        lambda x, y: nn.cross_entropy(model(x), y), optimizer or optim.SGD(1e-3, 0.9, weight_decay=1e-4)
    )
    step(random_array(RNG, *shape), np.zeros(shape[0], int))
    return step.plan


def names(plan):
    return [kernel.name for kernel in plan.kernels]


def assert_one_native_call(plan):
    assert plan.segments == 1
    assert "reference" not in names(plan)


@pytest.mark.parametrize(("name", "side"), [("lenet", 28), ("resnet18", 64), ("resnet50", 64), ("mobilenet", 64)])
def test_training_and_inference_are_one_native_call(name, side):
    model = getattr(models, name)()
    assert_one_native_call(training_plan(model, (2, 3, side, side)))
    infer = dm.compile(lambda x: ops.softmax(model.eval()(x)))
    infer(random_array(RNG, 1, 3, side, side))
    assert_one_native_call(infer.plan)
    # Weights are packed ahead, and batch norm, ReLU and residual adds run inside the convolutions.
    assert not {"pack", "map", "winograd_f43_weights", "winograd_f23_weights"} & set(names(infer.plan))


def test_vgg_runs_on_the_fused_winograd_kernels():
    plan = training_plan(models.vgg(), (16, 3, 32, 32))
    assert_one_native_call(plan)
    winograd = [kernel for kernel in plan.kernels if kernel.name.startswith("winograd")]
    assert len(winograd) == 2 * 12
    forward, backward = winograd[0], winograd[-1]
    assert forward.ops == ("normalize", "relu", "dropout", "winograd", "moments")
    assert forward.layers[:4] == ("0.1 (BatchNorm)", "0.2 (ReLU)", "0.3 (Dropout)", "0.4 (Conv2d)")
    assert {"winograd_gradients", "normalize", "dropout", "gate", "channel_sum"} <= set(backward.ops)


def test_resnet32_adds_its_shortcuts_inside_the_convolutions():
    plan = training_plan(models.resnet32(), (16, 3, 32, 32))
    assert_one_native_call(plan)
    fused = [k for k in plan.kernels if k.name.startswith("winograd") and "add" in k.ops]
    assert len(fused) == 12 + 13  # forward, those before a block without a stride; backward, all of those blocks


@pytest.mark.parametrize("kind", ["SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam", "AdamW"])
def test_an_update_is_one_pass_in_place(kind):
    plan = training_plan(nn.Linear(300, bias=False), (2, 400), getattr(optim, kind)(0.1, weight_decay=0.1))
    assert_one_native_call(plan)
    launches = plan._main.lowered.launches
    after_checks = launches[len(launches) - names(plan)[::-1].index("check_finite") :]
    assert [x.kernel for x in after_checks if any(buffer.size == 4 * 300 * 400 for buffer in x.buffers)] == ["map"]


def test_a_chain_is_one_kernel_and_needs_no_memory():
    chain = dm.compile(lambda x, y: ops.where(x > y, ops.exp(x) * y + 1, ops.tanh(x - y)) / 3)
    chain(random_array(RNG, 100, 100), random_array(RNG, 100, 100))
    assert names(chain.plan) == ["map"]
    assert chain.plan.arena_bytes == 0


def test_a_chain_longer_than_a_formula_is_cut():
    def long_chain(x, *others):
        for number, other in enumerate(others):
            x = ops.tanh(x) * (1 + number / 100) + other
        return x

    arrays = [random_array(RNG, 50) / 2 for _ in range(200)]
    assert_close(dm.compile(long_chain)(*arrays), long_chain(*arrays))


def test_inference_memory_follows_the_width_and_not_the_depth():
    def arena(depth):
        model = dm.compile(
            nn.Sequential(*(nn.Sequential(nn.Conv2d(16, 3, padding=1), nn.ReLU()) for _ in range(depth)))
        )
        model(random_array(RNG, 1, 16, 32, 32))
        return model.plan.arena_bytes

    assert arena(30) == arena(3) > 0


def test_python_cuts_a_plan_in_two():
    seen = []

    def halve(x):
        seen.append(x)
        return x / 2

    @dm.compile
    def function(x):
        (y,) = ops.python_call(halve, [x + 1], [dm.Spec(x.shape, x.dtype)])
        return y * 4

    assert [function(np.float32([value])).item() for value in (1, 3)] == [4, 8]
    assert [x.item() for x in seen] == [2, 4]
    assert (function.plan.segments, names(function.plan)) == (2, ["map", "reference", "map"])


def test_python_inside_a_plan_may_run_another_plan():
    inner = dm.compile(lambda x: ops.softmax(x * 3) * 2)

    def outer(x):
        kept = ops.softmax(x + 1)
        return kept + ops.python_call(lambda a: inner(a).numpy(), [kept], [x.spec])[0]

    x = random_array(RNG, 4, 9)
    assert_close(dm.compile(outer)(x), outer(dm.tensor(x)))


@pytest.mark.parametrize("layer", ["0", "1", "2", "3", "4.body.1", "4", "5", "6"])
def test_observing_a_value_changes_no_bit(layer):
    x, y = random_array(RNG, 8, 16, 12, 12), np.arange(8)

    def train(*observed):
        dm.seed(1)
        body = nn.Sequential(nn.Conv2d(16, 3, padding=1), nn.BatchNorm())
        first = [nn.Conv2d(16, 3, padding=1), nn.BatchNorm(), nn.ReLU(), nn.Dropout(), nn.Residual(body), nn.ReLU()]
        model = nn.Sequential(*first, nn.Conv2d(16, 3), nn.BatchNorm(), nn.Flatten(), nn.Linear(8))
        with dm.observe(*observed) as seen:
            dm.Trainer(model, nn.cross_entropy, optim.SGD(0.1)).step(x, y)
        return [variable.numpy().tobytes() for variable in model.named_variables().values()], seen

    (plain, _), (watched, seen) = train(), train(layer)
    assert plain == watched
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DEMITASSE_COMPILE", "never")
        assert_close(seen[layer], train(layer)[1][layer])
