"""Paddle's data sets, as in v2. Three differ from those of `paddle.dataset`; the rest are the very same modules."""

import sys

from demitasse.paddle.dataset import cifar, common, flowers, image, imikolov, mnist, uci_housing, wmt14, wmt16
from demitasse.paddle.unsupported import refusing
from demitasse.paddle.v2.dataset import conll05, imdb, movielens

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

sys.modules.update({f"{__name__}.{name}": globals()[name] for name in __all__})  # for `import`, as with os.path
