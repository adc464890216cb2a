"""A tour of readers. It downloads nothing: `demitasse run readers.py`.

A reader is a function of no arguments that returns a fresh generator of samples. The trainer calls it once for each
pass, so the data need never fit in memory.
"""

import random
import tempfile
from pathlib import Path

import numpy as np
import paddle.v2 as paddle

import demitasse


def numbers():
    """This function is a reader. `numbers()` is not: it is one pass."""
    yield from range(6)


def multiples(step):
    """A reader takes no arguments, so an outer function holds them. `mnist.train` is such a function."""

    def reader():
        for number in numbers():
            yield number * step

    return reader


def show(title, reader):
    print(f"{title}: {list(reader())}")


def decorators():
    """Each takes readers and returns a reader, so they nest in any order."""
    random.seed(0)
    shuffled = paddle.reader.shuffle(numbers, buf_size=6)
    show("shuffle", shuffled)
    show("shuffle, next pass", shuffled)
    show("batch", paddle.batch(numbers, batch_size=4))
    show("firstn", paddle.reader.firstn(numbers, 2))
    show("chain", paddle.reader.chain(numbers, multiples(10)))
    show("compose", paddle.reader.compose(numbers, multiples(10)))
    show("map_readers", paddle.reader.map_readers(lambda a, b: a + b, numbers, multiples(10)))


def creators():
    """Rows of an array, beside the lines of a file."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "labels.txt")
        path.write_text("3\n7\n", encoding="utf-8")
        features = paddle.reader.creator.np_array(np.eye(2))
        labels = paddle.reader.map_readers(int, paddle.reader.creator.text_file(path))
        show("np_array and text_file", paddle.reader.compose(features, labels))


def pictures_in_threads():
    """What a trainer is given: shuffled, prepared in threads, batched, and read ahead."""
    garments = demitasse.data.sample("test")

    def prepare(sample):
        picture, label = sample
        return paddle.image.simple_transform(picture[0], 32, 28, is_train=True, is_color=False).ravel(), int(label)

    # Anything that can be iterated again, such as a list or a native pipeline, becomes a reader through `lambda`.
    reader = paddle.reader.shuffle(lambda: garments, buf_size=500)
    reader = paddle.reader.xmap_readers(prepare, reader, process_num=2, buffer_size=64)
    reader = paddle.reader.buffered(paddle.batch(reader, batch_size=300), size=2)
    print("batches of pictures:", [len(batch) for batch in reader()])


def mistakes():
    """Each is an error in the caller, even if it happens in a thread."""
    attempts = {
        "a generator for a reader": lambda: paddle.batch(numbers(), 2),
        "readers of different lengths": lambda: paddle.reader.compose(numbers, paddle.reader.firstn(numbers, 2)),
        "an error in a thread": lambda: paddle.reader.xmap_readers(lambda number: 1 / number, numbers, 2, 4),
    }
    for title, make_reader in attempts.items():
        try:
            show(title, make_reader())
        except (TypeError, paddle.reader.ComposeNotAligned, ZeroDivisionError) as error:
            print(f"{title}: {type(error).__name__}: {error}")


if __name__ == "__main__":
    decorators()
    creators()
    pictures_in_threads()
    mistakes()
