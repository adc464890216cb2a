"""One small classifier in each front end, behind the same four methods. Its files go into the working folder."""

import io
from pathlib import Path

import numpy as np
from caffe_nets import LABELS, X, solver_of, weights_of

import demitasse as dm
from demitasse import nn
from demitasse.paddle import fluid
from demitasse.paddle import v2 as paddle


class Native:
    file = "saved"

    def __init__(self):
        dm.seed(1)
        self.model = nn.Sequential(nn.Linear(5), nn.Dropout(0.2), nn.Linear(2))
        self.trainer = dm.Trainer(self.model, nn.cross_entropy, dm.optim.Adam(0.1))
        self.step()

    def step(self, x=X, labels=LABELS):
        self.trainer.step(x, labels.astype(int))

    def weights(self):
        return np.concatenate([w.numpy().ravel() for w in self.model.parameters()])

    def save(self):
        self.trainer.save_checkpoint(self.file)

    def load(self):
        self.trainer.load_checkpoint(self.file)


class NativeWeights(Native):
    def save(self):
        nn.save_weights(self.model, self.file)

    def load(self):
        nn.load_weights(self.model, self.file)


class Caffe:
    file = "saved"

    def __init__(self):
        self.solver = solver_of("momentum: 0.9")
        self.step()

    def step(self, x=X, labels=LABELS):
        self.solver.net.blobs["x"].data[...], self.solver.net.blobs["label"].data[...] = x, labels
        self.solver.step(1)

    def weights(self):
        return weights_of(self.solver.net)

    def save(self):
        self.solver.net.save(self.file)

    def load(self):
        self.solver.net.copy_from(self.file)


class CaffeHdf5(Caffe):
    def save(self):
        self.solver.net.save_hdf5(self.file)

    def load(self):
        self.solver.net.load_hdf5(self.file)


class V2:
    file = "saved"

    def __init__(self):
        paddle.reset_graph()
        paddle.init(seed=1)
        x = paddle.layer.data("x", paddle.data_type.dense_vector(3))
        label = paddle.layer.data("label", paddle.data_type.integer_value(2))
        odds = paddle.layer.fc(paddle.layer.fc(x, 5), 2, paddle.activation.Softmax())
        cost = paddle.layer.classification_cost(odds, label)
        self.parameters = paddle.parameters.create(cost)
        self.trainer = paddle.trainer.SGD(cost, self.parameters, paddle.optimizer.Adam(learning_rate=0.1))
        self.step()

    def step(self, x=X, labels=LABELS):
        self.trainer.train(lambda: [list(zip(x, labels.astype(int), strict=True))])

    def weights(self):
        return np.concatenate([self.parameters.get(name).ravel() for name in self.parameters.names()])

    def save(self):
        self.trainer.save_checkpoint(self.file)

    def load(self):
        self.trainer.load_checkpoint(self.file)


class V2Tar(V2):
    """The script opens this file, so only the script could keep the older one."""

    def save(self):
        self.parameters.to_tar(content := io.BytesIO())
        Path(self.file).write_bytes(content.getvalue())

    def load(self):
        with open(self.file, "rb") as file:
            self.parameters.init_from_tar(file)


class Fluid:
    file = "saved.pdparams"

    def __init__(self):
        self.program, start, self.scope = fluid.Program(), fluid.Program(), fluid.Scope()
        self.program.random_seed = start.random_seed = 1
        with fluid.program_guard(self.program, start), fluid.unique_name.guard():
            self.scores = fluid.layers.fc(fluid.layers.fc(fluid.data("x", [None, 3]), 5), 2)
            losses = fluid.layers.softmax_with_cross_entropy(self.scores, fluid.data("label", [None, 1], "int64"))
            fluid.optimizer.Adam(0.1).minimize(fluid.layers.mean(losses))
        self.executor = fluid.Executor(fluid.CPUPlace())
        self.executor.run(start, scope=self.scope)
        self.step()

    def step(self, x=X, labels=LABELS):
        self.executor.run(self.program, {"x": x, "label": labels.astype("int64")[:, None]}, scope=self.scope)

    def weights(self):
        found = (self.scope.find_var(w.name).get_tensor() for w in self.program.all_parameters())
        return np.concatenate([np.array(w).ravel() for w in found])

    def save(self):
        with fluid.scope_guard(self.scope):
            fluid.save(self.program, "saved")

    def load(self):
        with fluid.scope_guard(self.scope):
            fluid.load(self.program, "saved")


class FluidVariables(Fluid):
    file = "saved"

    def save(self):
        with fluid.scope_guard(self.scope):
            fluid.io.save_persistables(self.executor, ".", self.program, self.file)

    def load(self):
        with fluid.scope_guard(self.scope):
            fluid.io.load_persistables(self.executor, ".", self.program, self.file)


FRONT_ENDS = [Native, Caffe, V2, Fluid]
OWN_SAVERS = [*FRONT_ENDS, NativeWeights, CaffeHdf5, FluidVariables]
LOADERS = [*OWN_SAVERS, V2Tar]
