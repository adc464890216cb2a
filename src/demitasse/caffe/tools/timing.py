"""`caffe time`"""

import time
from argparse import Namespace
from collections.abc import Callable

from demitasse.backends import wait
from demitasse.caffe import log
from demitasse.caffe.errors import UsageError
from demitasse.caffe.net import Net
from demitasse.caffe.proto import caffe_pb2
from demitasse.caffe.tools import devices
from demitasse.caffe.tools.flags import listed

_PHASES = {"": caffe_pb2.TRAIN, "TRAIN": caffe_pb2.TRAIN, "TEST": caffe_pb2.TEST}


def benchmark(flags: Namespace) -> None:
    """Log the time of each layer run by itself, their sums, and then the time of the net run as a whole."""
    if flags.phase not in _PHASES:
        raise UsageError(f"-phase is {flags.phase!r}, but needs to be TRAIN or TEST")
    devices.choose(flags.gpu)
    net = Net(flags.model, _PHASES[flags.phase], level=flags.level, stages=listed(flags.stage))
    net._execution.checks_statistics = False
    _time_layers(net, flags.iterations)
    for _ in range(2):  # untimed, while its plan is made
        net.forward_backward()
    whole = sum(_milliseconds(net.forward_backward) for _ in range(flags.iterations)) / flags.iterations
    log.info(f"Compiled net, forward and backward: {whole:g} ms.")


def _time_layers(net: Net, iterations: int) -> None:
    layers = range(len(net.layers))
    log.info("Performing Forward")
    log.info(f"Initial loss: {sum(net._forward(i, i) for i in layers):g}")
    log.info("Performing Backward")
    for i in reversed(layers):
        net._backward(i, i)
    # Some plans are made again once the first pass has filled the blobs. That must not count as a layer's time.
    for i in layers:
        net._forward(i, i)
    for i in reversed(layers):
        net._backward(i, i)

    log.info("*** Benchmark begins ***")
    log.info(f"Testing for {iterations} iterations.")
    forward, backward = [0.0] * len(layers), [0.0] * len(layers)
    total = 0.0
    for iteration in range(iterations):
        for i in layers:
            forward[i] += _milliseconds(net._forward, i, i)
        for i in reversed(layers):
            backward[i] += _milliseconds(net._backward, i, i)
        before, total = total, sum(forward) + sum(backward)
        log.info(f"Iteration: {iteration + 1} forward-backward time: {total - before:g} ms.")

    log.info("Average time per layer: ")
    for i, name in enumerate(net._layer_names):
        log.info(f"{name:>10}\tforward: {forward[i] / iterations:g} ms.")
        log.info(f"{name:>10}\tbackward: {backward[i] / iterations:g} ms.")
    log.info(f"Average Forward pass: {sum(forward) / iterations:g} ms.")
    log.info(f"Average Backward pass: {sum(backward) / iterations:g} ms.")
    log.info(f"Average Forward-Backward: {total / iterations:g} ms.")
    log.info(f"Total Time: {total:g} ms.")
    log.info("*** Benchmark ends ***")


def _milliseconds(run: Callable[..., object], *arguments: int) -> float:
    start = time.perf_counter()
    run(*arguments)
    wait()
    return 1000 * (time.perf_counter() - start)
