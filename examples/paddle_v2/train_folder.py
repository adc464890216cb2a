"""Train on your own pictures, in a folder for each class. Run it with `demitasse run`."""

import functools
from pathlib import Path

import paddle.v2 as paddle
from picture_nets import build, options, start, train

parser = options(__doc__, "resnet", batch_size=32)
parser.add_argument("folder", type=Path)
args = parser.parse_args()

files = sorted(path for path in args.folder.glob("[!.]*/[!.]*") if path.suffix.lower() in (".jpg", ".jpeg", ".png"))
classes = sorted({path.parent.name for path in files})
if len(classes) < 2:
    parser.error(f"{args.folder} needs at least two folders of JPEG or PNG pictures")
held_out = files[::5]
training = sorted(set(files) - set(held_out))


def sample(path, is_train):
    """A random crop and flip in training, and the middle otherwise."""
    return paddle.image.load_and_transform(path, 36, 32, is_train) / 255, classes.index(path.parent.name)


def pictures(paths, is_train):
    return paddle.reader.xmap_readers(functools.partial(sample, is_train=is_train), paths, 2, 256)


start(args.seed)
probabilities, parameters, trainer = build(args.net, len(classes), args.batch_size, len(training) * 20)
shuffled = paddle.reader.shuffle(lambda: training, len(training))
train(trainer, pictures(shuffled, True), pictures(lambda: held_out, False), args)

(scores,) = paddle.infer(probabilities, parameters, [sample(held_out[0], False)])
print(f"{held_out[0]}: {classes[scores.argmax()]}, with a probability of {scores.max():.2f}")
