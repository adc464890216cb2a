"""What the captioner learns from and is tested on: canvases, or real pictures."""

import sys
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import canvases
import numpy as np
from caption_files import read_captions
from model import END, SIDE, START, UNKNOWN

from demitasse import DataError, data

MOST_WORDS = 5000


class Vocabulary:
    def __init__(self, words):
        self.words = ["<start>", "<end>", "<unknown>", *words]
        self.ids = {word: number for number, word in enumerate(words, UNKNOWN + 1)}

    def encode(self, captions):
        """Padded to a multiple of 8 steps, since each shape is compiled anew."""
        steps = (max(map(len, captions)) // 8 + 1) * 8
        rows = np.full((len(captions), 1 + steps), START, "int64")
        for row, words in zip(rows, captions, strict=True):
            row[1 : len(words) + 2] = [*(self.ids.get(word, UNKNOWN) for word in words), END]
        return rows

    def decode(self, ids):
        ids = [*ids, END]
        return [self.words[number] for number in ids[: ids.index(END)]]


class Corpus(NamedTuple):
    side: int  # of its pictures
    vocabulary: Vocabulary
    longest: int  # of the captions for training, in words
    training: Iterator  # endless (picture, words)
    unseen: list  # of (name, picture, [words, words, ...])


def of_canvases(unseen, random):
    """The unseen canvases are made of test garments, and are the same whatever the seed."""
    tests = islice(canvases.canvases("test", np.random.default_rng(0)), unseen)
    tests = [(f"canvas {number}", picture, [words]) for number, (picture, words) in enumerate(tests)]
    return Corpus(SIDE, Vocabulary(canvases.WORDS), canvases.LONGEST, canvases.canvases("train", random), tests)


def of_file(path, folder, side, unseen, random):
    """A tenth of the pictures, but at most `unseen`, are held out with all their captions."""
    captions = read_captions(path)
    names = sorted(name for name in captions if (folder / name).is_file())
    if len(names) < 2:
        raise DataError(
            f"{folder.absolute()} has {len(names)} of the pictures of {path}, but it takes at least 2. "
            f"Does --pictures name the folder with {next(iter(captions))}?"
        )
    if missing := sorted(captions.keys() - names):  # Flickr8k itself lists one that it lacks
        print(f"warning: left out {len(missing)} pictures that {folder} lacks, such as {missing[0]}", file=sys.stderr)
    names = np.random.default_rng(0).permutation(names).tolist()
    files = data.pictures([folder / name for name in names]).resize((side, side))
    pixels = {name: np.rint(255 * picture).astype("uint8") for name, (picture,) in zip(names, files, strict=True)}
    held_out = min(unseen, max(1, len(names) // 10))
    pairs = [(name, words) for name in names[held_out:] for words in captions[name]]

    def picture(name):
        return pixels[name] / np.float32(255)

    def training():
        while True:
            for index in random.permutation(len(pairs)):
                name, words = pairs[index]
                yield picture(name), words

    counts = Counter(word for _, words in pairs for word in words)
    vocabulary = Vocabulary([word for word, _ in counts.most_common(MOST_WORDS)])
    tests = [(name, picture(name), captions[name]) for name in names[:held_out]]
    return Corpus(side, vocabulary, max(len(words) for _, words in pairs), training(), tests)
