"""VGG or ResNet on CIFAR-10, which is downloaded at first use (163 MB). Run it with `demitasse run`."""

import paddle.v2 as paddle
from picture_nets import build, options, start, train

args = options(__doc__, "vgg", batch_size=128).parse_args()
start(args.seed)
_, _, trainer = build(args.net, 10, args.batch_size, samples_to_decay=50_000 * 20)
train(trainer, paddle.reader.shuffle(paddle.dataset.cifar.train10(), 50_000), paddle.dataset.cifar.test10(), args)
