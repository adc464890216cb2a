"""The layers that forks of Caffe added. Their fields are declared as a user's are, so `caffe_pb2` stays BVLC's."""

from demitasse.caffe.catalog.forks import (  # noqa: F401
    normalization,
    regions,
    resizing,
    small,
    ssd,
    windows,
)
