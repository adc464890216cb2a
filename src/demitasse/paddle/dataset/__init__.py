"""Paddle's data sets, as in 1.8. Functions such as `train` fetch their files and return a reader."""

from demitasse.paddle.dataset import (
    cifar,
    common,
    conll05,
    flowers,
    image,
    imdb,
    imikolov,
    mnist,
    movielens,
    uci_housing,
    wmt14,
    wmt16,
)
from demitasse.paddle.unsupported import refusing

__all__ = [
    "cifar",
    "common",
    "conll05",
    "flowers",
    "image",
    "imdb",
    "imikolov",
    "mnist",
    "movielens",
    "uci_housing",
    "wmt14",
    "wmt16",
]
__getattr__ = refusing(__name__, __all__)
