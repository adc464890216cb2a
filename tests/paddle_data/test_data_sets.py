"""Each of Paddle's data sets, on files of its real format."""

import gzip
import importlib
import io
import os
import pickle
import random
import re
import subprocess
import sys
from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from paddle_data.small_files import conll_archive, idx_gz, jpeg, lines, mat, python2_pickle, tar_gz, zip_of

from demitasse import ArgumentError, DataError, DemitasseWarning
from demitasse.paddle import batch, dataset
from demitasse.paddle.dataset import (
    cifar,
    conll05,
    flowers,
    imdb,
    imikolov,
    mnist,
    movielens,
    uci_housing,
    wmt14,
    wmt16,
)
from demitasse.paddle.v2 import dataset as v2
from demitasse.paddle.v2.parameter_spec import ParameterSpec
from demitasse.paddle.v2.parameters import Parameters

WORDS = {"<unk>": 0}
# For each small file, a reader that needs it, and its number of samples.
READERS = {
    "mnist/train-images-idx3-ubyte.gz": (lambda sets: sets.mnist.train(), 300),
    "mnist/t10k-labels-idx1-ubyte.gz": (lambda sets: sets.mnist.test(), 100),
    "cifar/cifar-10-python.tar.gz": (lambda sets: sets.cifar.train10(), 40),
    "cifar/cifar-100-python.tar.gz": (lambda sets: sets.cifar.test100(), 10),
    "uci_housing/housing.data": (lambda sets: sets.uci_housing.test(), 20),
    "imikolov/simple-examples.tgz": (lambda sets: sets.imikolov.test(WORDS, 5), 48),
    "imdb/aclImdb_v1.tar.gz": (lambda sets: sets.imdb.train(WORDS), 100),
    "movielens/ml-1m.zip": (lambda sets: sets.movielens.train(test_ratio=0), 6400),
    "conll05st/conll05st-tests.tar.gz": (lambda sets: sets.conll05.test(), 24),
    "wmt14/wmt14.tgz": (lambda sets: sets.wmt14.gen(30000), 4),
    "wmt16/wmt16.tar.gz": (lambda sets: sets.wmt16.validation(9, 9), 10),
    "flowers/102flowers.tgz": (lambda sets: sets.flowers.train(), 4),
    "flowers/imagelabels.mat": (lambda sets: sets.flowers.test(tuple), 3),
    "flowers/setid.mat": (lambda sets: sets.flowers.valid(tuple), 2),
}


@pytest.fixture(params=["clean", "Windows", "UTF-16", "old Mac", "no last line end", "blank lines at the end"])
def saved(request):
    """Text, as people save it."""
    return {
        "clean": str.encode,
        "Windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        "UTF-16": lambda text: text.encode("utf-16"),
        "old Mac": lambda text: text.replace("\n", "\r").encode(),
        "no last line end": lambda text: text.rstrip("\n").encode(),
        "blank lines at the end": lambda text: f"{text}\n \n".encode(),
    }[request.param]


@pytest.mark.parametrize("file", READERS)
@pytest.mark.parametrize("package", [dataset, v2])
def test_counts_come_from_the_files_and_nothing_is_written(small, server, tmp_path, package, file):
    make, count = READERS[file]
    before, reader = sorted(small.rglob("*")), make(package)
    assert [len(list(reader())), len(list(reader()))] == [count, count]
    assert (server.requests, list(tmp_path.iterdir()), sorted(small.rglob("*"))) == ([], [], before)


@pytest.mark.parametrize("file", READERS)
def test_a_damaged_file_is_named(small_folder, put, file):
    folder, name = file.split("/")
    put({f"{folder}/{path.name}": path.read_bytes() for path in (small_folder / folder).iterdir()})
    whole = (small_folder / file).read_bytes()
    middle = len(whole) // 2 + 7  # inside a row of the table
    for damaged in b"", b"<html>Not Found</html>", whole[:middle], whole[:middle] + b"?" * 9 + whole[middle + 9 :]:
        if name.endswith(".mat") and len(damaged) == len(whole):
            damaged = whole[:140] + b"?" * 9 + whole[149:]  # past the free text with which it starts
        put({file: damaged})
        with pytest.raises(DataError, match=f"{re.escape(name)} is damaged"):
            list(READERS[file][0](dataset)())


