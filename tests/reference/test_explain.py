"""`demitasse explain`, and the pages that have the same entries."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from demitasse import cli, reference
from demitasse.cli.commands import app
from demitasse.reference.chapters import chapters, entries
from demitasse.reference.finding import find


@pytest.fixture
def explain(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")

    def run(*words):
        with pytest.raises(SystemExit) as end:
            cli.main(["explain", *words])
        printed = capsys.readouterr()
        assert end.value.code == bool(printed.err)
        return printed.out + printed.err

    return run


def headings(text):
    return re.findall(r"^(\S.*) \([\w ]+\)$", text, re.MULTILINE)


@pytest.mark.parametrize(
    ("name", "found"),
    [
        (
            "Momentum",
            ["demitasse.optim.Momentum", "paddle.v2.optimizer.Momentum", "paddle.fluid.optimizer.MomentumOptimizer"],
        ),
        ("v2.Momentum", ["paddle.v2.optimizer.Momentum"]),
        ("paddle.layer.fc", ["paddle.v2.layer.fc"]),
        ("dm.nn.Linear()", ["demitasse.nn.Linear"]),
        ("load_vars", ["paddle.fluid.io.load_vars"]),
        ("caffe.Dropout", ["Dropout"]),
        ("lr_policy", ["solver.lr_policy"]),
        ("Trainer.fit", ["demitasse.train.Trainer.fit"]),
        ("lr_mult", ["ParamSpec.lr_mult"]),
        ("transform_param", ["transform_param"]),
        ("caffe train", ["caffe"]),
        ("caffe device_query", ["caffe"]),
        ("demitasse data fetch", ["demitasse data fetch"]),
    ],
)
def test_it_shows_each_entry_of_a_name(explain, name, found):
    assert headings(explain(*name.split())) == found


def test_a_layer_has_its_formula_fields_defaults_and_example(explain):
    text = explain("Convolution")
    assert "\n    a side s becomes (s + 2 * pad" in text
    assert "\n    group: int = 1\n        Cuts the channels" in text
    assert "# top y: (2, 16, 16, 16)" in text


def test_a_formula_keeps_its_lines(explain):
    assert "\n    v = momentum * v + g\n    w -= rate * v\n" in explain("optim.SGD")


def test_an_example_comes_with_just_the_setup_that_it_needs(explain):
    assert explain("ops.relu").endswith(
        "Example:\n\n    >>> from demitasse import ops\n    >>> ops.relu([-2.0, 3.0]).tolist()\n    [0.0, 3.0]\n"
    )


def test_an_example_for_paddle_says_what_gives_that_name(explain):
    assert "Example, after `demitasse.runner.enable()`:\n\n    >>> import paddle" in explain("paddle.batch")


def test_a_module_lists_its_names(explain):
    assert "It has glu, img_conv_group, " in explain("fluid.nets")


def test_many_entries_get_a_line_each(explain):
    text = explain("train")
    assert not headings(text)
    assert "\n    paddle.dataset.mnist.train: The 60,000 training digits.\n" in text


@pytest.mark.parametrize(
    ("name", "nearest"),
    [("Convolutoin", "Convolution"), ("LOAD_VARS", "load_vars"), ("v2.Conv2d", "demitasse.nn.Conv2d")],
)
def test_a_wrong_name_gets_the_nearest(explain, name, nearest):
    assert explain(name).startswith(f"error: nothing is called '{name}'; the nearest: {nearest}")


@pytest.mark.parametrize("name", ["", ".", "zzzzqq", "\x1b[31m"])
def test_a_name_like_no_other_is_an_error(explain, name):
    assert explain(name) == f"error: nothing is called {name!r}\n"


def test_entries_of_every_chapter_are_found_by_their_full_names():
    for chapter in chapters(app):
        for entry in chapter.entries[:: max(len(chapter.entries) // 3, 1)]:
            assert entry in find(entry.name, entries(app))[0]


def test_other_commands_do_not_load_the_reference():
    code = "import sys, demitasse.cli.commands; sys.exit('demitasse.reference' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_reference_does_not_reach_for_the_commands():
    """Not even by name, which the test of the package's layers would miss."""
    sources = Path(reference.__file__).parent.glob("*.py")
    assert [path.name for path in sources if "demitasse.cli" in path.read_text(encoding="utf-8")] == []


def test_the_pages_have_titles_and_live_links():
    pages = reference.pages(app)
    assert next(iter(pages)) == "reference/index.md"
    assert all(text.startswith("# ") for text in pages.values())
    links = {f"reference/{link}" for text in pages.values() for link in re.findall(r"\]\(([\w-]+\.md)", text)}
    assert links == set(pages) - {"reference/index.md"}


def test_a_formula_in_a_sentence_is_no_markup():
    assert "x where x > 0, else slope \\* x." in reference.pages(app)["reference/nn.md"]
