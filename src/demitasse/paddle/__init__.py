"""What `import paddle` gives under `demitasse run`."""

from demitasse.paddle import reader
from demitasse.paddle.reader import batch
from demitasse.paddle.unsupported import loading

__version__ = "1.8.5"  # PaddlePaddle's, which programs compare
__all__ = ["batch", "dataset", "fluid", "reader", "utils", "v2"]
__getattr__ = loading(__name__, __all__)
