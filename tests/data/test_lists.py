import pytest

from demitasse import data
from demitasse.core.errors import DataError, MissingFileError, RangeError

CLEAN = "a.png 0\nmy pets/b 2.png 11\n#猫.png 1\n"


@pytest.fixture
def write(save, tmp_path):
    save("a.png", 10), save("my pets/b 2.png", 20), save("#猫.png", 30)

    def write(text, encoding="utf-8", name="list.txt"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8"),
        (CLEAN, "utf-8-sig"),
        (CLEAN.replace("\n", "\r\n"), "utf-16"),
        (CLEAN.replace("\n", "\r"), "utf-8"),
        (CLEAN.replace("png ", "png\t").rstrip(), "utf-8"),
        (CLEAN.replace("png ", "png   ").replace("\n", " \t\n\n  "), "utf-8"),
        (CLEAN.replace("/", "\\"), "utf-8"),
        (CLEAN.replace("my pets/b 2.png", '"my pets/b 2.png"'), "utf-8"),
        (CLEAN.replace("\n", ".0\n"), "utf-8"),
        ("# picture label\n#\n" + CLEAN, "utf-8"),
    ],
)
def test_untidy_lists_read_like_the_clean_one(write, text, encoding):
    items = data.list_file(write(text, encoding))
    assert [(round(picture.mean() * 255), label) for picture, label in items] == [(10, 0), (20, 11), (30, 1)]


def test_root(write, tmp_path):
    path = write("a.png 1", name="my pets/list.txt")
    with pytest.raises(MissingFileError, match=r"list.txt, line 1: .*a\.png.*root"):
        data.list_file(path)
    items = data.list_file(path, tmp_path, classes=["cat", "dog"], channels=1)
    assert (items.classes, next(iter(items))[0].shape) == (("cat", "dog"), (1, 4, 6))
    assert data.list_file(write(f"{tmp_path / 'a.png'} 1"), root="elsewhere").labels().tolist() == [1]


@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        ("a.png cat", DataError, "'cat'"),
        ("a.png 0.5", DataError, "'0.5'"),
        ("a.png " + "9" * 30, DataError, "whole number"),
        ("a.png", DataError, "then a label"),
        ("a.png,1", DataError, "spaces or a tab"),
        ("a.png -1", RangeError, "-1"),
        ("a.png 2", RangeError, "from 0 to 1"),
        ("b.png 1", MissingFileError, "b.png"),
        ("a\0.png 1", MissingFileError, "no picture"),
    ],
)
def test_errors_name_the_line(write, line, error, message):
    with pytest.raises(error, match=f"list.txt, line 3: .*{message}"):
        data.list_file(write(f"a.png 0\n\n{line}\n"), classes=["cat", "dog"])


def test_an_empty_list(write):
    with pytest.raises(DataError, match="lists no pictures"):
        data.list_file(write("\n"))
