"""Where data sets are kept, and how they get there."""

import hashlib
import sys
from pathlib import Path

import pytest
from paddle_data import small_files

from demitasse import ArgumentError, DataError, MissingFileError, WriteError, data
from demitasse.cli import main
from demitasse.cli.data_sets import CONTENTS
from demitasse.paddle import dataset
from demitasse.paddle.dataset import common, uci_housing
from demitasse.paddle.v2 import dataset as v2_dataset

TABLE = small_files.lines(" ".join([str(row)] * 14) for row in range(10000)).encode()


@pytest.fixture
def served(server, monkeypatch):
    server.files = {"housing.data": TABLE}
    monkeypatch.setattr(uci_housing, "MD5", hashlib.md5(TABLE).hexdigest())
    return server


@pytest.fixture
def command(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(["data", *arguments])
        return ending.value.code, *capsys.readouterr()

    return run


def files_in(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


def test_a_download_shows_progress_and_happens_once(served, home, capsys):
    uci_housing.train(), uci_housing.test()
    assert served.requests == files_in(home) == ["housing.data"]
    out, err = capsys.readouterr()
    first, *steps = err.splitlines()
    assert (out, first) == ("", f"downloading {served.address}housing.data")
    assert 5 <= len(steps) <= 10
    assert steps[-1] == "  housing.data: 100% of 684.5 kB"


def test_a_terminal_gets_a_bar(served, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    uci_housing.fetch()
    assert "684.5/684.5 kB" in capsys.readouterr().err


def test_a_file_has_its_name_only_when_it_is_whole_and_checked(served, home, monkeypatch):
    def interrupt(path):
        assert path.read_bytes() == TABLE
        assert not (home / "uci_housing/housing.data").exists()
        raise KeyboardInterrupt

    monkeypatch.setattr(data.downloads, "md5_of", interrupt)
    with pytest.raises(KeyboardInterrupt):
        uci_housing.fetch()
    assert files_in(home) == []


@pytest.mark.parametrize(
    ("tells_length", "error", "reason"), [(True, MissingFileError, "connection broke"), (False, DataError, "checksum")]
)
def test_a_broken_connection_is_tried_three_times(served, home, tells_length, error, reason):
    served.breaks, served.tells_length = 5, tells_length
    with pytest.raises(error, match=reason) as caught:
        uci_housing.train()
    assert f"put {uci_housing.URL} at {home / 'uci_housing' / 'housing.data'}" in str(caught.value)
    assert (len(served.requests), files_in(home)) == (3, [])
    uci_housing.train()
    assert (home / "uci_housing/housing.data").read_bytes() == TABLE


def test_a_wrong_checksum(served, home):
    served.files["housing.data"] = b"<html>"
    with pytest.raises(DataError, match=r"housing\.data arrived with the wrong checksum"):
        uci_housing.train()
    assert files_in(home) == []


def test_a_folder_that_cannot_be_made(served, home):
    home.touch()
    with pytest.raises(WriteError, match=r"cannot make the folder .*DEMITASSE_DATA"):
        uci_housing.train()
    assert not served.requests


def test_download_of_any_file(served, home):
    address, md5 = served.address + "housing.data", hashlib.md5(TABLE).hexdigest()
    path = common.download(address, "mine", md5)
    assert (path, common.md5file(path)) == (str(home / "mine" / "housing.data"), md5)
    assert common.download(address, "mine", "another sum") == path
    assert common.download(address, "mine", None, save_name="copy") == str(home / "mine" / "copy")
    assert len(served.requests) == 2
    with pytest.raises(RuntimeError, match="404 Not Found"):
        common.download(served.address + "absent", "mine", md5)


@pytest.mark.parametrize("choose", [data.set_data_home, lambda folder: setattr(common, "DATA_HOME", folder)])
def test_a_call_chooses_the_folder(served, tmp_path, choose):
    choose("elsewhere")
    uci_housing.fetch()
    assert data.get_data_home() == Path(v2_dataset.common.DATA_HOME) == tmp_path / "elsewhere"
    assert files_in(tmp_path / "elsewhere") == ["housing.data"]
    with pytest.raises(ArgumentError, match="needs to be a path"):
        choose("")


@pytest.mark.parametrize("name", ["wordDict.txt", "conll05st%2FwordDict.txt"])
def test_paddles_cache_is_found_under_either_name_and_ours_comes_first(server, home, name):
    cache = Path("~/.cache/paddle/dataset").expanduser()
    small_files.write(cache, {f"conll05st/{name}": b"old"})
    arguments = dataset.conll05.WORDDICT_URL, "conll05st", dataset.conll05.WORDDICT_MD5
    assert common.download(*arguments) == str(cache / "conll05st" / name)
    small_files.write(home, {"conll05st/wordDict.txt": b"new"})
    assert Path(common.download(*arguments)).read_bytes() == b"new"
    assert not server.requests


def test_the_native_data_sets_share_those_files(small_folder, server):
    small_files.write(
        Path("~/.cache/paddle/dataset").expanduser(),
        {f"{path.parent.name}/{path.name}": path.read_bytes() for path in small_folder.glob("[mc][ni]*/*.gz")},
    )
    assert data.mnist("test").labels().tolist() == [label for _, label in dataset.mnist.test()()]
    assert data.cifar10("test").labels().tolist() == [label for _, label in dataset.cifar.test10()()]
    assert not server.requests


@pytest.mark.parametrize("name", sorted(set(dataset.__all__) - {"common", "image"}))
@pytest.mark.parametrize("package", [dataset, v2_dataset])
def test_fetch_brings_each_file_to_its_place(small_folder, server, home, monkeypatch, package, name):
    folder = {"conll05": "conll05st"}.get(name, name)
    server.files = {path.name: b"content" for path in (small_folder / folder).iterdir()}
    for constant in vars(getattr(dataset, name)):
        if "MD5" in constant:
            monkeypatch.setattr(getattr(package, name), constant, hashlib.md5(b"content").hexdigest())
    getattr(package, name).fetch()
    assert files_in(home / folder) == sorted(server.files)


def test_the_command_lists(command, put, home):
    put({"uci_housing/housing.data": TABLE, "flowers/setid.mat": b""})
    status, out, _ = command("list")
    *rows, last = out.splitlines()
    states = {row[:15].strip(): row[15:29].strip() for row in rows}
    assert states == {**dict.fromkeys(CONTENTS, "absent"), "uci_housing": "present", "flowers": "1 of 3 files"}
    assert (status, last) == (0, f"Downloads go to {home}")
    assert command()[:2] == (0, out)


def test_the_command_locates_and_fetches(command, served, home):
    path = home / "uci_housing" / "housing.data"
    assert command("locate") == (0, f"{home}\n", "")
    status, out, err = command("locate", "uci_housing")
    assert (status, out, served.requests) == (1, "", [])
    assert f"put {uci_housing.URL} at {path}" in err
    assert command("fetch", "uci_housing", "uci_housing")[:2] == (0, f"{path}\n")
    assert command("locate", "uci_housing") == (0, f"{path}\n", "")
    assert len(served.requests) == 1


def test_the_commands_errors(command, served):
    status, _, err = command("fetch", "uci_housing", "imbd")
    assert (status, served.requests) == (2, [])
    assert "no data set 'imbd'" in err
    status, _, err = command("fetch", "cifar100")
    assert status == 1
    assert "error: cannot download cifar-100-python.tar.gz (the server answered 404 Not Found)" in err
