import random

import numpy as np

import demitasse as dm
from demitasse.caffe import set_random_seed
from demitasse.paddle.v2 import graph


def fix_seeds():
    """Of every generator that a process shares. Caffe's, Python's and NumPy's would differ from run to run."""
    for seed in dm.seed, set_random_seed, random.seed, np.random.seed:
        seed(0)
    graph.seed(1)  # to v2, 0 means a new one each run
