"""`caffe test`"""

import os
from argparse import Namespace
from collections import defaultdict

from demitasse.caffe import loading, log
from demitasse.caffe.net import Net
from demitasse.caffe.proto import caffe_pb2
from demitasse.caffe.tools import devices
from demitasse.caffe.tools.flags import listed


def score(flags: Namespace) -> None:
    """Log every element of every output, for each batch and as a mean over all."""
    devices.choose(flags.gpu)
    net = Net(flags.model, caffe_pb2.TEST, level=flags.level, stages=listed(flags.stage))
    loading.load([net._assembly], [flags.weights] if os.path.exists(flags.weights) else listed(flags.weights))

    log.info(f"Running for {flags.iterations} iterations.")
    loss = 0.0
    sums: dict[tuple[str, int], float] = defaultdict(float)
    for batch in range(flags.iterations):
        loss += net._forward(0, len(net.layers) - 1)
        for name in net.outputs:
            for index, value in enumerate(net.blobs[name].data.ravel().tolist()):
                sums[name, index] += value
                log.info(f"Batch {batch}, {name} = {value:g}")

    log.info(f"Loss: {loss / flags.iterations:g}")
    weights = net.blob_loss_weights
    for (name, _), total in sums.items():
        mean, weight = total / flags.iterations, weights[name]
        log.info(f"{name} = {mean:g}" + (f" (* {weight:g} = {weight * mean:g} loss)" if weight else ""))
