"""What the pretrained nets take, and what their outputs mean."""

import json

from demitasse.core.errors import ArgumentError, DataError
from demitasse.core.wording import a_type
from demitasse.data import Pipeline
from demitasse.io.text import read_text
from demitasse.models.hub import hub_file
from demitasse.ops.rules import whole_number

# Of red, green and blue, for values from 0 to 1.
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
SIDE, CLASSES = 224, 1000
CROP_SHARE = 224 / 256
NAMES_REPOSITORY = "microsoft/resnet-50"  # timm's own have no class names


def imagenet_input(pictures: Pipeline, size: int = SIDE) -> Pipeline:
    """Prepare pictures for a pretrained net: in colour, resized to 256/224 of `size`, the middle kept, normalised."""
    if not isinstance(pictures, Pipeline):
        raise ArgumentError(
            f"imagenet_input got {a_type(pictures)}, but needs a pipeline, such as data.pictures(paths)"
        )
    size = whole_number(size, "imagenet_input's size", least=1)
    middles = pictures.to_channels(3).resize(round(size / CROP_SHARE)).center_crop(size)
    return middles.normalize(IMAGENET_MEAN, IMAGENET_STD)


def imagenet_classes() -> tuple[str, ...]:
    """Return the names of the 1,000 classes in the order of the logits. They are fetched from Hugging Face."""
    path = hub_file(NAMES_REPOSITORY, "config.json", "It holds the class names, and is cached once it has been fetched")
    text = read_text(path)
    try:
        names = json.loads(text)["id2label"]
        return tuple(str(names[str(label)]) for label in range(CLASSES))
    except (ValueError, LookupError, TypeError):
        raise DataError(f"{path} lacks the names of ImageNet's classes; delete it, and it is fetched anew") from None
