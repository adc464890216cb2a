"""Changing weights by hand: `net.params[layer][0].data` is an array that you can write to.

First a convolution becomes an edge detector. Then an InnerProduct becomes a convolution, so that a net for one small
picture scores every window of a wide one.
"""

from pathlib import Path

import numpy as np
from common import as_bytes, options, work_in
from PIL import Image

import caffe
from caffe import layers as L
from demitasse import data

SOBEL = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]) / 4


def build(name, width, last_layer):
    n = caffe.NetSpec()
    n.data = L.Input(shape={"dim": [1, 1, 28, width]})
    n.edges = L.Convolution(n.data, num_output=2, kernel_size=3)
    n.strength = L.AbsVal(n.edges)
    n[name] = last_layer(n.strength)
    Path(f"{name}.prototxt").write_text(str(n.to_proto()))
    return caffe.Net(f"{name}.prototxt", caffe.TEST)


def main(argv=None):
    work_in(options(__doc__, "edit_weights", iterations=None).parse_args(argv).out)
    pictures = [picture for picture, _ in data.sample("test").take(4)]

    small = build("dense", 28, lambda top: L.InnerProduct(top, num_output=len(pictures)))
    # Assign into the array, with [...] or an index: that is the net's own memory.
    small.params["edges"][0].data[:, 0] = SOBEL, SOBEL.T
    # Each row of the InnerProduct becomes a template: it scores highest on the edges of one picture.
    for row, picture in zip(small.params["dense"][0].data, pictures, strict=True):
        small.forward(data=picture[None])
        strength = small.blobs["strength"].data.ravel()
        row[...] = strength / np.linalg.norm(strength)
    small.save("dense.caffemodel")

    # A convolution whose kernel covers its whole bottom does what an InnerProduct does, with the same numbers.
    wide = build(
        "sliding", 28 * len(pictures), lambda top: L.Convolution(top, num_output=len(pictures), kernel_size=26)
    )
    wide.copy_from("dense.caffemodel")  # this brings `edges`, the one name that the nets share
    for source, target in zip(small.params["dense"], wide.params["sliding"], strict=True):
        target.data[...] = source.data.reshape(target.data.shape)
    wide.save("sliding.caffemodel")

    strip = np.concatenate(pictures, axis=2)
    scores = wide.forward(data=strip[None])["sliding"][0, :, 0]
    Image.fromarray(as_bytes(np.concatenate(wide.blobs["strength"].data[0]))).save("edges.png")
    print("edges.png shows the upright and the level edges of four pictures, side by side.")
    for number, picture in enumerate(pictures):
        alone = small.forward(data=picture[None])["dense"][0, number]
        print(f"Picture {number} scores {alone:.3f} alone, and {scores[number, 28 * number]:.3f} in the strip")


if __name__ == "__main__":
    main()
