"""Updates that programs write themselves, with Fluid's half-private tools."""

import numpy as np

from demitasse.paddle import fluid
from demitasse.paddle.fluid import layers


def test_a_moving_average_is_kept_in_training_and_swapped_in_by_another_program():
    main, executor = fluid.default_main_program(), fluid.Executor(fluid.CPUPlace())
    weight = layers.create_parameter([1], "float32", default_initializer=fluid.initializer.Constant(8))
    loss = layers.mean(weight)
    fluid.optimizer.SGD(2).minimize(loss)
    average = layers.create_global_var([1], 0, "float32", persistable=True)
    kept = main.global_block().create_var("kept", dtype="float32")
    with main._optimized_guard([weight, kept]):
        layers.assign((average + weight) / 2, average)
    with fluid.program_guard(swap := fluid.Program()):
        clone = swap.global_block()._clone_variable
        layers.assign(clone(weight), clone(kept))
        layers.assign(clone(average), clone(weight))

    for program in fluid.default_startup_program(), main, main, main.clone(for_test=True), swap:
        executor.run(program)
    values = [np.array(fluid.global_scope().find_var(x.name).get_tensor()).item() for x in (weight, kept)]
    assert values == [((0 + 6) / 2 + 4) / 2, 4]


def test_a_fixed_rate_has_its_variable_before_minimize():
    weight = layers.create_parameter([1], "float32", default_initializer=fluid.initializer.Constant(8))
    optimizer, executor = fluid.optimizer.SGD(2), fluid.Executor(fluid.CPUPlace())
    rate = optimizer._global_learning_rate()
    optimizer.minimize(layers.mean(weight))
    executor.run(fluid.default_startup_program())
    assert [x.item() for x in executor.run(fetch_list=[rate, weight])] == [2, 6]
    assert optimizer._global_learning_rate() is rate
