"""Metric learning: map pictures to vectors, such that a picture's nearest neighbour is of its class.

A classifier is pretrained with softmax. Its checkpoint then starts another network, which has no classifier and is
fine-tuned with a triplet loss. Recall@1, on held-out pictures, is the share whose nearest other one is of their class.

By default it searches a shop: each class is one garment of the shipped sample of Fashion-MNIST, seen in five random
crops, and the garments of the test are never seen in training. Run it with `demitasse run`.

With --pretrained, both networks are a ResNet, and the classifier starts from its ImageNet weights.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import numpy as np
import paddle.fluid as fluid
from imagenet_resnet import NETS, in_resnet, resnet, write_variables
from paddle.fluid import layers

from demitasse import DemitasseError, data

SIDE = 32  # a folder's pictures are shrunk to this, and kept in memory
RESNET_SIDE, RESNET_RATE = 64, 0.1  # its weights are good already, so they get only this share of the learning rate
BATCH_SIZE, MARGIN = 96, 0.2


def garments(split, count, views=5):
    """(pictures, labels) with a class for each garment. Each epoch of the pipeline is another view of them all."""
    pipeline = data.sample(split).take(count).random_resized_crop(28, area=(0.5, 1), seed=1).random_flip(seed=1)
    pictures = [picture for view in range(views) for picture, _ in pipeline.epoch(view)]
    return np.stack(pictures), np.tile(np.arange(count), views)


def read_folders(folder, test_folder, side):
    """(pictures, labels) for training, and for testing."""
    training = data.folder(folder)
    if test_folder:
        parts = training, data.folder(test_folder)
    elif data.has_test_split(folder):
        parts = training, data.folder(folder, "test")
    else:
        parts = training.split(0.2)
    return [next(iter(part.resize(side).center_crop(side).batch(len(part)))) for part in parts]


def balanced_batches(labels, least, random):
    """The rows of batch after batch. Its classes, however rare, have as many pictures each: `least` or more."""
    classes = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    while True:
        chosen = random.permutation(len(classes))[: BATCH_SIZE // least]
        # A class with too few pictures repeats them.
        yield np.concatenate([np.resize(random.permutation(classes[n]), BATCH_SIZE // len(chosen)) for n in chosen])


def small_embedding(x):
    """What the two networks share. A checkpoint knows parameters by their names, so these have to agree."""
    for filters in 16, 32, 64:
        x = layers.batch_norm(layers.conv2d(x, filters, 3, padding=1, bias_attr=False), act="relu")
        x = layers.pool2d(x, 2, "max", 2)
    x = layers.batch_norm(layers.fc(x, 128, bias_attr=False), act="relu")
    return layers.fc(x, 64)


def resnet_embedding(x, net):
    if x.shape[1] == 1:  # the garments are grey, and small
        x = layers.concat([layers.resize_bilinear(x, [RESNET_SIDE, RESNET_SIDE])] * 3, 1)
    return layers.fc(layers.pool2d(resnet(x, net, rate=RESNET_RATE), pool_type="avg", global_pooling=True), 64)


def softmax_loss(features, labels, classes):
    scores = layers.fc(features, classes, name="classifier")
    return layers.mean(layers.softmax_with_cross_entropy(scores, labels))


def triplet_loss(features, labels):
    """Of all (anchor, positive, negative) in a batch, the positive should be nearer to the anchor, by the margin."""
    vectors = layers.l2_normalize(features, axis=1)
    distances = 2 - 2 * layers.matmul(vectors, vectors, transpose_y=True)  # squared, between unit vectors
    same = layers.cast(layers.equal(labels, layers.transpose(labels, [1, 0])), "float32")
    # The axes are [anchor, positive, negative]. An anchor is among its own positives, which only repels the negatives.
    is_triplet = layers.unsqueeze(same, [2]) * layers.unsqueeze(1 - same, [1])
    losses = is_triplet * layers.relu(layers.unsqueeze(distances, [2]) - layers.unsqueeze(distances, [1]) + MARGIN)
    # Most triplets soon cost nothing. A mean over the others keeps the gradient from fading.
    return layers.reduce_sum(losses) / (layers.reduce_sum(layers.cast(losses > 0, "float32")) + 1e-6)


class Network:
    """The embedding and a loss, as programs with a scope of their own: only a checkpoint carries weights across."""

    def __init__(self, embedding, loss_of, shape, steps, seed):
        self.steps, self.scope, self.executor = steps, fluid.Scope(), fluid.Executor(fluid.CPUPlace())
        self.program, startup = fluid.Program(), fluid.Program()
        startup.random_seed = seed
        with fluid.program_guard(self.program, startup), fluid.unique_name.guard():
            features = embedding(fluid.data("pictures", [None, *shape]))
            self.vectors = layers.l2_normalize(features, axis=1)
            self.test_program = self.program.clone(for_test=True)
            self.loss = loss_of(features, fluid.data("labels", [None, 1], "int64"))
            fluid.optimizer.Adam(layers.cosine_decay(3e-3, 1, steps)).minimize(self.loss)
        self.executor.run(startup, scope=self.scope)

    def train(self, pictures, labels, batches):
        losses = []
        for step in range(1, self.steps + 1):
            rows = next(batches)
            feed = {"pictures": pictures[rows], "labels": labels[rows, None]}
            losses += self.executor.run(self.program, feed, [self.loss], scope=self.scope)
            if step % 100 == 0 or step == self.steps:
                print(f"  step {step}: loss {np.mean(losses[-100:]):.3f}")

    def embed(self, pictures):
        feeds = [{"pictures": pictures[start : start + 100]} for start in range(0, len(pictures), 100)]
        runs = [self.executor.run(self.test_program, feed, [self.vectors], scope=self.scope) for feed in feeds]
        return np.concatenate([vectors for (vectors,) in runs])


def recall_at_1(vectors, labels):
    """A picture that is alone in its class has nothing to find, so it is no query."""

    def nearest(row):
        similarities = vectors @ vectors[row]
        similarities[row] = -np.inf
        return similarities.argmax()

    return np.mean([labels[nearest(row)] == labels[row] for row in np.flatnonzero(np.bincount(labels)[labels] > 1)])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", help="your own pictures, in a folder for each class")
    parser.add_argument("--test-folder", help="held-out pictures, whose classes may be new")
    parser.add_argument("--pretrained", choices=NETS, help="start from this net's ImageNet weights")
    parser.add_argument("--weights", type=Path, help="a folder with their model.safetensors, in place of Hugging Face")
    parser.add_argument("--pretraining-steps", type=int, default=800)
    parser.add_argument("--fine-tuning-steps", type=int, default=600)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--output", type=Path, default="runs/metric_learning")
    args = parser.parse_args()
    if min(args.pretraining_steps, args.fine_tuning_steps, args.seed) < 1:
        parser.error("the steps and the seed need to be at least 1")
    if args.test_folder and not args.folder:
        parser.error("--test-folder needs a folder for training too")
    if args.weights and not args.pretrained:
        parser.error("--weights needs --pretrained")

    embedding = partial(resnet_embedding, net=args.pretrained) if args.pretrained else small_embedding
    side = RESNET_SIDE if args.pretrained else SIDE
    if args.folder:
        (pictures, labels), (test_pictures, test_labels) = read_folders(args.folder, args.test_folder, side)
    else:
        (pictures, labels), (test_pictures, test_labels) = garments("train", 1000), garments("test", 500)
    if len(set(labels)) < 2 or len(set(test_labels)) < 2 or np.bincount(test_labels).max() < 2:
        parser.error("training and testing each need two classes, and testing needs two pictures of one class")
    shape, random = pictures.shape[1:], np.random.default_rng(args.seed)

    print("pretraining with softmax")
    loss_of = partial(softmax_loss, classes=labels.max() + 1)
    classifier = Network(embedding, loss_of, shape, args.pretraining_steps, args.seed)
    if args.pretrained:
        variables = write_variables(args.output / args.pretrained, args.pretrained, args.weights)
        with fluid.scope_guard(classifier.scope):
            fluid.io.load_vars(classifier.executor, str(variables), classifier.program, predicate=in_resnet)
    classifier.train(pictures, labels, balanced_batches(labels, 1, random))
    before = recall_at_1(classifier.embed(test_pictures), test_labels)
    with fluid.scope_guard(classifier.scope):
        fluid.save(classifier.program, args.output / "softmax")

    embedder = Network(embedding, triplet_loss, shape, args.fine_tuning_steps, args.seed)
    with fluid.scope_guard(embedder.scope):
        # All but the classifier has to fit. The optimizer and its schedule start afresh.
        report = fluid.load(
            embedder.program, args.output / "softmax", skip="classifier", weights_only=True, strict=True
        )
    print(f"fine-tuning with a triplet loss, from {len(report.loaded)} pretrained parameters")
    embedder.train(pictures, labels, balanced_batches(labels, 4, random))
    after = recall_at_1(embedder.embed(test_pictures), test_labels)
    with fluid.scope_guard(embedder.scope):
        model = args.output / "embedding"
        fluid.io.save_inference_model(model, ["pictures"], [embedder.vectors], embedder.executor, embedder.test_program)

    print(f"recall@1 of {len(test_labels)} held-out pictures: {before:.3f} before fine-tuning, {after:.3f} after")


if __name__ == "__main__":
    try:
        main()
    except DemitasseError as error:
        sys.exit(f"error: {error}")
