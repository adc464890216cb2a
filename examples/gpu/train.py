"""Train on CIFAR-10 with the pictures on the card, where they are also cropped and mirrored."""

import recipe

import demitasse as dm
from demitasse import models, nn, ops, optim


def resnet9():
    """After David Page's "How to train your ResNet" (2018)."""

    def conv(width):
        return nn.Sequential(nn.Conv2d(width, 3, padding=1, bias=False), nn.BatchNorm(), nn.ReLU())

    def residual(width):
        return nn.Residual(nn.Sequential(conv(width), conv(width)))

    return nn.Sequential(
        *(conv(64), conv(128), nn.MaxPool2d(2), residual(128)),
        *(conv(256), nn.MaxPool2d(2)),
        *(conv(512), nn.MaxPool2d(2), residual(512)),
        *(nn.MaxPool2d(4), nn.Flatten(), nn.Linear(10), lambda logits: logits / 8),
    )


def as_input(pictures):
    return ((pictures - recipe.MEAN) / recipe.STD).transpose([0, 3, 1, 2])


def crops(pixels, chosen, rows, columns):
    """`pixels` has a row for each pixel of each picture."""
    rows, columns = ops.take(recipe.LINES, rows), ops.take(recipe.LINES, columns)
    return ops.take(pixels, (chosen[:, None, None] * recipe.SIDE + rows[:, :, None]) * recipe.SIDE + columns[:, None])


def main():
    args = recipe.options(__doc__)
    dm.set_device(args.device)
    dm.set_precision(args.precision)
    dm.seed(0)
    pictures, labels = recipe.load(args.data, "train")
    count = len(labels)
    # A Variable moves to the card once, and stays there.
    pixels, labels = (dm.Variable(array, trainable=False) for array in (pictures.reshape(-1, 3), labels))
    model = resnet9() if args.model == "resnet9" else models.vgg()

    def objective(draw):
        logits = model(as_input(crops(pixels, draw[0], draw[1], draw[2])))
        return nn.cross_entropy(logits, ops.take(labels, draw[0]))

    optimizer = optim.Nesterov(recipe.schedule(args, count), recipe.MOMENTUM, weight_decay=recipe.WEIGHT_DECAY)
    classify = dm.compile(lambda pictures: ops.argmax(model(as_input(pictures)), 1))

    def predict(pictures):
        model.train(False)
        return classify(pictures).numpy()

    recipe.run(args, count, dm.train.Step(objective, optimizer), predict, recipe.load(args.data, "test"))


if __name__ == "__main__":
    main()
