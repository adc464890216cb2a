import numpy as np
import pytest

import demitasse as dm
from demitasse import models, nn, optim

# The counts of the same nets in Caffe and PyTorch.
MODELS = {
    "lenet": ((1, 28, 28), 10, 431_080),
    "vgg": ((3, 32, 32), 10, 15_250_378),
    "resnet32": ((3, 32, 32), 10, 466_906),
    "resnet18": ((3, 224, 224), 1000, 11_689_512),
    "resnet50": ((3, 224, 224), 1000, 25_557_032),
    "mobilenet": ((3, 224, 224), 1000, 4_231_976),
    "mobilenet_v2": ((3, 224, 224), 1000, 3_504_872),
    "vgg16": ((3, 224, 224), 1000, 138_357_544),
}


@pytest.mark.parametrize("name", [name for name in models.__all__ if not name.lower().startswith("imagenet")])
def test_outputs_and_parameter_counts(name):
    (picture, classes, count), model = MODELS[name], getattr(models, name)()
    assert dm.infer(model, (None, *picture)).shape == (dm.UNKNOWN, classes)
    assert sum(parameter.size for parameter in model.parameters()) == count


@pytest.mark.parametrize("name", ["resnet18", "resnet50", "mobilenet", "mobilenet_v2"])
def test_the_large_nets_end_in_maps_of_7_by_7(name):
    assert dm.infer(getattr(models, name)()[:-2], (1, 3, 224, 224)).shape[2:] == (7, 7)


@pytest.mark.parametrize(("name", "size"), [("lenet", 33), ("resnet32", 9), ("mobilenet", 33)])
def test_a_model_learns_a_batch_of_other_channels_and_classes(name, size):
    dm.seed(0)
    x = np.random.default_rng(0).standard_normal((6, 2, size, size), "float32")
    trainer = dm.Trainer(getattr(models, name)(3), nn.cross_entropy, optim.Adam(3e-4))
    losses = [trainer.step(x, [0, 1, 2] * 2) for _ in range(6)]
    assert losses[-1] < losses[0] / 2


@pytest.mark.parametrize(("dropout", "rates"), [(True, [0.3, *[0.4] * 7, 0.5, 0.5]), (False, [0] * 10)])
def test_vggs_dropout(dropout, rates):
    layers = models.vgg(dropout=dropout).named_modules().values()
    assert [layer.rate for layer in layers if isinstance(layer, nn.Dropout)] == rates
