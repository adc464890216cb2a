import csv
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import demitasse
from demitasse import data
from demitasse.cli.training import sources
from demitasse.runs import nets, recipe


def described(run="run"):
    return json.loads(Path(run, "run.json").read_bytes())


def accuracies(outcome):
    assert outcome.status == 0, outcome.err
    return [float(text) for text in re.findall(r"test accuracy: (\d\.\d{4})\b", outcome.out)]


def test_lenet_learns_the_sample(cli):
    assert accuracies(cli("train --model lenet --data sample --epochs 1"))[0] > 0.72
    run = described()
    assert (run["classes"][-1], run["recipe"]["flip"]) == ("Ankle boot", True)
    assert run["preprocessing"] == {
        "channels": 1,
        "size": 28,
        "short_side": None,
        "mean": [pytest.approx(0.286, abs=0.01)],
        "std": [pytest.approx(0.353, abs=0.01)],
    }


def test_a_folder_is_learnt_and_the_run_is_kept(train, colours):
    outcome = train("--epochs 8 --batch 6 --rate 0.1")
    assert accuracies(outcome)[-1] == 1
    assert "3 classes, 54 pictures to train, 6 held out to test" in outcome.out
    assert "\nclasses blue, green, red\n" in outcome.out
    assert re.search(r"step 9/9  loss \d\.\d{4}  [\d,]+ pictures/s  \d:\d\d:\d\d left", outcome.out)
    assert "\x1b" not in outcome.out and "top-5" not in outcome.out
    assert outcome.err.count("\n") == outcome.err.count('pip install "demitasse[plots]"') == 1
    files = ["checkpoint.safetensors", "metrics.csv", "model.copy.py", "run.json", "weights.safetensors"]
    assert sorted(os.listdir("run")) == files
    rows = csv.DictReader(Path("run/metrics.csv").read_text().splitlines())
    assert [float(row["test_accuracy"]) for row in rows] == pytest.approx(accuracies(outcome), abs=1e-4)
    assert described()["recipe"]["flip"] is False


@pytest.mark.parametrize("model", [name for name in nets.BUILT_IN if name != "vgg16"])  # its 0.5 GB are slow to fill
@pytest.mark.parametrize("channels", [1, 3])
def test_each_built_in_model_takes_its_own_size(model, channels):
    net = nets.BUILT_IN[model]
    assert demitasse.infer(net.make(7), (2, channels, net.size, net.size)).shape == (2, 7)


@pytest.mark.parametrize("model", ["resnet32", "mobilenet"])
def test_a_head_start_makes_the_first_gradients_smaller(model):
    pictures = np.random.default_rng(0).standard_normal((8, 3, 32, 32), np.float32)

    def first_gradient(net):
        with demitasse.record():
            loss = demitasse.nn.cross_entropy(net(pictures), np.arange(8))
        return np.linalg.norm(demitasse.vjp([loss], [np.ones(())], [net[0].weight])[0])

    demitasse.seed(0)
    assert first_gradient(nets.Net(model).make(8, (3, 32, 32))) < first_gradient(nets.BUILT_IN[model].make(8)) / 3


def test_only_vggs_dropout_is_fitted_to_the_run():
    vgg, own = nets.Net("vgg"), nets.Net("vgg", Path("net.py"))
    cases = (vgg, 50_000), (vgg, 5_000_000), (own, 50_000)
    assert [recipe.fitted_dropout(*case) for case in cases] == [0.05, 1, 1]


def test_dropout_can_be_scaled(train, colours):
    assert "dropout scaled by 0.5" in train("--dropout 0.5 --out scaled").out
    Path("net.py").write_text(Path("net.py").read_text().replace("Dropout(0.1)", "Dropout(0.05)"))
    train()
    assert Path("scaled/weights.safetensors").read_bytes() == Path("run/weights.safetensors").read_bytes()


def test_top_5_is_shown_for_many_classes(train, paint):
    paint("colours", 2, [f"kind {number}" for number in range(20)])
    assert re.search(r"test accuracy: 0\.\d{4}  top-5: 0\.\d{4}", train().out)
    assert Path("run/metrics.csv").read_text().startswith("epoch,train_loss,test_loss,test_accuracy,test_top5\n")


