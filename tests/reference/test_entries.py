"""The reference is whole, its examples are true, and the public surface changes only on purpose."""

import collections
import subprocess
import sys
from pathlib import Path

import pytest

from demitasse.caffe.proto import caffe_pb2
from demitasse.reference.caffe_names import meanings
from demitasse.reference.chapters import chapters
from demitasse.reference.notes import FOLDER, notes_in
from demitasse.reference.surface import surface

HERE = Path(__file__).parent


def entries(*pages):
    return [entry for chapter in chapters() if not pages or chapter.page in pages for entry in chapter.entries]


def everything():
    return [each for entry in entries() for each in entry.with_members()]


def test_the_public_surface_is_as_listed():
    """If a change is meant, the head of surface.txt has the command that writes it anew."""
    assert surface().splitlines() == (HERE / "surface.txt").read_text(encoding="utf-8").splitlines()


def test_every_name_field_and_flag_is_described():
    assert [each.name for each in everything() if not each.text.strip()] == []


@pytest.mark.parametrize("page", ["ops", "nn", "optim", "caffe-layers", "caffe-solver", "v2-layer", "fluid-layers"])
def test_what_computes_has_an_example(page):
    assert [entry.name for entry in entries(page) if entry.kind != "module" and not entry.example] == []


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


def run_examples(*files):
    return subprocess.run([sys.executable, HERE / "examples.py", *files], capture_output=True, text=True)


def test_the_examples_give_what_they_show():
    result = run_examples()
    assert (result.stdout, result.returncode) == ("", 0), result.stdout or result.stderr[-2000:]


def test_a_wrong_example_fails(tmp_path):
    (tmp_path / "python.txt").write_text("== right\n>>> 1 / 3\n0.3333\n\n== wrong\n>>> 1 / 3\n0.3343\n")
    (tmp_path / "caffe_layers.txt").write_text(
        '== ReLU\n--\nlayer { name: "y" type: "ReLU" bottom: "x" top: "y" }\n# bottom x = [-1]\n# top y = [-1]\n'
    )
    result = run_examples(tmp_path / "python.txt", tmp_path / "caffe_layers.txt")
    failed = [line for line in result.stdout.splitlines() if line.startswith(("python.txt", "caffe_layers.txt"))]
    assert (failed, result.returncode) == (["python.txt: wrong", "caffe_layers.txt: ReLU"], 1)
