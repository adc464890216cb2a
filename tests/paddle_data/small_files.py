"""Small, made-up files of each of Paddle's data sets, in its real format. A net can learn something from each.

`python small_files.py FOLDER` writes them all; with `DEMITASSE_DATA=FOLDER`, the programs of the Paddle book run on
them. Sizes are as large as the ids and shapes that those programs spell out.
"""

import gzip
import io
import struct
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

ROLES = ["A0", "A1", "AM-TMP", "V"]
CONLL_FOLDER = "conll05st-release/test.wsj"


def tar_gz(members):
    """An archive of {name: bytes or text}, in that order."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in members.items():
            body, member = content.encode() if isinstance(content, str) else content, tarfile.TarInfo(name)
            member.size = len(body)
            archive.addfile(member, io.BytesIO(body))
    return gzip.compress(buffer.getvalue(), 1)


def idx_gz(array):
    header = bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape)
    return gzip.compress(header + array.astype(np.uint8).tobytes(), 1)


def python2_pickle(rows, labels, label_key="labels"):
    """{"data": rows, label_key: labels}, as Python 2 wrote it: with 8-bit strings, and NumPy's old names."""

    def text(value):
        return b"T" + struct.pack("<I", len(value)) + value

    def numbers(values):
        return b"".join(b"J" + struct.pack("<i", value) for value in values)

    dtype = b"cnumpy\ndtype\n" + text(b"u1") + b"K\0K\1\x87R(K\3" + text(b"|") + b"NNN" + numbers([-1, -1, 0]) + b"tb"
    empty = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85" + text(b"b") + b"\x87R"
    array = empty + b"(K\1(" + numbers(rows.shape) + b"t" + dtype + b"\x89" + text(rows.tobytes()) + b"tb"
    return b"\x80\2}(" + text(b"data") + array + text(label_key.encode()) + b"](" + numbers(labels) + b"eu."


def mat(**rows):
    from scipy.io import savemat

    buffer = io.BytesIO()
    savemat(buffer, {name: np.array([row], np.uint16) for name, row in rows.items()}, do_compression=True)
    return buffer.getvalue()


def jpeg(pixels):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=95)
    return buffer.getvalue()


def lines(items):
    return "".join(f"{item}\n" for item in items)


def _noisy(random, patterns, labels):
    return (patterns[labels] + random.integers(56, size=(len(labels), *patterns.shape[1:]))).astype(np.uint8)


def mnist(random):
    patterns, files = 200 * random.integers(2, size=(10, 7, 7)).repeat(4, 1).repeat(4, 2), {}
    for prefix, count in ("train", 300), ("t10k", 100):
        labels = (5 + np.arange(count)) % 10
        files[f"mnist/{prefix}-images-idx3-ubyte.gz"] = idx_gz(_noisy(random, patterns, labels))
        files[f"mnist/{prefix}-labels-idx1-ubyte.gz"] = idx_gz(labels)
    return files


def cifar(random):
    patterns = random.integers(200, size=(100, 3, 4, 4)).repeat(8, 2).repeat(8, 3).reshape(100, -1)

    def batch(count, classes, key):
        labels = random.integers(classes, size=count)
        return python2_pickle(_noisy(random, patterns, labels), labels.tolist(), key)

    def meta(key, classes):
        return f"(dS'{key}'\n(".encode() + lines(f"S'class {number}'" for number in range(classes)).encode() + b"ls."

    names = "data_batch_4", "test_batch", "data_batch_3", "data_batch_2", "data_batch_5", "data_batch_1"
    ten = {f"cifar-10-batches-py/{name}": batch(8, 10, "labels") for name in names}
    ten["cifar-10-batches-py/batches.meta"] = meta("label_names", 10)
    hundred = {f"cifar-100-python/{name}": batch(n, 100, "fine_labels") for name, n in (("train", 20), ("test", 10))}
    hundred["cifar-100-python/meta"] = meta("fine_label_names", 100)
    return {"cifar/cifar-10-python.tar.gz": tar_gz(ten), "cifar/cifar-100-python.tar.gz": tar_gz(hundred)}


def uci_housing(random):
    features = random.uniform(0, 10, (100, 13))
    table = np.column_stack([features, 22 + (features - 5) @ random.normal(0, 0.3, 13)])
    return {"uci_housing/housing.data": lines("".join(f"{value:9.4f}" for value in row) for row in table).encode()}


def imikolov(random):
    def sentences(count):
        return [" ".join(f"w{word}" for word in range(first, first + 8)) for first in random.integers(20, size=count)]

    # These lines are too short for a 5-gram, and bring 250 words above the threshold.
    counted = [f"w{word} w{word}" for word in range(250)] * 26
    texts = {"train": [*sentences(30), "w1 <unk> w3 rare", *counted], "valid": sentences(8), "test": sentences(8)}
    members = {f"./simple-examples/data/ptb.{name}.txt": lines(f" {s} " for s in text) for name, text in texts.items()}
    return {"imikolov/simple-examples.tgz": tar_gz(members)}


