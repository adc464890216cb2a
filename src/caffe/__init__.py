"""The name under which scripts import `demitasse.caffe`."""

import sys as _sys

import demitasse.caffe as pycaffe
from demitasse.caffe import *  # noqa: F403
from demitasse.caffe import __version__, classifier, detector, net_spec  # noqa: F401
from demitasse.caffe.log import info as log  # noqa: F401 (in our package, `log` is the module)

# Caffe spreads its classes over these two modules. Ours holds them all.
_caffe = pycaffe

# Python looks here first, so `import caffe.io` finds our module rather than loading a second copy of it.
for _path in "classifier", "coord_map", "detector", "draw", "io", "net_spec", "proto", "proto.caffe_pb2":
    _sys.modules[f"caffe.{_path}"] = _sys.modules[f"demitasse.caffe.{_path}"]
_sys.modules["caffe.pycaffe"] = _sys.modules["caffe._caffe"] = pycaffe
