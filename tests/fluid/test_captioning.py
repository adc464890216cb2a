"""The captioning example, run as a user would."""

import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from demitasse import DataError

EXAMPLE = Path(__file__).parents[2] / "examples/fluid/captioning"
pytestmark = pytest.mark.skipif(bool(os.environ.get("DEMITASSE_COMPILE")), reason="the cases cover the other modes")

bleu = runpy.run_path(EXAMPLE / "bleu.py")["bleu"]
read_captions = runpy.run_path(EXAMPLE / "caption_files.py")["read_captions"]
COLOURS = {"red": (200, 0, 0), "blue": (0, 0, 200)}


def run(out, *arguments):
    command = [sys.executable, "-m", "demitasse", "run", EXAMPLE / "train.py", "--out", out, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", env={**os.environ, "PYTHONUTF8": "1"})


def drawn_words(out):
    return [text.text for text in ElementTree.parse(out / "attention.svg").iterfind("{*}text")]


@pytest.fixture(scope="module")
def on_canvases(tmp_path_factory):
    out = tmp_path_factory.mktemp("canvases")
    result = run(out, "--pretraining-steps", 80, "--steps", 120, "--unseen", 100)
    assert (result.returncode, result.stderr) == (0, "")
    return out, result.stdout


@pytest.fixture
def pictures(tmp_path):
    """The colour of each, by its name."""
    colours = {f"{number} 图.png": colour for number, colour in enumerate([*COLOURS] * 20)}
    for number, (name, colour) in enumerate(colours.items()):
        noise = np.random.default_rng(number).integers(50, size=(40, 30 + number, 3))
        Image.fromarray((noise + COLOURS[colour]).astype(np.uint8)).save(tmp_path / name)
    return colours


def test_it_learns_what_lies_where(on_canvases):
    out, printed = on_canvases
    assert int(re.search(r"exactly right: (\d+) of 100", printed)[1]) >= 10  # a guess gets under 1
    results = json.loads((out / "captions.json").read_text(encoding="utf-8"))
    assert drawn_words(out) == " ".join(result["caption"] for result in results[:6]).split()


def test_coco_in_chinese(on_canvases, pictures, tmp_path):
    texts = {"red": ["一块红色的布。", "一块红色的布"], "blue": ["蓝天很高\N{FULLWIDTH EXCLAMATION MARK}", "蓝天很高"]}
    images = [{"id": 7 * number, "file_name": name} for number, name in enumerate(pictures)]
    annotations = [{"image_id": x["id"], "caption": text} for x in images for text in texts[pictures[x["file_name"]]]]
    (tmp_path / "coco.json").write_text(json.dumps({"images": images, "annotations": annotations}))
    result = run(
        tmp_path, "--captions", tmp_path / "coco.json", "--encoder", on_canvases[0] / "captioner", "--steps", 35
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert "BLEU-4 100.0" in result.stdout
    written = (tmp_path / "captions.json").read_text(encoding="utf-8")
    assert "图.png" in written
    assert drawn_words(tmp_path) == [word for x in json.loads(written) for word in texts[pictures[x["picture"]]][1]]


def test_flickr8k_with_a_missing_picture(on_canvases, pictures, tmp_path):
    lines = [
        f"{name}#{number}\tA <{colour}> {noun} for $5$ .\n"
        for name, colour in {**pictures, "lost.jpg.1": "red"}.items()
        for number, noun in enumerate(["cloth", "sheet"])
    ]
    (path := tmp_path / "token.txt").write_text("".join(lines), encoding="utf-8")
    result = run(tmp_path, "--captions", path, "--encoder", on_canvases[0] / "classifier", "--steps", 35)
    assert result.stderr == f"warning: left out 1 pictures that {tmp_path} lacks, such as lost.jpg.1\n"
    assert "exactly right: 4 of 4" in result.stdout
    assert {"<red>", "<blue>", "$5$"} <= set(drawn_words(tmp_path))


def test_a_checkpoint_without_the_encoder(tmp_path):
    result = run(tmp_path, "--encoder", tmp_path, "--unseen", 1)
    assert result.returncode == 1
    assert re.match(r"error: nothing was loaded from .* no file for .*encoder\.0\.w", result.stderr)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "a b.jpg#0\tA man's T-shirt , wet .\r\n\r\na b.jpg#1\t2只狗。",
        "a b.jpg#enc#0 A man\N{RIGHT SINGLE QUOTATION MARK}s T-shirt, wet.\na b.jpg#zhc#0 2 只 狗\n",
        'image,caption\na b.jpg,"A man\'s T-shirt,\nwet."\na b.jpg,2只狗\n,\n',
        "Caption; Image; by\nA man's T-shirt, wet; a b.jpg; me\n2只狗; a b.jpg; you\n",
    ],
)
def test_forms_of_flickr8k(text, encoding, tmp_path):
    (tmp_path / "file").write_bytes(text.encode(encoding))
    assert read_captions(tmp_path / "file") == {"a b.jpg": [["a", "man's", "t-shirt", "wet"], ["2", "只", "狗"]]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "has no captions"),
        (b"a.jpg#0\tA dog\nA cat", "line 2: got 'A cat', but needs a name such as"),
        (b"a.jpg#0\tA dog\tby me", "line 1: got .* one tab"),
        (b"a.jpg#0\t", "line 1: the caption of a.jpg has no words"),
        ("a.jpg#0\t一只狗".encode("gbk"), "line 1 is not in UTF-8"),
        (b"image,caption\na.jpg,A dog, wet", "line 2: got 3 fields, but needs 2"),
        (b'image,caption\na.jpg,"A dog\nb.jpg,A cat', "are its quotes in pairs"),
        (b'{"images": [', "is not valid JSON"),
        (b"[]", 'needs "images" as a list'),
        (b'{"images": [{"id": 1, "file_name": "a"}, {"id": 1}]}', "image 2: a has the id 1 too"),
        (b'{"images": [], "annotations": [{"image_id": 1}]}', "annotation 1: no image has the id 1"),
        (b'{"images": [{"id": 1, "file_name": "a"}], "annotations": [{"image_id": 1}]}', 'needs "caption" as a text'),
    ],
)
def test_bad_files(content, message, tmp_path):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(DataError, match=message):
        read_captions(tmp_path / "file")


def test_bleu_is_that_of_nltk():
    captions = [caption.split() for caption in ("the the cat sat on a mat", "a dog runs in snow")]
    truths = [
        ["the cat sat on the red mat today", "a cat is on a mat over there now"],
        ["a dog runs in deep snow", "dogs play"],
    ]
    references = [[truth.split() for truth in each] for each in truths]
    scores = [bleu(captions, references, order) for order in (1, 2, 3, 4)]
    assert scores == pytest.approx([0.8464817, 0.7571163, 0.6718530, 0.5408537])
    assert bleu([[]], [[["dog"]]]) == 0
