import copy
import pickle

import numpy as np
import pytest

import demitasse as dm
from demitasse import ArgumentError, DTypeError, RangeError, ShapeError, nn, ops, optim

X = np.random.default_rng(0).standard_normal((4, 3), "float32")


class Net(nn.Module):
    def __init__(self):
        self.gain = dm.Variable(2.0)
        self.blocks = [nn.Linear(3), {"norm": nn.BatchNorm(affine=False)}]
        self.again = self.blocks[0]
        self.drop = nn.Dropout()

    def forward(self, x, shift=0):
        return self.drop(self.again(self.blocks[1]["norm"](self.blocks[0](x)))) * self.gain + shift


def test_state_is_named_by_its_path_and_shared_layers_count_once():
    model = Net()
    assert list(model.named_modules()) == ["", "blocks.0", "blocks.1.norm", "drop"]
    assert list(model.named_variables()) == [
        "gain", "blocks.0.weight", "blocks.0.bias", "blocks.1.norm.mean", "blocks.1.norm.variance", "drop.stream",
    ]  # fmt: skip
    assert len(model.parameters()) == 3
    model.again.freeze()
    assert len(model.parameters()) == 1


def test_calling_the_base_constructor_is_optional():
    class Polite(Net):
        def __init__(self):
            super().__init__()
            nn.Module.__init__(self)

    outputs = []
    for kind in Net, Polite:
        dm.seed(0)
        outputs.append(kind()(X, shift=np.float32(1)).tolist())
    assert outputs[0] == outputs[1]


def test_weights_depend_on_the_seed_and_not_on_when_they_are_built():
    def weights(seed, order):
        dm.seed(seed)
        layers = [nn.Linear(2), nn.Linear(2)]
        for place in order:
            layers[place](X)
        return [layer.weight.tolist() for layer in layers]

    first, second = weights(1, [0, 1])
    assert first != second
    assert [first, second] == weights(1, [1, 0]) != weights(2, [0, 1])


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
@pytest.mark.parametrize("built", [False, True])
def test_a_copy_computes_the_same_and_is_independent(duplicate, built):
    model = Net().build((None, 3)) if built else Net()
    twin = duplicate(model)
    assert twin.again is twin.blocks[0]
    assert twin(X).tolist() == model(X).tolist()
    twin.gain.assign(0)
    assert model.gain.item() == 2


def test_a_compiled_module_follows_its_attributes_and_its_mode():
    model = nn.Sequential(nn.LeakyReLU(0.5), nn.Dropout(1))
    compiled, x = dm.compile(model), np.float32([-4])
    assert compiled(x).item() == 0
    model.eval()
    assert compiled(x).item() == -2
    model[0].slope = 0.25
    assert compiled(x).item() == -1


def test_a_module_that_reads_a_value_trains_as_it_would_eagerly():
    class Branching(nn.Module):
        def __init__(self):
            self.weight, self.calls = dm.Variable(1.0), 0

        def forward(self, x):
            self.calls += 1
            y = x * self.weight
            return y if y.sum() > 0 else -y

    model = Branching()
    trainer = dm.Trainer(model, nn.mse_loss, optim.SGD(0.125))
    losses = [trainer.step([x], [0.0]) for x in (1.0, -1.0, 1.0)]
    assert (losses, model.calls) == ([1, 0.75**2, 0.75**4], 3)


@pytest.mark.parametrize("make", [lambda: nn.Linear(2), nn.Dropout])
def test_a_layer_with_state_that_the_model_does_not_keep_warns(make):
    with pytest.warns(dm.DemitasseWarning, match="inside Sequential, but is not among its layers"):
        nn.Sequential(lambda x: make()(x))(X)


def test_a_layer_that_is_kept_from_its_first_call_on_is_named():
    class Late(nn.Module):
        def forward(self, x):
            self.head = nn.Linear(x.shape[1])
            return self.head(nn.ReLU()(x))

    with dm.observe("head") as seen:
        y = Late()(X)
    assert seen["head"] is y


@pytest.mark.parametrize("batch", [None, 1])
def test_summary(batch, capsys):
    model = nn.Sequential(nn.Sequential(nn.Conv2d(40, 3), nn.ReLU()), nn.Flatten(), nn.Linear(10), nn.BatchNorm())
    model.summary((batch, 3, 4, 4))
    assert capsys.readouterr().out == (
        "Layer  Kind       Output         Parameters\n"
        "0.0    Conv2d     (?, 40, 2, 2)       1,120\n"
        "0.1    ReLU       (?, 40, 2, 2)\n"
        "1      Flatten    (?, 160)\n"
        "2      Linear     (?, 10)             1,610\n"
        "3      BatchNorm  (?, 10)                20\n"
        "2,750 trainable parameters, and 20 frozen or statistics\n"
    ).replace("?", str(batch or "?"))
    assert model[3].variance.tolist() == [1] * 10


def test_a_slice_of_a_sequential_shares_its_layers():
    model = nn.Sequential(nn.Linear(2), nn.ReLU(), nn.Linear(1))
    assert model[1:](model[0](X)).tolist() == model(X).tolist()
    assert list(model) == [model[0], model[1], model[-1]]


def called(layer, *shapes):
    """Inside a model, so that the error has a name to give."""
    model = nn.Sequential(nn.Sequential(layer))
    return [model(ops.ones(shape)) for shape in shapes]


