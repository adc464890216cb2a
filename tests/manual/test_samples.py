"""Runs the code blocks of every page. docs/writing-the-manual.md has the rules."""

import os
import re
import subprocess
import sys
from pathlib import Path

import props
import pytest
from manual import ENGLISH, ROOT, blocks

HERE = Path(__file__).parent


def is_run(block):
    return block.language != "text" and "not run" not in block.marks


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """A machine that has its downloads already. It lacks the extra `plots`, which would triple a short run's time."""
    home = tmp_path_factory.mktemp("home")
    props.hub_cache(home / "hub")
    props.data_home(home / "data")
    (home / "sitecustomize.py").write_text("import sys; sys.modules['tensorboardX'] = None")
    return os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": os.pathsep.join(map(str, [home, ROOT / "tools", ROOT / "tests"])),
        "DEMITASSE_DATA": str(home / "data"),
        "DEMITASSE_THREADS": "1",
        "HF_HUB_CACHE": str(home / "hub"),
        "HF_HUB_OFFLINE": "1",
        "PYTHONDONTWRITEBYTECODE": "",  # or compiling the package would be most of each command's time
    }


@pytest.fixture
def play(environment, tmp_path):
    def play(page):
        code = "".join(block.code for block in blocks(page) if is_run(block))
        for name, make in props.MAKERS.items():
            if re.search(rf"(?<![\w./-]){re.escape(name)}", code):
                make(tmp_path / name)
        is_old_program = "import paddle" in code and "runner.enable" not in code
        command = [sys.executable, *["-m", "demitasse", "run"] * is_old_program, HERE / "player.py", page]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    return play


@pytest.mark.parametrize("page", [page for page in ENGLISH if any(map(is_run, blocks(page)))], ids=lambda x: x.stem)
def test_the_samples_run(page, play):
    result = play(page)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("page", ENGLISH, ids=lambda page: page.stem)
def test_every_block_says_what_it_is(page):
    for block in blocks(page):
        place = f"{page}:{block.lines.start + 1}"
        assert block.language, f"{place} needs a fence with a language, such as sh or text"
        assert not is_run(block) or block.file or block.language in ("python", "sh", "console"), (
            f"{place} cannot be run"
        )
        assert set(block.marks) <= {"not run", "shortened", "warns"}, f"{place} has an unknown mark"
        assert block.marks.get("shortened", "").split(" => ")[0] in block.code, f"{place} has nothing to shorten"


@pytest.mark.parametrize(
    ("block", "complaint"),
    [
        ("python\nprint(1 + 1)  # 3", "'3' is not in"),
        ("python\nimport warnings\nwarnings.warn('careful')", "UserWarning: careful"),
        ("sh\nfalse\ntrue", "exit status 1"),
        ("console\n$ echo one\ntwo", "echo one printed"),
    ],
)
def test_a_wrong_sample_fails(block, complaint, play, tmp_path):
    (tmp_path / "page.md").write_text(f"```{block}\n```\n")
    result = play(tmp_path / "page.md")
    assert result.returncode and complaint in result.stderr