def test_large_pictures_are_cropped_and_small_ones_are_not(train, paint):
    paint("colours", 2, shape=(120, 150))
    paint("small", 2, shape=(20, 30))
    assert train("--size 112").status == train("--size 112 --data small --out other").status == 0
    assert [described(run)["preprocessing"]["short_side"] for run in ("run", "other")] == [128, None]


def test_digits_are_not_flipped(train, monkeypatch):
    digits = data.arrays(np.arange(256, dtype=np.uint8).reshape(4, 8, 8), [0, 1, 0, 1], classes=["0", "1"])
    monkeypatch.setitem(sources.DATA_SETS, "mnist", sources.DATA_SETS["mnist"]._replace(split=lambda _: digits))
    assert "no flips" in train("--data mnist").out
    assert ", flips" in train("--data mnist --flip --overwrite").out


def test_the_test_pictures_come_from_the_split_or_from_test_data(train, paint):
    paint("colours/train", 4)
    paint("colours/val", 2)
    paint("elsewhere", 5, ["red"])
    assert "12 pictures to train, 6 to test" in train().out
    assert "12 pictures to train, 5 to test" in train("--test-data elsewhere --overwrite").out
    assert "has other classes" in train("--test-data sample --overwrite").err


def test_list_files_with_a_root(train, colours):
    for name, numbers in ("train.txt", range(15)), ("test.txt", range(15, 20)):
        Path(name).write_text("".join(f"red/{number}.png 0\nblue/{number}.png 2\n" for number in numbers))
    outcome = train("--data train.txt --test-data test.txt --root colours")
    assert "3 classes, 30 pictures to train, 10 to test" in outcome.out
    assert re.match(r"warning: \S+train.txt has no picture with the label 1; labels count from 0\n", outcome.err)
    assert described()["classes"] == ["0", "1", "2"]


@pytest.mark.parametrize("batch", [2, 53, 500])
def test_a_last_batch_of_one_does_no_harm(train, colours, batch):
    assert len(accuracies(train(f"--batch {batch}"))) == 1


def test_two_pictures_a_class_are_enough(train, paint):
    paint("colours", 2)
    outcome = train()
    assert "3 pictures to train, 3 held out" in outcome.out and outcome.status == 0


def test_the_seed_decides_the_bits_and_threads_do_not(train, colours):
    for flags in "--out a", "--out b --threads 2", "--out c --seed 1":
        train(flags)
    a, b, c = (Path(run, "weights.safetensors").read_bytes() for run in "abc")
    assert a == b != c


def test_batch_norm_statistics_are_those_of_a_test(train, colours):
    Path("net.py").write_text(
        "from demitasse import nn\n"
        "def tiny(): return nn.Sequential(nn.Dropout(0.5), nn.BatchNorm(), nn.GlobalAvgPool(), nn.Linear(3))"
    )
    train("--batch 54")
    weights = load_file("run/weights.safetensors")
    assert weights["1.mean"] == pytest.approx(0, abs=1e-3)
    assert weights["1.variance"] == pytest.approx(1, abs=1e-3)  # dropout would double it


def test_an_earlier_run_is_replaced_only_on_request(train, colours):
    train("--epochs 2")
    Path("run/notes.txt").write_text("mine")
    before = Path("run/weights.safetensors").read_bytes()
    assert "already holds a run" in train().err
    assert train("--overwrite --batch 1").status == 1  # it fails in its first step
    assert Path("run/weights.safetensors").read_bytes() == before
    assert train("--overwrite --model lenet").status == 0
    assert len(described()["results"]) == 1 and not Path("run/model.copy.py").exists()
    assert Path("run/notes.txt").read_text() == "mine"