MISTAKES = [
    (lambda: nn.Linear(784, 10), ArgumentError, r"Linear: got the arguments \(int, int\), but takes \(features, bias="),
    (lambda: nn.Conv2d(3, 16, kernel_size=3), ArgumentError, "Conv2d: .*kernel_size=.*no input size"),
    (lambda: nn.BatchNorm(64), ArgumentError, "BatchNorm: .*no input size"),
    (lambda: nn.ReLU(X), ArgumentError, "ReLU: .*first made"),
    (lambda: nn.Linear(2.5), ArgumentError, "Linear: got features=2.5"),
    (lambda: nn.Linear(2, init="he"), ArgumentError, "Linear: got the initializer 'he'"),
    (lambda: nn.Linear(2, init=nn.init.normal), ArgumentError, "nn.init.normal itself"),
    (lambda: nn.ConvTranspose2d(3, 3, groups=2), ArgumentError, "^ConvTranspose2d: got groups=2"),
    (lambda: nn.MaxPool2d((2, 2, 2)), ArgumentError, "MaxPool2d: got size="),
    (lambda: nn.Conv2d(2, 3, padding=np.ones(2)), ArgumentError, "Conv2d: got padding=array"),
    (lambda: nn.Linear(2, bias=np.ones(2)), ArgumentError, "Linear: .*True or False"),
    (lambda: nn.Dropout(50), ArgumentError, "Dropout: got rate=50"),
    (lambda: nn.BatchNorm(momentum=None), ArgumentError, "BatchNorm: got momentum=None"),
    (lambda: nn.Parameter(3, nn.init.zeros), ArgumentError, "needs a shape"),
    (lambda: nn.Parameter((3,), lambda shape, _: np.ones(2)), ShapeError, r"initializer gave the shape \(2,\)"),
    (lambda: nn.Sequential(nn.ReLU), ArgumentError, "Sequential got <class"),
    (lambda: nn.Sequential([nn.ReLU()]), ArgumentError, "one by one"),
    (lambda: nn.Residual(nn.ReLU), ArgumentError, "Residual got <class"),
    (lambda: nn.Sequential()[0], RangeError, "index 0, but has 0 layers"),
    (lambda: nn.Module()(X), ArgumentError, "no method `forward`"),
    (lambda: Net()(), ArgumentError, r"layer Net: got the arguments \(\), but takes \(x, shift\)"),
    (lambda: Net().astype("int32"), DTypeError, "int32, but needs float32 or float64"),
    (lambda: Net().train(X), ArgumentError, "use a Trainer"),
    (lambda: Net().summary(4, 3), ArgumentError, "got 4, but needs a shape"),
    (lambda: Net().build((4, None)), ShapeError, r"layer blocks.0 \(Linear\): cannot make a parameter"),
    (lambda: nn.Linear(2).weight.numpy(), ArgumentError, "no values yet"),
    (lambda: nn.Linear(2)("cat.jpg"), DTypeError, "layer Linear: got a str"),
    (lambda: called(nn.Linear(2), (1, 3), (1, 4)), ShapeError, r"0.0 \(Linear\): .*\(1, 4\), but needs \(..., 3\)"),
    (lambda: called(nn.Conv2d(2, 1), (3, 8, 8)), ShapeError, r"0.0 \(Conv2d\): .*\(batch, channels, height, width\)"),
    (lambda: called(nn.Conv2d(2, 1), (1, 3, 8, 8), (1, 8, 8, 3)), ShapeError, r"0.0 \(Conv2d\): .*needs 3 channels"),
    (lambda: called(nn.Conv2d(2, 1, groups=2), (1, 3, 8, 8)), ShapeError, "2 groups divide"),
    (lambda: called(nn.MaxPool2d(2), (1, 3, 1, 1)), ShapeError, r"0.0 \(MaxPool2d\): .*room for a window"),
    (lambda: called(nn.GlobalAvgPool(), (1, 3)), ShapeError, r"0.0 \(GlobalAvgPool\)"),
    (lambda: called(nn.BatchNorm(), (1, 3)), ShapeError, r"0.0 \(BatchNorm\): .*more than one value"),
    (lambda: called(nn.BatchNorm(), (2, 3), (2, 4)), ShapeError, r"needs \(batch, 3, ...\)"),
    (lambda: called(nn.LayerNorm(), (2, 3), (2, 1)), ShapeError, r"needs \(..., 3\)"),
    (lambda: called(nn.Residual(nn.Linear(1)), (2, 3)), ShapeError, r"0.0 \(Residual\): the body gives .*\(2, 1\)"),
    (lambda: called(nn.Embedding(4, 2), (2,)), DTypeError, r"0.0 \(Embedding\): .*float32, but needs integers"),
    (lambda: nn.Embedding(4, 2)([4]), RangeError, "Embedding: got the index 4, but needs one from 0 to 3"),
]  # fmt: skip


@pytest.mark.parametrize(("mistake", "error", "message"), MISTAKES, ids=[row[2] for row in MISTAKES])
def test_a_mistake_is_explained(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()


def test_a_type_error_of_the_users_own_passes_through():
    with pytest.raises(TypeError, match="has no len"):
        nn.Sequential(lambda x: len(None))(X)
