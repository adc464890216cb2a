"""The small files that the reference's examples name."""

from pathlib import Path

import h5py
import numpy as np
from PIL import Image

import caffe
from demitasse.caffe.tools import convert_imageset

SCORES = """
layer { name: "fc" type: "InnerProduct" bottom: "data" top: "fc"
        inner_product_param { num_output: 2 weight_filler { type: "xavier" } } }
"""
TRAINING = f"""
layer {{ name: "data" type: "Data" top: "data" top: "label" transform_param {{ scale: 0.004 }}
        data_param {{ source: "train_lmdb" backend: LMDB batch_size: 4 }} }}
{SCORES}
layer {{ name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" top: "loss" }}
"""
DEPLOYED = f"""
layer {{ name: "data" type: "Input" top: "data" input_param {{ shape {{ dim: 1 dim: 3 dim: 8 dim: 8 }} }} }}
{SCORES}
layer {{ name: "prob" type: "Softmax" bottom: "fc" top: "prob" }}
"""
LAYER = """
import caffe

class Double(caffe.Layer):
    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].shape)

    def forward(self, bottom, top):
        top[0].data[...] = 2 * bottom[0].data
"""
PICTURES = {"pets/cat/tom.png": 0, "pets/cat/kit.png": 0, "pets/dog/rex.png": 1, "pets/dog/max.png": 1}
TEXTS = {
    "net.prototxt": TRAINING,
    "train.prototxt": TRAINING,
    "test.prototxt": TRAINING,
    "deploy.prototxt": DEPLOYED,
    "solver.prototxt": 'net: "net.prototxt" base_lr: 0.01 lr_policy: "fixed" max_iter: 2',
    "my_layers.py": LAYER,
    "pets.txt": "".join(f"{name} {label}\n" for name, label in PICTURES.items()),
    "h5_files.txt": "train.h5\n",
    "windows.txt": "# 0\npets/cat/tom.png\n3 8 8\n2\n1 0.9 1 1 6 6\n0 0.1 0 0 3 3\n",
}


def write_files():
    """Write them into the working folder."""
    for name, text in TEXTS.items():
        Path(name).write_text(text, encoding="utf-8")
    for number, name in enumerate(PICTURES):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), (255, 51 * number, 0)).save(name)
    with h5py.File("train.h5", "w") as file:
        file["data"], file["label"] = np.zeros((6, 5), np.float32), np.zeros(6, np.float32)
    assert convert_imageset.main(["-minloglevel=2", "./", "pets.txt", "train_lmdb"]) == 0
    caffe.Net("deploy.prototxt", caffe.TEST).save("net.caffemodel")
