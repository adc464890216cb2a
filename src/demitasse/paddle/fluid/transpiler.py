"""Of Fluid's rewriters of programs, the one that programs for a single machine call."""

import sys

from demitasse.paddle.fluid.releases import memory_optimize
from demitasse.paddle.unsupported import refusing

__all__ = ["memory_optimize"]
__getattr__ = refusing(__name__, __all__)

memory_optimization_transpiler = sys.modules[__name__]  # the module that held it in 1.8
