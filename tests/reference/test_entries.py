"""The reference is whole, its examples are true, and the public surface changes only on purpose."""

import collections
import re
import subprocess
import sys
from pathlib import Path

from surface import LISTING, surface

from demitasse.caffe.proto import caffe_pb2
from demitasse.cli.commands import app
from demitasse.reference.caffe_names import meanings
from demitasse.reference.chapters import chapters
from demitasse.reference.notes import FOLDER, notes_in

HERE = Path(__file__).parent


def entries(*pages):
    return [entry for chapter in chapters(app) if not pages or chapter.page in pages for entry in chapter.entries]


def everything():
    return [each for entry in entries() for each in entry.with_members()]


def test_the_public_surface_is_as_listed():
    """If a change is meant, `python tools/surface.py` writes the list anew."""
    _heading, _, listed = LISTING.read_text(encoding="utf-8").partition("\n\n")
    assert surface().strip().splitlines() == listed.splitlines()


def test_every_name_field_and_flag_is_described():
    assert [each.name for each in everything() if not each.text.strip()] == []


def test_every_entry_has_an_example():
    """A module only heads the entries of its names."""
    assert [entry.name for entry in entries() if entry.kind != "module" and not entry.example] == []


def test_every_note_is_the_only_one_of_an_entry():
    names = collections.Counter(name for path in FOLDER.glob("*.txt") for name, _ in notes_in(path))
    assert [name for name, count in names.items() if count > 1] == []
    assert set(names) - {each.name for each in everything() if each.kind != "module"} == set()


def test_every_described_field_exists():
    sections = set(meanings().sections()) - {"shared blocks"}
    described = {f"{section}.{field}" for section in sections for field in meanings()[section]}
    assert described == {each.name for each in everything() if each.kind == "field"}


def test_every_block_is_listed_with_a_layer():
    listed = {field.name.partition(".")[0] for layer in entries("caffe-layers") for field in layer.members}
    assert {name for name in caffe_pb2.LayerParameter.DESCRIPTOR.fields_by_name if name.endswith("_param")} <= listed


def run_python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=HERE, capture_output=True, text=True)


def test_the_examples_give_what_they_show():
    result = run_python("examples.py")
    assert (result.stdout, result.returncode) == ("", 0), result.stdout + result.stderr[-2000:]


RELU = 'layer { name: "y" type: "ReLU" bottom: "x" top: "y" }\n# bottom x = [-1]\n'
RIGHT = [("rounded", "function", ">>> 1 / 3\n0.3333"), ("demitasse", "command", "demitasse --version")]
WRONG = [
    ("number", "function", ">>> 1 / 3\n0.3343"),
    ("cut short", "function", ">>> print('a b')\nb ..."),
    (
        "download",
        "function",
        ">>> from paddle import dataset\n>>> path = dataset.common.download('no/file', 'x', None)",
    ),
    ("ReLU", "Caffe layer", f"{RELU}# top y = [-1]"),
    ("demitasse doctor", "command", "demitasse doctor --no-such-flag"),
    ("caffe", "command", "caffe train -solver absent.prototxt"),
]


def test_a_wrong_example_fails():
    made = f"[Entry(name, kind, '', '', example=example) for name, kind, example in {RIGHT + WRONG}]"
    result = run_python(
        "-c", f"import examples; from demitasse.reference.entry import Entry; exit(examples.main({made}))"
    )
    assert re.findall("^failed: (.*)", result.stdout, re.MULTILINE) == [name for name, *_ in WRONG], result.stderr
    assert result.returncode == len(WRONG)
    assert "a stand-in for no/file" in result.stdout