def test_files_of_others_are_never_replaced(train, colours):
    Path("metrics.csv").write_text("mine")
    assert "metrics.csv is not part of a run" in train("--out . --overwrite").err
    assert Path("metrics.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model alexnet", "needs to be lenet, vgg"),
        ("--model absent.py:net", "cannot read the model's file absent.py"),
        ("--model lenet --size 8", "try another --size"),
        ("--data cifar-10", "nor is it one of sample, mnist"),
        ("--data one-class", "only one class"),
        ("--data one-each", "only one picture a class"),
        ("--data huge.txt", "has the label 123456789"),
        ("--root colours", "no list file was given"),
        ("--out net.py", "cannot write in net.py"),
        ("--threads 0", "got 0 threads"),
        ("--rate nan", "not a number above 0"),
        ("--rate 1e30 --batch 4", "try a lower learning rate"),
        ("--dropout 2", "not a number from 0 to 1"),
        ("--epochs 0", "--epochs"),
        ("--resume --overwrite", "give only one"),
        ("--resume", "there is no run in run"),
    ],
)
def test_bad_flags_are_explained(train, colours, paint, flags, message):
    paint("one-class", 2, ["red"])
    paint("one-each", 1)
    Path("huge.txt").write_text("colours/red/0.png 0\ncolours/red/1.png 123456789\n")
    outcome = train(flags)
    assert outcome.status in (1, 2) and message in outcome.err
    assert not Path("run/run.json").exists()


def test_a_damaged_picture_is_named(train, colours):
    (colours / "red" / "3.png").write_text("not a picture")
    outcome = train()
    assert outcome.status == 1 and f"cannot read the picture {colours / 'red' / '3.png'}" in outcome.err
    assert "All the other pictures can be read" in outcome.err


@pytest.mark.parametrize("spoilt", ["colours", "tests"])  # the one stops it before training, and the other during it
def test_one_error_names_all_unreadable_pictures(train, colours, paint, spoilt):
    paint("tests", 20)
    for number in range(10):
        Path(spoilt, "red", f"{number}.png").write_bytes(b"")
    cut_short = Path("tests/blue/0.png")
    cut_short.write_bytes(cut_short.read_bytes()[:100])
    outcome = train("--test-data tests")
    assert outcome.status == 1 and "10 other pictures cannot be read either; the first 8:" in outcome.err
    assert len(set(re.findall(r"\S+\.png: ", outcome.err))) == 9


def test_only_an_unreadable_picture_starts_a_search(train, colours):
    assert "cannot be read" not in train().err + train("--overwrite --model net.py:absent").err


def test_class_names_in_the_header_stay_text(train, paint):
    paint("odd", 2, ["[bold]a", "b\u202e", *"cdefghij"])
    assert "classes [bold]a, b\\u202e, c, d, e, f, g, h and 2 more\n" in train("--data odd").out


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def tiny(): return head(3)", None),
        ("def tiny(n, /): return head(n)", None),
        ("def tiny(width=3, num_classes=10): return head(num_classes + width - 3)", None),
        ("def tiny(): return head(10)", "is (2, 10), but 3 classes need (2, 3); a function with the parameter"),
        ("def tiny(n): return head(10)", "need (2, 3); give its last layer `n` outputs"),
        ("def tiny(n): return nn.Linear(n)", "is (2, 3, 8, 3), but 3 classes need (2, 3); put nn.Flatten() or"),
        ("def tiny(): head(3)", "it returned NoneType, but needs to return an nn.Module"),
        ("def other(): pass", "needs a function `tiny`"),
        ("def tiny(): return haed(3)", "net.py:tiny, line 3: NameError"),
        ("def tiny(:", "SyntaxError"),
    ],
)
def test_ones_own_model(train, colours, source, message):
    head = "def head(count): return nn.Sequential(nn.Flatten(), nn.Linear(count))"
    Path("net.py").write_text(f"from demitasse import nn\n{head}\n{source}\n")
    outcome = train()
    assert outcome.status == (1 if message else 0) and (message or "") in outcome.err


def test_help_and_version_load_nothing_heavy():
    def output(flag):
        command = [sys.executable, "-X", "importtime", "-m", "demitasse", flag]
        result = subprocess.run(command, capture_output=True, text=True, check=True)
        assert not re.search(r"\| +(matplotlib|tensorboardX|PIL|requests|scipy)$", result.stderr, re.MULTILINE)
        return result.stdout

    assert output("--version") == f"demitasse {demitasse.__version__}\n"
    assert "predict" in output("--help")
