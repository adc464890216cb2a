"""Fine-tuning: train a net on seven kinds of clothes, and then teach it three kinds of shoes from 60 pictures.

Weights are copied by layer name, so a last layer with a new name starts afresh. `lr_mult` sets how fast each layer
may change. From a shell, the same is `caffe train -solver SOLVER -weights clothes.caffemodel`.
"""

from pathlib import Path

from caffe.proto import caffe_pb2
from common import accuracy, options, work_in, write_lmdb

import caffe
from caffe import layers as L
from caffe import params as P
from demitasse import data

SHOES = [5, 7, 9]  # sandals, sneakers and ankle boots
CLOTHES = [0, 1, 2, 3, 4, 6, 8]
BATCH = 30


def only(classes, split):
    """Return the pictures of some classes, which are numbered anew from 0."""
    return [(picture, classes.index(label)) for picture, label in data.sample(split) if label in classes]


def write_net(name, head, classes, rates=(1, 1)):
    """Write the net that reads the database `name`. `rates` has the `lr_mult` of each convolution."""
    n = caffe.NetSpec()
    transform = {"mean_value": 73, "scale": 1 / 90}
    n.data, n.label = L.Data(
        source=f"{name}_lmdb", backend=P.Data.LMDB, batch_size=BATCH, transform_param=transform, ntop=2
    )
    top = n.data
    for number, rate in enumerate(rates, 1):
        top = n[f"conv{number}"] = L.Convolution(
            top, num_output=16 * number, kernel_size=5, weight_filler={"type": "xavier"}, param=[{"lr_mult": rate}] * 2
        )
        top = n[f"pool{number}"] = L.Pooling(L.ReLU(top, in_place=True), kernel_size=2, stride=2)
    n[head] = L.InnerProduct(top, num_output=len(classes), weight_filler={"type": "gaussian", "std": 0.01})
    n.loss = L.SoftmaxWithLoss(n[head], n.label)
    n.accuracy = L.Accuracy(n[head], n.label)
    Path(f"{name}.prototxt").write_text(str(n.to_proto()))


def train(name, iterations, weights=None):
    settings = caffe_pb2.SolverParameter(
        train_net=f"{name}.prototxt", base_lr=0.01, lr_policy="fixed", momentum=0.9, random_seed=1
    )
    Path(f"{name}_solver.prototxt").write_text(str(settings))
    solver = caffe.get_solver(f"{name}_solver.prototxt")
    if weights:
        solver.net.copy_from(weights)
    solver.step(iterations)
    solver.net.save(f"{name}.caffemodel")


def main(argv=None):
    arguments = options(__doc__, "fine_tune", iterations=500).parse_args(argv)
    work_in(arguments.out)

    write_lmdb("clothes_lmdb", only(CLOTHES, "train"))
    write_net("clothes", "clothes_scores", CLOTHES)
    train("clothes", arguments.iterations)

    # The first convolution is frozen, the second learns slowly, and only the new head learns at the full rate.
    write_lmdb("shoes_lmdb", only(SHOES, "train")[:60])
    write_net("shoes", "shoe_scores", SHOES, rates=(0, 0.1))
    train("shoes", arguments.iterations, weights="clothes.caffemodel")

    test = only(SHOES, "test")
    write_lmdb("test_lmdb", test)
    write_net("test", "shoe_scores", SHOES)
    before, after = (
        caffe.Net("test.prototxt", caffe.TEST, weights=f"{name}.caffemodel") for name in ("clothes", "shoes")
    )
    for layer in "conv1", "conv2":
        change = abs(after.params[layer][0].data - before.params[layer][0].data).max()
        print(f"The weights of {layer} changed by at most {change:.2g}")
    print(f"Accuracy on test pictures of shoes: {accuracy(after, len(test) // BATCH):.1%}")


if __name__ == "__main__":
    main()
