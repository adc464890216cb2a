import io
import json
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from demitasse.cli.terminal import say
from demitasse.data import read_picture

VERSION_1 = Path(__file__).with_name("run_version_1")


@pytest.fixture
def run():
    """A run as format 1 stores it. Its scores are the picture's normalised mean red, green and blue."""
    Image.new("RGB", (9, 5), (255, 0, 51)).save("picture.png")
    return Path(shutil.copytree(VERSION_1, "run"))


def edit(run, **fields):
    (run / "run.json").write_text(json.dumps(json.loads((run / "run.json").read_bytes()) | fields))


def test_a_run_of_format_1_is_still_read(cli, run):
    red, green, blue = np.exp([2, -2, -1.2]) / np.exp([2, -2, -1.2]).sum()
    outcome = cli("predict run picture.png")
    assert outcome[:2] == (0, f"picture.png: red {red:.4f}, 蓝 {blue:.4f}, green {green:.4f}\n")
    assert re.search(r"std +0.25, 0.25, 0.25 +run.run.json", outcome.err) and "default" not in outcome.err
    assert cli("predict run picture.png --top 1").out == f"picture.png: red {red:.4f}\n"
    assert cli("predict run picture.png --top 9").out.count(",") == 2


@pytest.mark.parametrize(("shape", "size"), [((12, 20), 8), ((150, 110), 98)])
def test_it_agrees_with_the_test_after_the_run_has_moved(cli, train, paint, monkeypatch, shape, size):
    paint("colours/train", 3, shape=shape)
    pictures = sorted(paint("colours/test", 2, shape=shape).glob("*/*.png"))
    train(f"--size {size}")
    Path("net.py").unlink()
    Path("run").rename("colours/moved")
    monkeypatch.chdir("colours")
    lines = cli("predict moved", *pictures).out.splitlines()
    truths = [
        re.search(rf"[:,] {path.parent.name} (\S{{6}})", line)[1] for path, line in zip(pictures, lines, strict=True)
    ]
    tested = json.loads(Path("moved/run.json").read_text())["results"][0]["test_loss"]
    assert -np.log(np.array(truths, float)).mean() == pytest.approx(tested, abs=1e-3)


def test_unreadable_pictures_are_named_and_the_others_predicted(cli, run):
    Path("broken.jpg").write_text("not a picture")
    outcome = cli("predict run broken.jpg absent.png", *["picture.png"] * 40, "run")
    assert outcome.status == 1 and outcome.out.count("picture.png: red") == 40
    assert re.findall("error: .*?(?:folder|picture(?! or)) ([^:\n]+)", outcome.err) == [
        "run",
        "broken.jpg",
        "absent.png",
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such file names")
def test_names_stay_text(cli, run):
    edit(run, classes=["[bold]:cat:\x1b[2J", "b", "c"])
    name = os.fsdecode(b"\xe7\x8c\xab \xff\n.png")
    shutil.copy("picture.png", name)
    outcome = cli("predict run --top 1", name, "\x1b[31m.png")
    assert outcome.out.startswith(r"猫 \xff\n.png: [bold]:cat:\x1b[2J 0.9")
    assert outcome.err.endswith("\nerror: there is no picture \\x1b[31m.png\n")


def test_a_narrow_encoding_gets_escapes(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii", newline=""))
    say("猫")
    assert sys.stdout.buffer.getvalue() == b"\\u732b\n"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_description_saved_on_windows_is_read(cli, run, encoding):
    expected = cli("predict run picture.png")
    (run / "run.json").write_text((run / "run.json").read_text("utf-8"), encoding, newline="\r\n")
    assert cli("predict run picture.png") == expected


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"version": 2, "classes": None}, "has format version 2, but this demitasse reads 1; upgrade it"),
        ({"version": "one"}, "is damaged: version is 'one', but needs to be a whole number"),
        ({"classes": ["a", 2, "c"]}, "is damaged: classes[1] is 2, but needs to be text"),
        ({"classes": ["a", "b"]}, "2 classes need"),
        ({"preprocessing": {"size": 4}}, "it lacks preprocessing.channels"),
        ({"model": "../net.py:tiny"}, "names the model '../net.py:tiny', which this demitasse does not have"),
    ],
)
def test_a_bad_description_is_refused(cli, run, fields, message):
    edit(run, **fields)
    outcome = cli("predict run picture.png")
    assert outcome.status == 1 and message in outcome.err


@pytest.mark.parametrize("name", ["run.json", "weights.safetensors", "model.copy.py"])
def test_a_cut_or_missing_file_is_named(cli, run, name):
    for damage in lambda: os.truncate(run / name, 30), (run / name).unlink:
        damage()
        outcome = cli("predict run picture.png")
        assert outcome.status == 1 and name in outcome.err


def test_a_run_keeps_its_own_preprocessing(cli, run):
    outcome = cli("predict run picture.png --mean 1,2,3")
    assert outcome.status == 1 and "a run prepares pictures as its tests did" in outcome.err


def test_a_run_takes_folders_and_arrays_and_draws(cli, run):
    Path("in/deep").mkdir(parents=True)
    shutil.copy("picture.png", "in/deep")
    np.save("in/same.npy", np.broadcast_to(np.reshape([2, -2, -1.2], (3, 1, 1)), (3, 4, 4)))
    outcome = cli("predict run in --draw drawn")
    scores = cli("predict run picture.png").out.partition(":")[2]
    assert outcome.out == f"{Path('in/deep/picture.png')}:{scores}{Path('in/same.npy')}:{scores}"
    assert read_picture("drawn/deep/picture.png").shape == (3, 5, 9)
