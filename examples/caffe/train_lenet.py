"""From picture files to predictions, with Caffe's commands: convert_imageset, compute_image_mean and caffe train.

The pictures are the sample of Fashion-MNIST that ships with demitasse. The net and its solver are in lenet/.
"""

import re
import shutil
from pathlib import Path

from caffe.proto import caffe_pb2
from common import HERE, as_bytes, command, options, work_in
from PIL import Image

import caffe
from demitasse import data


def write_pictures(split):
    """Save a split as files, with the list of names and labels that convert_imageset reads."""
    Path("pictures", split).mkdir(parents=True, exist_ok=True)
    listed = []
    for number, (picture, label) in enumerate(data.sample(split)):
        listed.append((f"{split}/{number:04d}.png", int(label)))
        Image.fromarray(as_bytes(picture[0])).save(f"pictures/{listed[-1][0]}")
    Path(f"{split}.txt").write_text("".join(f"{name} {label}\n" for name, label in listed))
    return listed


def main(argv=None):
    arguments = options(__doc__, "lenet", iterations=1000).parse_args(argv)
    work_in(arguments.out)

    listed = {split: write_pictures(split) for split in ("train", "test")}
    for split in listed:
        shutil.rmtree(f"{split}_lmdb", ignore_errors=True)  # convert_imageset overwrites no database
        command(f"convert_imageset -gray pictures/ {split}.txt {split}_lmdb")
    command("compute_image_mean train_lmdb mean.binaryproto")

    for source in (HERE / "lenet").glob("*.prototxt"):
        Path(source.name).write_text(re.sub(r"max_iter: \d+", f"max_iter: {arguments.iterations}", source.read_text()))
    command("caffe train -solver solver.prototxt")

    # Prediction must prepare pictures as the Data layer did: (bytes - mean) * scale. `load_image` gives 0 to 1.
    mean = caffe.io.blobproto_to_array(caffe_pb2.BlobProto.FromString(Path("mean.binaryproto").read_bytes()))[0]
    weights = f"lenet_iter_{arguments.iterations}.caffemodel"
    net = caffe.Classifier("deploy.prototxt", weights, raw_scale=255, mean=mean, input_scale=0.0125)
    names, labels = zip(*listed["test"], strict=True)
    pictures = [caffe.io.load_image(f"pictures/{name}", color=False) for name in names]
    probabilities = net.predict(pictures, oversample=False)

    classes = data.sample("test").classes
    print()
    for name, label, row in zip(names[:6], labels, probabilities, strict=False):
        print(f"{name}: {classes[row.argmax()]} ({row.max():.0%}); its label is {classes[label]}")
    print(f"Accuracy on {len(names)} test pictures: {(probabilities.argmax(axis=1) == labels).mean():.1%}")


if __name__ == "__main__":
    main()
