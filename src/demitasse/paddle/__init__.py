"""What `import paddle` gives under `demitasse run`."""

from demitasse.paddle import reader
from demitasse.paddle.reader import batch
from demitasse.paddle.unsupported import loading

__all__ = ["batch", "dataset", "fluid", "reader", "v2"]
__getattr__ = loading(__name__, __all__)
