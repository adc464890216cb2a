"""Train a small convolutional net in dygraph mode, on the shipped sample of Fashion-MNIST.

Run it with `demitasse run`.
"""

import argparse

import numpy as np
import paddle.fluid as fluid
from paddle.fluid import dygraph, layers

from demitasse import data


class Net(dygraph.Layer):
    def __init__(self):
        super().__init__()
        self.features = dygraph.Sequential(
            dygraph.Conv2D(1, 16, 5, act="relu"),
            dygraph.Pool2D(2, "max", 2),
            dygraph.Conv2D(16, 32, 5, act="relu"),
            dygraph.Pool2D(2, "max", 2),
        )
        self.dropout, self.classifier = dygraph.Dropout(0.2), dygraph.Linear(32 * 4 * 4, 10)

    def forward(self, pictures):
        return self.classifier(self.dropout(layers.flatten(self.features(pictures))))


def batches(pipeline):
    for pictures, labels in pipeline.batch(50):
        yield dygraph.to_variable(pictures), dygraph.to_variable(labels.astype("int64").reshape(-1, 1))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=3)
epochs = parser.parse_args().epochs

with dygraph.guard():
    fluid.default_main_program().random_seed = 1
    net = Net()
    optimizer = fluid.optimizer.Adam(3e-3, parameter_list=net.parameters())

    @dygraph.compile  # without this line it computes the same, an operator at a time
    def step(pictures, labels):
        loss = layers.mean(layers.softmax_with_cross_entropy(net(pictures), labels))
        loss.backward()
        optimizer.minimize(loss)
        net.clear_gradients()
        return loss

    train, test = data.sample("train").shuffle(), data.sample("test")
    for epoch in range(1, epochs + 1):
        net.train()
        loss = np.mean([float(step(*batch)) for batch in batches(train)])
        net.eval()
        accuracy = np.mean([float(layers.accuracy(net(pictures), labels)) for pictures, labels in batches(test)])
        print(f"epoch {epoch}: loss {loss:.3f}, test accuracy {accuracy:.3f}")