@pytest.mark.parametrize("package", [dataset, v2])
def test_every_name_can_be_imported_and_others_are_refused(package):
    for name in package.__all__:
        module = importlib.import_module(f"{package.__name__}.{name}")
        assert module is getattr(package, name)
        assert all(hasattr(module, offered) for offered in module.__all__)
    with pytest.raises(
        AttributeError, match=r"imdb\.word_dic is not supported; the nearest that is: .*imdb\.word_dict"
    ):
        _ = package.imdb.word_dic


def test_importing_loads_no_heavy_library():
    script = """
import sys, demitasse.paddle.v2.dataset, demitasse.paddle.v2.image, demitasse.paddle.v2.plot
print({"PIL", "matplotlib", "requests", "rich", "scipy"} & set(sys.modules))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_mnist(put):
    pictures, labels = "mnist/t10k-images-idx3-ubyte.gz", "mnist/t10k-labels-idx1-ubyte.gz"
    put({pictures: idx_gz(np.array([[[0, 51], [255, 0]]])), labels: idx_gz(np.array([5]))})
    ((pixels, label),) = mnist.test()()
    assert (pixels.dtype, type(label), label) == (np.float32, int, 5)
    assert_allclose(pixels, [-1, -0.6, 1, -1], 1e-6)
    put({labels: idx_gz(np.array([5, 6]))})
    with pytest.raises(DataError, match=r"holds 2 labels, but t10k-images.* has 1 pictures"):
        list(mnist.test()())


def test_cifar_is_read_in_the_archives_order(put):
    rows = np.random.default_rng(0).integers(256, size=(3, 3072), dtype=np.uint8)
    members = {
        "c/data_batch_2": python2_pickle(rows[:2], [7, 8]),
        "c/._data_batch_2": b"what macOS adds",
        "c/data_batch_1": pickle.dumps({b"data": rows[2:], b"labels": np.array([9])}),
    }
    put({"cifar/cifar-10-python.tar.gz": tar_gz(members)})
    pictures, labels = zip(*cifar.train10()(), strict=True)
    assert_array_equal(pictures, (rows / 255).astype(np.float32), strict=True)
    assert (labels, type(labels[2])) == ((7, 8, 9), int)
    pictures[0][:] = 0
    again = list(islice(cifar.train10(cycle=True)(), 7))
    assert [label for _, label in again] == [7, 8, 9, 7, 8, 9, 7]
    assert again[0][0].any()
    with pytest.raises(DataError, match="no pictures under a name with 'test_batch'"):
        next(cifar.test10(cycle=True)())


def test_cifars_pickles_run_no_code_and_are_checked(put):
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    wrong = {"only arrays and plain": Trap(), "need uint8 of the shape": np.zeros((1, 100), np.uint8)}
    for message, rows in wrong.items():
        put({"cifar/cifar-10-python.tar.gz": tar_gz({"test_batch": pickle.dumps({"data": rows, "labels": [1]})})})
        with pytest.raises(DataError, match=message):
            list(cifar.test10()())
    assert not os.path.exists("ran")


def test_uci_housing(put, saved):
    put({"uci_housing/housing.data": saved(lines(f" {f'{row}.0  ' * 12}1\t{row + 20}" for row in (0, 1, 2, 4, 8)))})
    train, test = list(uci_housing.train()()), list(uci_housing.test()())
    assert [features[0] for features, _ in train] == [-3 / 8, -2 / 8, -1 / 8, 1 / 8]
    assert [(features.tolist(), price.tolist()) for features, price in test] == [([5 / 8] * 12 + [0], [28])]
    assert {part.dtype for part in test[0]} == {np.dtype(np.float64)}


@pytest.mark.parametrize(
    ("row", "message"),
    [("1 " * 13, "line 2 needs 14 numbers"), ("1,5 " * 14, "line 2 has '1,5'"), ("nan " * 14, "line 2 has 'nan'")],
)
def test_a_wrong_row_of_uci_housing(put, row, message):
    put({"uci_housing/housing.data": lines(["1 " * 14, row]).encode()})
    with pytest.raises(DataError, match=message):
        list(uci_housing.train()())


def test_imikolov(put, saved):
    texts = {"train": " b é <unk> b \n c\n", "valid": "é a a b <unk> <unk>\n"}
    members = {f"./simple-examples/data/ptb.{name}.txt": saved(text) for name, text in texts.items()}
    put({"imikolov/simple-examples.tgz": tar_gz(members)})
    ids = imikolov.build_dict(min_word_freq=1)
    assert ids == {"<e>": 0, "<s>": 1, "b": 2, "a": 3, "é": 4, "<unk>": 5}
    assert imikolov.build_dict() == {"<unk>": 0}
    assert list(imikolov.train(ids, 5)()) == [(1, 2, 4, 5, 2), (2, 4, 5, 2, 0)]
    assert list(imikolov.train(ids, 2, imikolov.DataType.SEQ)()) == [([1, 5], [5, 0])]
    assert list(imikolov.test(ids, -1, imikolov.DataType.SEQ)()) == [([1, 4, 3, 3, 2, 5, 5], [4, 3, 3, 2, 5, 5, 0])]


def test_imdb(put, saved):
    texts = {
        "train/neg/0_1.txt": "Bad, BAD<br />film",
        "train/pos/1_9.txt": "It's good",
        "train/pos/0_9.txt": "good\nÉ\xa0é\n",
        "train/pos/2_9.txt": "",
        "train/unsup/0_0.txt": "bad bad bad",
        "test/neg/0_1.txt": "bad film",
    }
    put({"imdb/aclImdb_v1.tar.gz": tar_gz({f"aclImdb/{name}": saved(text) for name, text in texts.items()})})
    ids = imdb.build_dict(re.compile(r"aclImdb/train/(pos|neg)/"), 0)
    assert ids == {"good": 0, "bad": 1, "badbr": 2, "film": 3, "its": 4, "É\xa0é": 5, "<unk>": 6}
    first, second, third, negative = ([4, 0], 0), ([0, 5], 0), ([], 0), ([1, 2, 3], 1)
    assert list(imdb.train(ids)()) == [first, second, third, negative]
    assert list(v2.imdb.train(ids)()) == [first, negative, second, third]
    assert list(batch(lambda: v2.imdb.test({b"bad": 0, "<unk>": 1}), 2)()) == [[([0, 1], 1)]]


def test_imdbs_usual_dictionary_keeps_counts_above_150(put):
    members = {"train/pos/0.txt": "a b " * 150, "test/neg/0.txt": "b", "train/unsup/0.txt": "a"}
    put({"imdb/aclImdb_v1.tar.gz": tar_gz({f"aclImdb/{name}": text for name, text in members.items()})})
    assert imdb.word_dict() == v2.imdb.word_dict() == {"b": 0, "<unk>": 1}


MOVIELENS = {
    "movies.dat": "1::Toy Story (1995)::Comedy|Animation\r\n7::Été Story::Drama\r\n",
    "users.dat": "1::F::1::10::48067\n\n3::M::56::4::70072",
    "ratings.dat": "1::1::5::978300760\n3::7::1::978300760\n",
}


def test_movielens(put):
    put({"movielens/ml-1m.zip": zip_of(MOVIELENS)})
    samples = [[1, 1, 0, 10, 1, [1, 0], [1, 0], [5.0]], [3, 0, 6, 4, 7, [2], [2, 0], [-3.0]]]
    for module in movielens, v2.movielens:
        assert list(module.train()()) == samples
        assert (module.max_user_id(), module.max_movie_id(), module.max_job_id()) == (3, 7, 10)
        assert module.movie_categories() == {"Animation": 0, "Comedy": 1, "Drama": 2}
        assert module.get_movie_title_dict() == {"story": 0, "toy": 1, "été": 2}
        user, movie = module.user_info()[1], module.movie_info()[1]
        assert user.value() + movie.value() == samples[0][:7]
        assert str(user) == "<UserInfo id(1), gender(F), age(1), job(10)>"
        assert str(movie) == "<MovieInfo id(1), title(Toy Story ), categories(['Comedy', 'Animation'])>"


@pytest.mark.parametrize(("module", "generator"), [(movielens, np.random.RandomState), (v2.movielens, random.Random)])
def test_each_release_splits_movielens_its_own_way(small, module, generator):
    draw, before = generator(0).random, (random.getstate(), np.random.get_state()[1].tolist())
    drawn = [(sample, draw() < 0.1) for sample in module.train(test_ratio=0)()]
    assert list(module.test()()) == [sample for sample, is_test in drawn if is_test]
    assert list(module.train()()) == [sample for sample, is_test in drawn if not is_test]
    assert list(module.test(rand_seed=1)()) != list(module.test()())
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before


@pytest.mark.parametrize(
    ("member", "text", "message"),
    [
        ("ratings.dat", "1::1::5::0\n1::2::5::0", "line 2 of ratings.dat .*no movie 2"),
        ("ratings.dat", "1,1,5,0", "needs the form user::movie::stars::time"),
        ("ratings.dat", "1::1::nan::0", "line 1 of ratings.dat .*stars"),
        ("users.dat", "1::F::19::10::48067", "line 1 of users.dat .*the age 19"),
        ("movies.dat", "", "movies.dat is empty"),
    ],
)
def test_a_wrong_line_of_movielens(put, member, text, message):
    put({"movielens/ml-1m.zip": zip_of({**MOVIELENS, member: text})})
    with pytest.raises(DataError, match=message):
        list(movielens.train()())


@pytest.fixture
def put_conll(put):
    def put_all(words, props, saved=str.encode):
        texts = {"word": "<unk>\nbos\neos\nWe\nran\n", "verb": "go\nrun\n", "target": "O\nB-V\nI-V\nB-A0\nI-A0\n"}
        put({f"conll05st/{name}Dict.txt": saved(text) for name, text in texts.items()})
        put({"conll05st/conll05st-tests.tar.gz": conll_archive(words, props)})

    return put_all


def test_conll05(put_conll, saved):
    props = "-  (A0*  *\n-  *  *\n-  *)  (A0*)\nrun  (V*)  *\ngo  *  (V*)\n\n-\n\ngo (V*\n- *)"
    put_conll("We\nall\nhere\nran\ngoing\n\nHello\n\nran\noff\n\n", props, saved)
    assert v2.conll05.get_dict()[1:] == ({"go": 0, "run": 1}, {"O": 0, "B-V": 1, "I-V": 2, "B-A0": 3, "I-A0": 4})
    first, second, third = v2.conll05.test()()
    assert first == ([3, 0, 0, 4, 0], *([n] * 5 for n in (0, 0, 4, 0, 2, 1)), [0, 1, 1, 1, 1], [3, 4, 4, 1, 0])
    assert second[1:] == (*([n] * 5 for n in (0, 4, 0, 2, 2, 0)), [0, 0, 1, 1, 1], [0, 0, 3, 0, 1])
    assert third == ([4, 0], *([n] * 2 for n in (1, 1, 4, 0, 2, 0)), [1, 1], [1, 2])
    assert conll05.get_dict()[2] == {"B-A0": 0, "I-A0": 1, "B-V": 2, "I-V": 3, "O": 4}
    assert next(conll05.test()()) == (*first[:8], [0, 1, 1, 2, 4])


@pytest.mark.parametrize(
    ("props", "message"),
    [
        ("run (V*)", "sentence 1 of test.wsj.props.gz has 1 lines, but .* has 2 words"),
        ("run (V*)\n-", "differ in their numbers of columns"),
        ("run (V*)\n- *)", r"'\*\)', which neither opens"),
        ("run (A0*)\n- *", "without a verb"),
        ("- (V*)\n- *", "1 columns of roles, but 0 predicates"),
        ("fly (V*)\n- *", "uses 'fly', but .*verbDict.txt has no line for it"),
        ("run (V*)\n- (A9*)", "uses 'B-A9', but .*targetDict.txt"),
    ],
)
def test_wrong_roles(put_conll, props, message):
    put_conll("We\nran\n\n", props)
    with pytest.raises(DataError, match=message):
        list(conll05.test()())


def test_the_embedding_is_a_path(small):
    assert np.fromfile(v2.conll05.get_embedding(), "<f4", offset=16).size == len(conll05.get_dict()[0]) * 32


def test_wmt14(put, saved):
    pairs = ["là un\tone there", "no tab", "a\tb\tc", f"{'un ' * 79}\tone", f"un\t{'one ' * 81}", f"{'un ' * 78}\tone"]
    texts = {"src.dict": "<s>\n<e>\n<unk>\nlà\nun\n", "trg.dict": "<s>\n<e>\n<unk>\none\n", "train/train": lines(pairs)}
    texts["test/test"] = "spaces    for a tab\n"
    put({"wmt14/wmt14.tgz": tar_gz({f"any/{name}": saved(text) for name, text in texts.items()})})
    assert list(wmt14.train(4)()) == [([0, 3, 2, 1], [0, 3, 2], [3, 2, 1]), ([0, *[2] * 78, 1], [0, 3], [3, 1])]
    assert wmt14.get_dict(4)[0] == {0: "<s>", 1: "<e>", 2: "<unk>", 3: "là"}
    assert wmt14.get_dict(30000, reverse=False)[1] == {"<s>": 0, "<e>": 1, "<unk>": 2, "one": 3}
    with pytest.raises(DataError, match="no line of test/test holds a sentence, a tab"):
        list(wmt14.test(4)())
    with pytest.raises(DataError, match="lacks gen/gen"):
        list(wmt14.gen(4)())
    put({"wmt14/wmt14.tgz": tar_gz({**texts, "gen/gen": ""})})
    with pytest.raises(DataError, match="gen/gen is empty"):
        list(wmt14.gen(4)())


def test_wmt16(put, saved, monkeypatch):
    texts = {"train": "the dog\tder Hund\nskipped\na a cat\teine Tür\n", "val": "a cow\tTür\n", "test": "dog\tHund\n"}
    put({"wmt16/wmt16.tar.gz": tar_gz({f"wmt16/{name}": saved(text) for name, text in texts.items()})})
    assert wmt16.get_dict("en", 6) == {"<s>": 0, "<e>": 1, "<unk>": 2, "a": 3, "the": 4, "dog": 5}
    assert wmt16.get_dict("de", 99, reverse=True)[6] == "Tür"
    assert list(wmt16.validation(6, 99)()) == [([0, 3, 2, 1], [0, 6], [6, 1])]
    assert list(wmt16.test(4, 6, src_lang="de")()) == [([0, 2, 1], [0, 5], [5, 1])]
    assert len(list(wmt16.train(6, 6)())) == 2
    monkeypatch.setattr(wmt16, "TOTAL_EN_WORDS", 5)
    assert (len(wmt16.get_dict("en", 99)), len(wmt16.get_dict("de", 99))) == (5, 7)


def test_flowers(small):
    assert [label for _, label in flowers.train(tuple, use_xmap=False)()] == [0, 1, 0, 101]
    assert [label for _, label in islice(flowers.test(tuple, cycle=True)(), 4)] == [101, 1, 0, 101]
    (blue, label), _ = flowers.valid()()
    assert (blue.shape, blue.dtype, label) == ((150528,), np.float32, 101)
    assert_allclose(blue.reshape(3, -1).mean(1), [227.5 - 103.94, 27.5 - 116.78, 27.5 - 123.68], atol=2)


def test_flowers_whose_files_do_not_agree(put):
    picture = jpeg(np.zeros((8, 8, 3), np.uint8))
    put({"flowers/102flowers.tgz": tar_gz({"jpg/image_00001.jpg": picture, "jpg/image_00003.jpg": b"text"})})
    put({"flowers/imagelabels.mat": mat(labels=[4, 5, 6])})
    put({"flowers/setid.mat": mat(tstid=[1, 2], trnid=[4], valid=[3])})
    with pytest.warns(DemitasseWarning, match="lacks 1 of the 2 pictures in tstid, such as jpg/image_00002.jpg"):
        assert list(flowers.train(tuple)()) == [(picture, 3)]
    with pytest.raises(DataError, match=r"has 3 labels, but setid\.mat names the picture 4"):
        list(flowers.test()())
    with pytest.raises(DataError, match=r"cannot read jpg/image_00003\.jpg in .*102flowers\.tgz"):
        list(flowers.valid()())


def test_the_trained_models(put):
    tar = io.BytesIO()
    parameters = Parameters()
    parameters._add(ParameterSpec("w", 2, (1, 2)), np.array([[1, 2]], np.float32))
    parameters.to_tar(tar)
    put({"fit_a_line.tar/fit_a_line.tar": tar.getvalue(), "wmt14/wmt14_model.tar.gz": gzip.compress(tar.getvalue())})
    for module in v2.uci_housing, v2.wmt14:
        assert module.model().get("w").tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: imdb.train({"good": 0}), "no id for <unk>"),
        (lambda: imdb.train(imdb.word_dict), "word_idx is a function"),
        (lambda: imikolov.train(WORDS, 0), "n-gram is 0"),
        (lambda: imikolov.train(WORDS, 0, imikolov.DataType.SEQ), "no id for <s> and <e>"),
        (lambda: imikolov.train(WORDS, 5, 3), "data_type is 3"),
        (lambda: wmt14.train(2), "dict_size is 2"),
        (lambda: wmt16.train(9, 9, "fr"), "language is 'fr'"),
    ],
)
def test_impossible_options(small, mistake, message):
    with pytest.raises(ArgumentError, match=message):
        mistake()
