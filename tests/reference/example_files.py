"""The small, made-up files that the reference's examples name or would download."""

import gzip
import io
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import props
from paddle_data import small_files
from PIL import Image

import caffe
from demitasse.caffe.tools import convert_imageset
from demitasse.paddle import v2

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
    for name in "photo.jpg", "ssd.prototxt", "ssd.caffemodel", "train.py":
        props.MAKERS[name](Path(name))
    caffe.Net("deploy.prototxt", caffe.TEST).save("net.caffemodel")


def write_downloads():
    """Make this a machine that has all its downloads already."""
    home, hub = Path("downloads").resolve(), Path("hub").resolve()
    os.environ.update(DEMITASSE_DATA=str(home), HF_HUB_CACHE=str(hub), HF_HUB_OFFLINE="1")
    props.hub_cache(hub)
    small_files.write_all(home)
    shutil.copytree(home / "mnist", home / "fashion-mnist")
    line = io.BytesIO()
    v2.parameters.create(v2.layer.fc(v2.layer.data("x", v2.data_type.dense_vector(13)), 1)).to_tar(line)
    models = {
        "fit_a_line.tar/fit_a_line.tar": line.getvalue(),
        "wmt14/wmt14_model.tar.gz": gzip.compress(line.getvalue()),
    }
    small_files.write(home, models)

    shutil.copytree(home / "mnist", ".", dirs_exist_ok=True)  # these two are for Caffe's converters
    batches = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]
    small_files.write("cifar-10-batches-bin", {f"{name}.bin": bytes(1 + 3 * 32 * 32) for name in batches})
