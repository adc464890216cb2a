"""Asks for two GPUs in the way that the argument names, and leaves a file that says what became of it."""

import sys
from pathlib import Path

import numpy as np
import paddle
from paddle import fluid

import demitasse as dm

switch = sys.argv[1]
if switch == "trainer_count":
    paddle.v2.init(use_gpu=True, trainer_count=2)
elif switch == "launch":
    assert fluid.dygraph.ParallelEnv().nranks == 2
else:
    loss = fluid.layers.mean(fluid.layers.fc(fluid.data("x", [None, 3]), 1))
    fluid.optimizer.SGD(0.1).minimize(loss)
    executor, feed = fluid.Executor(fluid.CUDAPlace(0)), {"x": np.eye(4, 3, dtype=np.float32)}
    executor.run(fluid.default_startup_program())
    if switch == "ParallelExecutor":
        fluid.ParallelExecutor(use_cuda=True, loss_name=loss.name).run([loss.name], feed)
    else:
        executor.run(fluid.CompiledProgram(fluid.default_main_program()).with_data_parallel(loss.name), feed)
Path(f"rank {dm.ranks.rank()} of {dm.ranks.count()}").touch()
