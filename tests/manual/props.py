"""Made-up stand-ins for the files that the manual supposes a reader to have. Each maker is given the path to fill."""

import json
import shutil
from functools import partial

import numpy as np
from made_up_weights import resnet_weights, written
from manual import ROOT
from paddle_data import small_files
from PIL import Image

import caffe

CLASSIFIER = """
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
        convolution_param { num_output: 4 kernel_size: 3 weight_filler { type: "xavier" } } }
layer { name: "pool" type: "Pooling" bottom: "conv" top: "pool" pooling_param { global_pooling: true } }
layer { name: "fc" type: "InnerProduct" bottom: "pool" top: "fc" inner_product_param { num_output: 2 } }
"""
DEPLOY = 'input: "data" input_shape { dim: [1, 3, 32, 32] }' + CLASSIFIER
TRAINING = f"""
layer {{ name: "data" type: "DummyData" top: "data" top: "label"
        dummy_data_param {{ shape {{ dim: [2, 3, 8, 8] }} shape {{ dim: 2 }} }} }}
{CLASSIFIER}
layer {{ name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" top: "loss" }}
"""
SOLVER = """
net: "train_test.prototxt" base_lr: 0.01 lr_policy: "fixed" max_iter: 1000 snapshot_prefix: "net" random_seed: 1
"""
DETECTOR = """
input: "data" input_shape { dim: [1, 3, 32, 32] }
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
        convolution_param { num_output: 6 kernel_size: 32 weight_filler { type: "xavier" } } }
layer { name: "priors" type: "PriorBox" bottom: "conv" bottom: "data" top: "priors" prior_box_param { min_size: 8 } }
layer { name: "flat" type: "Flatten" bottom: "conv" top: "flat" }
layer { name: "parts" type: "Slice" bottom: "flat" top: "offsets" top: "scores" slice_param { slice_point: 4 } }
layer { name: "found" type: "DetectionOutput" bottom: "offsets" bottom: "scores" bottom: "priors" top: "found"
        detection_output_param { num_classes: 2 } }
"""
FITTING = """
import numpy as np, demitasse as dm
dm.Trainer(dm.nn.Linear(2), dm.nn.cross_entropy, dm.optim.SGD(0.1)).fit(dm.data.arrays(np.eye(4), [0, 1] * 2).batch(2))
"""
NAMES = [f"{kind}/{number}.jpg" for kind in ("cat", "dog") for number in range(3)]


def text(content, path):
    path.write_text(content)


def picture(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.default_rng(list(path.name.encode())).integers(256, size=(40, 48, 3), dtype="u1")).save(
        path
    )


def classes(path):
    for name in NAMES:
        picture(path / name)


def caffe_weights(net, path):
    description = path.with_suffix(".made-up")
    description.write_text(net)
    caffe.Net(str(description), caffe.TEST).save(str(path))


def solver(path):
    path.write_text(SOLVER)
    path.with_name("train_test.prototxt").write_text(TRAINING)


def checkout(path):
    for folder in "python/caffe", "src/caffe", "tools":
        (path / folder).mkdir(parents=True)


def hub_cache(path):
    """In the layout of huggingface_hub, which reads it without a network."""

    def snapshot(repository):
        folder, revision = path / f"models--{repository.replace('/', '--')}", "0" * 40
        (folder / "snapshots" / revision).mkdir(parents=True)
        (folder / "refs").mkdir()
        (folder / "refs/main").write_text(revision)
        return folder / "snapshots" / revision

    written(snapshot("timm/resnet18.a1_in1k"), resnet_weights("resnet18"))
    names = {"id2label": {str(number): f"class {number}" for number in range(1000)}}
    (snapshot("microsoft/resnet-50") / "config.json").write_text(json.dumps(names))


def data_home(path):
    small_files.write(path, small_files.cifar(np.random.default_rng(0)))


def timm_folder(path):
    path.parent.mkdir()
    written(path, resnet_weights("resnet18"))


MAKERS = {
    **dict.fromkeys(["photo.jpg", "cat.jpg", "cup.jpg"], picture),
    **dict.fromkeys(["my-pictures", "photos", "pets", "pictures/"], classes),
    "train.txt": partial(text, "".join(f"{name} {int('dog' in name)}\n" for name in NAMES)),
    "train.py": partial(text, "import paddle.fluid, paddle.v2\n"),
    "fit.py": partial(text, FITTING),
    "solver.prototxt": solver,
    "deploy.prototxt": partial(text, DEPLOY),
    "net.caffemodel": partial(caffe_weights, DEPLOY),
    "old.prototxt": partial(text, 'layers { name: "relu" type: RELU bottom: "data" top: "relu" }'),
    "old.caffemodel": partial(caffe_weights, DEPLOY),
    "ssd.prototxt": partial(text, DETECTOR),
    "ssd.caffemodel": partial(caffe_weights, DETECTOR),
    "caffe-checkout": checkout,
    "weights/resnet18": timm_folder,
    "examples/": partial(shutil.copytree, ROOT / "examples"),
}
