"""How a run trains: the defaults that are fitted to it, its augmentation and its optimizer."""

import math
from dataclasses import dataclass, replace

from demitasse import nn, optim
from demitasse.data import Pipeline
from demitasse.runs.nets import Net
from demitasse.runs.preprocessing import LARGE, Preprocessing
from demitasse.train import Trainer

EPOCHS = 10
LONG_RUN = 20  # epochs; a shorter run does not overfit enough to repay strong augmentation
FULL_DROPOUT_PICTURES = 1_000_000  # seen in all, as in 20 epochs of CIFAR-10
LEAST_FOR_A_RANK = 8  # pictures in a step
OWN_MODEL_RATE = 3e-3
WEIGHT_DECAY = 0.05
WARMUP_SHARE = 1 / 6
MOST_WARMUP_STEPS = 1000


@dataclass(frozen=True)
class Recipe:
    """A run's options, with every default filled in."""

    data: str
    test_data: str | None
    root: str | None
    epochs: int
    rate: float
    batch: int  # of all ranks together, so that any number of them can resume the run
    flip: bool
    dropout: float  # scales the model's own rates
    seed: int
    pretrained: bool = False
    weights: str | None = None  # where the pretrained weights were, if not on the hub

    def batches(self, pictures: Pipeline, preprocessing: Preprocessing) -> Pipeline:
        """The training pictures, shuffled and augmented."""
        size, long = preprocessing.size, self.epochs >= LONG_RUN
        pictures = pictures.shuffle(self.seed)
        if preprocessing.short_side:
            pictures = pictures.to_channels(preprocessing.channels)
            pictures = pictures.random_resized_crop(size, area=(0.08 if long else 0.5, 1), seed=self.seed)
        else:
            pictures = preprocessing.squared(pictures)
            if long:
                pictures = pictures.random_crop(size, padding=size // 8, seed=self.seed)
        if self.flip:
            pictures = pictures.random_flip(self.seed)
        batch = min(self.batch, len(pictures))
        # A small last batch makes a noisy step, and one of a single picture has no variance for batch norm.
        drop_last = len(pictures) % batch <= batch // 2
        return replace(preprocessing.normalized(pictures).batch(batch, drop_last).prefetch(), _is_for_all_ranks=True)

    def trainer(self, model: nn.Module, steps_per_epoch: int) -> Trainer:
        """It uses AdamW, whose best rate differs far less from model to model than SGD's."""
        for layer in model.named_modules().values():
            if isinstance(layer, nn.Dropout):
                layer.rate *= self.dropout
        steps = self.epochs * steps_per_epoch
        warmup_steps = min(math.ceil(steps * WARMUP_SHARE), MOST_WARMUP_STEPS)
        schedule = optim.warmup(optim.polynomial_decay(self.rate, steps), warmup_steps)
        return Trainer(model, nn.cross_entropy, optim.AdamW(schedule, weight_decay=WEIGHT_DECAY))


def fitted_size(net: Net, typical_side: int) -> int:
    return net.built_in.size if net.built_in else min(typical_side, 224)


def fitted_dropout(net: Net, pictures_seen: int) -> float:
    """vgg's is so heavy that a short run would end before it had learnt much."""
    return round(min(pictures_seen / FULL_DROPOUT_PICTURES, 1.0), 2) if net == Net("vgg") else 1.0


def fitted_batch(pictures: int, size: int, ranks: int = 1) -> int:
    """A power of two that leaves an epoch 50 steps or more, as far as batch norm and memory allow."""
    batch = 1 << int(math.log2(max(pictures / 50, 16)))
    return min(max(min(batch, 32 if size >= LARGE else 128), LEAST_FOR_A_RANK * ranks), pictures)


def fitted_rate(net: Net, batch: int, pretrained: bool = False) -> float:
    """Adam's rate goes with the root of the batch size (Malladi et al., 2022)."""
    kind = net.built_in
    rate = OWN_MODEL_RATE if kind is None else kind.tuning_rate if pretrained and kind.tuning_rate else kind.rate
    return float(f"{rate * math.sqrt(min(batch, 512) / 128):.2g}")
