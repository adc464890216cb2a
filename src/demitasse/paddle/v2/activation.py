"""What a layer's `act` takes."""

from typing import ClassVar

from demitasse.paddle.unsupported import refusing

__all__ = [
    "Abs",
    "BRelu",
    "Base",
    "Exp",
    "Identity",
    "Linear",
    "Log",
    "Reciprocal",
    "Relu",
    "STanh",
    "SequenceSoftmax",
    "Sigmoid",
    "SoftRelu",
    "SoftSign",
    "Softmax",
    "Sqrt",
    "Square",
    "Tanh",
]
__getattr__ = refusing(__name__, __all__)


class Base:
    """The base of the activations. A layer takes an instance, as in `act=paddle.activation.Relu()`."""

    name: ClassVar[str]

    def __repr__(self) -> str:
        return self.name


def _activation(title: str, name: str, doc: str) -> type[Base]:
    return type(title, (Base,), {"name": name, "__doc__": doc, "__module__": __name__})


Linear = Identity = _activation("Linear", "linear", "x")
Tanh = _activation("Tanh", "tanh", "tanh(x)")
Sigmoid = _activation("Sigmoid", "sigmoid", "1 / (1 + exp(-x)), with x clamped to [-40, 13].")
Relu = _activation("Relu", "relu", "max(x, 0)")
Softmax = _activation("Softmax", "softmax", "The softmax of each row.")
SequenceSoftmax = _activation("SequenceSoftmax", "sequence_softmax", "The softmax over each sequence, of size 1.")
BRelu = _activation("BRelu", "brelu", "x clamped to [0, 24].")
SoftRelu = _activation("SoftRelu", "softrelu", "log(1 + exp(x)), with x clamped to [-40, 40].")
STanh = _activation("STanh", "stanh", "1.7159 tanh(2x / 3)")
Abs = _activation("Abs", "abs", "|x|")
Square = _activation("Square", "square", "x^2")
Exp = _activation("Exp", "exponential", "exp(x)")
Log = _activation("Log", "log", "log(x)")
Sqrt = _activation("Sqrt", "sqrt", "sqrt(x)")
Reciprocal = _activation("Reciprocal", "reciprocal", "1 / x")
SoftSign = _activation("SoftSign", "softsign", "x / (1 + |x|)")
