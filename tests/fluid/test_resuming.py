"""What the manual says gives a resumed Fluid run the bits of an unbroken one."""

import numpy as np
import pytest

from demitasse.paddle import fluid
from demitasse.paddle.fluid import layers

pytestmark = pytest.mark.usefixtures("in_own_folder")


def trained(epochs, *, drops):
    main, startup = fluid.Program(), fluid.Program()
    startup.random_seed = 1
    with fluid.program_guard(main, startup), fluid.unique_name.guard(), fluid.scope_guard(fluid.Scope()):
        hidden = layers.reduce_mean(layers.fc(fluid.data("x", [None, None, 3]), 24, 2, act="tanh"), 1)
        hidden = layers.dropout(hidden, 0.5) if drops else hidden
        fluid.optimizer.Adam(0.01).minimize(layers.mean(layers.square(layers.fc(hidden, 3) - 1)))
        executor = fluid.Executor(fluid.CPUPlace())
        executor.run(startup)
        if epochs.start:
            fluid.load(main, f"epoch_{epochs.start - 1}")
        for epoch in epochs:
            if drops:
                main.random_seed = epoch + 1
            for step in range(10):
                x = np.random.default_rng(step).random((4, 5 + 10 * epoch + step, 3), np.float32)
                executor.run(main, {"x": x})
            fluid.save(main, f"epoch_{epoch}")
        return {name: values.tobytes() for name, values in fluid.load_program_state(f"epoch_{epochs[-1]}").items()}


@pytest.mark.parametrize("drops", [False, True], ids=["without dropout", "with a seed for each epoch"])
def test_the_same_feeds_give_the_same_bits_though_all_differ_in_shape(drops):
    unbroken = trained(range(2), drops=drops)
    assert trained(range(1, 2), drops=drops) == unbroken


def test_a_saved_program_does_not_depend_on_the_order_of_a_set():
    x = fluid.data("x", [None, 3])
    for _ in range(6):
        x = layers.fc(x, 3)
    fluid.backward.append_backward(layers.mean(x))
    block = fluid.default_main_program().global_block()
    assert block.ops[-1].attrs["reached"] == sorted(w.name for w in block.all_parameters())
