"""Small Caffe nets and solvers, from text. Their files go into the working folder."""

from pathlib import Path

import numpy as np

import caffe

INPUT = (
    'layer { name: "in" type: "Input" top: "x" top: "label" input_param { shape { dim: [4, 3] } shape { dim: 4 } } }\n'
)
X = np.random.default_rng(0).standard_normal((4, 3), np.float32)
LABELS = np.array([0, 1, 1, 0], np.float32)


def layer(kind, name, bottoms, options="", top=None):
    """One line of a net. Its top has the layer's name, unless another is given."""
    names = " ".join(f'bottom: "{bottom}"' for bottom in bottoms.split())
    return f'layer {{ name: "{name}" type: "{kind}" {names} top: "{top or name}" {options} }}\n'


def linear(name, bottom, size, options=""):
    fillers = 'weight_filler { type: "xavier" } bias_filler { type: "gaussian" }'
    return layer("InnerProduct", name, bottom, f"inner_product_param {{ num_output: {size} {fillers} }} {options}")


def classifier(middle):
    """x, a linear layer `a`, the given layers from `a` to `h`, a linear layer `b`, and the loss."""
    return INPUT + linear("a", "x", 5) + middle + linear("b", "h", 2) + layer("SoftmaxWithLoss", "loss", "b label")


MLP = classifier(layer("TanH", "h", "a"))
NORMALIZED = classifier(layer("BatchNorm", "norm", "a") + layer("Scale", "h", "norm"))


def net_of(text=MLP, phase=caffe.TRAIN, seed=1):
    Path("net.prototxt").write_text(text)
    caffe.set_random_seed(seed)
    return fed(caffe.Net("net.prototxt", phase))


def solver_of(settings="", text=MLP, policy="fixed"):
    """Its net starts as that of `net_of` does. The settings begin in line 2."""
    Path("net.prototxt").write_text(text)
    usual = 'net: "net.prototxt" base_lr: 0.1 random_seed: 1'
    Path("solver.prototxt").write_text(f'{usual} lr_policy: "{policy}"\n{settings}')
    solver = caffe.get_solver("solver.prototxt")
    for net in solver.net, *solver.test_nets:
        fed(net)
    return solver


def fed(net):
    for name, values in ("x", X), ("label", LABELS):
        if name in net.inputs:
            net.blobs[name].data[...] = values
    return net


def weights_of(net, field="data"):
    """A copy of all parameters, or of their diffs, in one row."""
    return np.concatenate([getattr(blob, field).ravel() for blob in net.learnable_params])


def lone_layer(kind, options, bottoms, phase=caffe.TEST, after=""):
    """A net whose inputs x0, x1... hold the arrays and get gradients, and whose layer `y` reads them."""
    names = [f"x{place}" for place in range(len(bottoms))]
    inputs = (
        f'input: "{name}" input_shape {{ dim: {list(x.shape)} }}\n' for name, x in zip(names, bottoms, strict=True)
    )
    net = net_of(f"force_backward: true\n{''.join(inputs)}{layer(kind, 'y', ' '.join(names), options)}{after}", phase)
    for name, x in zip(names, bottoms, strict=True):
        net.blobs[name].data[...] = x
    return net
