"""The layers. Each adds operators to the default program, or in dygraph mode runs them.

A shape has -1 for a size that is known only in a run. `act` names an activation, such as "relu". `param_attr` and
`bias_attr` are a `ParamAttr`, and `bias_attr=False` leaves the bias out. Unless an entry says otherwise, weights start
Xavier-uniform and biases at 0. `use_cudnn` and `force_cpu` change no result.
"""

# ruff: noqa: F403
import sys

from demitasse.paddle.fluid.catalog.activations import *
from demitasse.paddle.fluid.catalog.arrays import *
from demitasse.paddle.fluid.catalog.batch_norm import *
from demitasse.paddle.fluid.catalog.beams import *
from demitasse.paddle.fluid.catalog.binary import *
from demitasse.paddle.fluid.catalog.branches import *
from demitasse.paddle.fluid.catalog.cells import *
from demitasse.paddle.fluid.catalog.convolution import *
from demitasse.paddle.fluid.catalog.creation import *
from demitasse.paddle.fluid.catalog.cross_entropy import *
from demitasse.paddle.fluid.catalog.decoding import *
from demitasse.paddle.fluid.catalog.dense import *
from demitasse.paddle.fluid.catalog.detection import *
from demitasse.paddle.fluid.catalog.dynamic_rnn import *
from demitasse.paddle.fluid.catalog.if_else import *
from demitasse.paddle.fluid.catalog.indexing import *
from demitasse.paddle.fluid.catalog.joining import *
from demitasse.paddle.fluid.catalog.lod import *
from demitasse.paddle.fluid.catalog.loops import *
from demitasse.paddle.fluid.catalog.losses import *
from demitasse.paddle.fluid.catalog.normalization import *
from demitasse.paddle.fluid.catalog.operators import *
from demitasse.paddle.fluid.catalog.pictures import *
from demitasse.paddle.fluid.catalog.pooling import *
from demitasse.paddle.fluid.catalog.priors import *
from demitasse.paddle.fluid.catalog.products import *
from demitasse.paddle.fluid.catalog.ranking import *
from demitasse.paddle.fluid.catalog.reading import *
from demitasse.paddle.fluid.catalog.recognition import *
from demitasse.paddle.fluid.catalog.recurrent import *
from demitasse.paddle.fluid.catalog.reductions import *
from demitasse.paddle.fluid.catalog.reshaping import *
from demitasse.paddle.fluid.catalog.sampling import *
from demitasse.paddle.fluid.catalog.scoring import *
from demitasse.paddle.fluid.catalog.sequences import *
from demitasse.paddle.fluid.catalog.slicing import *
from demitasse.paddle.fluid.catalog.sources import *
from demitasse.paddle.fluid.catalog.static_rnn import *
from demitasse.paddle.fluid.catalog.tagging import *
from demitasse.paddle.fluid.catalog.unrolling import *
from demitasse.paddle.fluid.catalog.vectors import *
from demitasse.paddle.fluid.layer_helper import LayerHelper as LayerHelper
from demitasse.paddle.fluid.layers import utils as utils
from demitasse.paddle.fluid.layers.learning_rate_scheduler import *
from demitasse.paddle.unsupported import refusing

__all__ = sorted(name for name in dir() if name not in ("refusing", "sys") and not name.startswith("_"))
__getattr__ = refusing(__name__, __all__)

# The modules that held these names in 1.8.
control_flow = detection = io = loss = metric_op = nn = ops = sequence_lod = tensor = sys.modules[__name__]
# `rnn` was a module too. An import that has to look for it would put the module in the function's place.
sys.modules["paddle.fluid.layers.rnn"] = sys.modules[__name__]
