"""What `import paddle` gives under `demitasse run`."""

import sys

from demitasse.paddle import reader
from demitasse.paddle.reader import batch
from demitasse.paddle.unsupported import loading

__version__ = "1.8.5"  # PaddlePaddle's, which programs compare
__all__ = ["batch", "dataset", "distributed", "fluid", "reader", "utils", "v2"]
__getattr__ = loading(__name__, __all__)

# `batch` was a module too. An import that has to look for it would put the module in the function's place.
sys.modules["paddle.batch"] = reader
