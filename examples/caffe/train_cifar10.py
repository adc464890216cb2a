"""A net for CIFAR-10, written with NetSpec and trained from Python.

`--data cifar10` downloads that set at first use (163 MB). Without it, the shipped sample of Fashion-MNIST stands in,
in CIFAR's size.
"""

from pathlib import Path

from caffe.proto import caffe_pb2
from common import accuracy, options, work_in, write_lmdb

import caffe
from caffe import layers as L
from caffe import params as P
from demitasse import data

TEST_BATCH = 100


def cifar_net(database, batch_size, mirror):
    n = caffe.NetSpec()
    # A crop is random in the TRAIN phase, and the middle in TEST.
    transform = {"crop_size": 28, "mirror": mirror, "mean_value": 120, "scale": 1 / 64}
    n.data, n.label = L.Data(
        source=database, backend=P.Data.LMDB, batch_size=batch_size, transform_param=transform, ntop=2
    )
    top = n.data
    for stage, width in enumerate([32, 64, 128], 1):
        for name in f"{stage}a", f"{stage}b":
            top = n[f"conv{name}"] = L.Convolution(
                top, num_output=width, kernel_size=3, pad=1, bias_term=False, weight_filler={"type": "msra"}
            )
            top = n[f"norm{name}"] = L.BatchNorm(top, moving_average_fraction=0.9, in_place=True)
            top = n[f"scale{name}"] = L.Scale(top, bias_term=True, in_place=True)
            top = n[f"relu{name}"] = L.ReLU(top, in_place=True)
        if stage < 3:
            top = n[f"pool{stage}"] = L.Pooling(top, pool=P.Pooling.MAX, kernel_size=2, stride=2)
    n.features = L.Pooling(top, pool=P.Pooling.AVE, global_pooling=True)
    n.scores = L.InnerProduct(n.features, num_output=10, weight_filler={"type": "xavier"})
    n.loss = L.SoftmaxWithLoss(n.scores, n.label)
    n.accuracy = L.Accuracy(n.scores, n.label)
    return n.to_proto()


def pictures(source, split):
    return data.cifar10(split) if source == "cifar10" else data.sample(split).resize(32).to_channels(3)


def main(argv=None):
    parser = options(__doc__, "cifar10", iterations=1000)
    parser.add_argument("--data", choices=["sample", "cifar10"], default="sample")
    arguments = parser.parse_args(argv)
    train, test = pictures(arguments.data, "train"), pictures(arguments.data, "test")
    work_in(arguments.out)

    write_lmdb("train_lmdb", train)
    write_lmdb("test_lmdb", test)
    Path("train.prototxt").write_text(str(cifar_net("train_lmdb", 64, mirror=True)))
    Path("test.prototxt").write_text(str(cifar_net("test_lmdb", TEST_BATCH, mirror=False)))
    settings = caffe_pb2.SolverParameter(
        train_net="train.prototxt",
        max_iter=arguments.iterations,
        base_lr=0.05,
        lr_policy="poly",
        power=1,
        momentum=0.9,
        weight_decay=5e-4,
        random_seed=1,
    )
    Path("solver.prototxt").write_text(str(settings))

    solver = caffe.get_solver("solver.prototxt")
    while solver.iter < arguments.iterations:
        solver.step(min(100, arguments.iterations - solver.iter))
        print(f"Iteration {solver.iter}: loss {solver.net.blobs['loss'].data:.3f}")
    solver.net.save("trained.caffemodel")

    net = caffe.Net("test.prototxt", caffe.TEST, weights="trained.caffemodel")
    print(f"Accuracy on {len(test)} test pictures: {accuracy(net, len(test) // TEST_BATCH):.1%}")


if __name__ == "__main__":
    main()
