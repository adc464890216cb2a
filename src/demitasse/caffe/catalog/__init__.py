"""The built-in layers that compute, a file for each family. Importing a family registers its types."""

from demitasse.caffe.catalog import (  # noqa: F401
    activations,
    arithmetic,
    batch_norm,
    convolution,
    forks,
    losses,
    normalization,
    pooling,
    products,
    ranking,
    recurrent,
    routing,
    shapes,
    softmax_loss,
)
