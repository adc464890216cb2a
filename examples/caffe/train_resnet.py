"""A small ResNet that uses the layer of shortcut_layer.py, written with NetSpec and trained by `caffe train`."""

import shlex
from pathlib import Path

import shortcut_layer
from caffe.proto import caffe_pb2
from common import accuracy, command, options, work_in, write_lmdb

import caffe
from caffe import layers as L
from caffe import params as P
from demitasse import data

BATCH = 50


def normalized_convolution(top, width, stride=1):
    top = L.Convolution(
        top, num_output=width, kernel_size=3, stride=stride, pad=1, bias_term=False, weight_filler={"type": "msra"}
    )
    return L.Scale(L.BatchNorm(top, moving_average_fraction=0.9, in_place=True), bias_term=True, in_place=True)


def resnet(database):
    n = caffe.NetSpec()
    transform = {"mean_value": 73, "scale": 1 / 90}
    n.data, n.label = L.Data(source=database, backend=P.Data.LMDB, batch_size=BATCH, transform_param=transform, ntop=2)
    top = L.ReLU(normalized_convolution(n.data, 16), in_place=True)
    for width in 32, 64:
        branch = L.ReLU(normalized_convolution(top, width, stride=2), in_place=True)
        shortcut = L.PaddedShortcut(top, num_output=width)
        top = L.ReLU(L.Eltwise(normalized_convolution(branch, width), shortcut), in_place=True)
    features = L.Pooling(top, pool=P.Pooling.AVE, global_pooling=True)
    n.scores = L.InnerProduct(features, num_output=10, weight_filler={"type": "xavier"})
    n.loss = L.SoftmaxWithLoss(n.scores, n.label)
    n.accuracy = L.Accuracy(n.scores, n.label)
    return n.to_proto()


def main(argv=None):
    arguments = options(__doc__, "resnet", iterations=1000).parse_args(argv)
    work_in(arguments.out)

    for split in "train", "test":
        write_lmdb(f"{split}_lmdb", data.sample(split))
        Path(f"{split}.prototxt").write_text(str(resnet(f"{split}_lmdb")))
    settings = caffe_pb2.SolverParameter(
        train_net="train.prototxt",
        max_iter=arguments.iterations,
        base_lr=0.1,
        lr_policy="poly",
        power=1,
        momentum=0.9,
        weight_decay=1e-4,
        display=100,
        snapshot_prefix="resnet",
        random_seed=1,
    )
    Path("solver.prototxt").write_text(str(settings))
    command(f"caffe train -solver solver.prototxt -layers {shlex.quote(shortcut_layer.__file__)}")

    net = caffe.Net("test.prototxt", caffe.TEST, weights=f"resnet_iter_{arguments.iterations}.caffemodel")
    count = len(data.sample("test"))
    print(f"Accuracy on {count} test pictures: {accuracy(net, count // BATCH):.1%}")


if __name__ == "__main__":
    main()