def imdb(random):
    neutral = ["The", "movie", "is", "a", "film,", "this", "it's", "very"]
    telling = {"neg": ["bad", "BORING!"], "pos": ["great", "Lovely."], "unsup": ["long"]}
    members = {
        f"aclImdb/{split}/{kind}/{number}_5.txt": " ".join(random.choice(neutral + words * 2, random.integers(15, 30)))
        for split in ("test", "train")
        for kind, words in telling.items()
        for number in range(50)
        if (split, kind) != ("test", "unsup")
    }
    return {"imdb/aclImdb_v1.tar.gz": tar_gz({"aclImdb/README": "Reviews.", **members})}


def zip_of(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(f"ml-1m/{name}", text.encode("latin-1"))
    return buffer.getvalue()


def movielens(random):
    ages = [1, 18, 25, 35, 45, 50, 56]
    movies = (f"{n}::Café A{n} B{n} C{n} D{n} (1995)::Genre{n % 18}|Genre{(n + 5) % 18}" for n in range(1, 1101))
    users = (f"{n}::{'MF'[n % 2]}::{ages[n % 7]}::{n % 21}::{10000 + n}" for n in range(1, 241))
    pairs = zip(random.integers(1, 241, 6400), random.integers(1, 1101, 6400), strict=True)
    ratings = (f"{user}::{movie}::{1 + 2 * (user % 2) + movie % 3}::978300760" for user, movie in pairs)
    members = {"movies.dat": lines(movies), "ratings.dat": lines(ratings), "users.dat": lines(users)}
    return {"movielens/ml-1m.zip": zip_of(members)}


def conll_archive(words, props):
    return tar_gz(
        {
            f"{CONLL_FOLDER}/{kind}/test.wsj.{kind}.gz": gzip.compress(text.encode())
            for kind, text in (("words", words), ("props", props))
        }
    )


def conll05(random):
    vocabulary = ["<unk>", "bos", "eos", *(f"w{number}" for number in range(44068 - 3))]
    words, props = [], []
    for number in range(12):
        first, second = f"verb{number % 4}", f"verb{4 + number % 2}"
        table = ["- (A0* (A0*)", "- *) *", f"{first} (V*) *", "- (A1* *", f"{second} * (V*)", "- *) (AM-TMP*)", "- * *"]
        table = table[: 6 + number % 2]
        words += [*(f"w{10 * place + random.integers(10)}" for place in range(len(table))), ""]
        props += [*table, ""]
    vectors = random.normal(0, 0.1, (len(vocabulary), 32)).astype("<f4")
    return {
        "conll05st/conll05st-tests.tar.gz": conll_archive(lines(words), lines(props)),
        "conll05st/wordDict.txt": lines(vocabulary).encode(),
        "conll05st/verbDict.txt": lines(f"verb{number}" for number in range(6)).encode(),
        "conll05st/targetDict.txt": lines(
            [*(f"{place}-{role}" for role in ROLES[::-1] for place in "BI"), "O"]
        ).encode(),
        "conll05st/emb": struct.pack("<IIQ", 0, 4, vectors.size) + vectors.tobytes(),
    }


def _translations(random, count, source, target):
    sentences = (random.integers(20, size=random.integers(2, 7)) for _ in range(count))
    return lines(
        "\t".join(" ".join(f"{side}{word}" for word in words) for side in (source, target)) for words in sentences
    )


def wmt14(random):
    members = {
        f"wmt14/{name}.dict": lines(["<s>", "<e>", "<unk>", *(f"{side}{word}" for word in range(30000 - 3))])
        for name, side in (("src", "é"), ("trg", "e"))
    }
    for name, count in ("train", 8), ("test", 4), ("gen", 4):
        members[f"wmt14/{name}/{name}"] = _translations(random, count, "é", "e")
    return {"wmt14/wmt14.tgz": tar_gz(members)}


def wmt16(random):
    counts = {"train": 80, "val": 10, "test": 12}
    members = {f"wmt16/{name}": _translations(random, count, "e", "ü") for name, count in counts.items()}
    return {"wmt16/wmt16.tar.gz": tar_gz(members)}


def flowers(random):
    labels = [1, 2, 102] * 3
    colours = {1: (200, 0, 0), 2: (0, 200, 0), 102: (0, 0, 200)}
    members = {
        f"jpg/image_{number:05d}.jpg": jpeg(
            (colours[label] + random.integers(56, size=(40, 30 + 3 * number, 3))).astype(np.uint8)
        )
        for number, label in enumerate(labels, 1)
    }
    return {
        "flowers/102flowers.tgz": tar_gz(members),
        "flowers/imagelabels.mat": mat(labels=labels),
        "flowers/setid.mat": mat(tstid=[9, 1, 2, 4], trnid=[3, 5, 7], valid=[6, 8]),
    }


MAKERS = [mnist, cifar, uci_housing, imikolov, imdb, movielens, conll05, wmt14, wmt16, flowers]


def write(folder, files):
    """Put {relative path: bytes} into a folder."""
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def write_all(folder):
    """Fill a folder, for `DEMITASSE_DATA`. The trained models of `uci_housing` and `wmt14` are not among the files."""
    for make in MAKERS:
        write(folder, make(np.random.default_rng(0)))


if __name__ == "__main__":
    write_all(sys.argv[1])
