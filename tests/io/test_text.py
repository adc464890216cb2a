import codecs

import pytest

from demitasse.core.errors import DataError, MissingFileError
from demitasse.io.text import read_text


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
    ],
)
def test_byte_order_marks_are_honoured(tmp_path, mark, encoding):
    (tmp_path / "list").write_bytes(mark + "猫.jpg 1\r\n".encode(encoding))
    assert read_text(tmp_path / "list") == "猫.jpg 1\r\n"


def test_bytes_of_other_encodings_survive(tmp_path):
    data = "size: 3  # 大小".encode("gbk")
    (tmp_path / "net").write_bytes(data)
    assert read_text(tmp_path / "net").encode("utf-8", "surrogateescape") == data


def test_errors_name_the_file(tmp_path):
    with pytest.raises(MissingFileError, match="absent"):
        read_text(tmp_path / "absent")
    with pytest.raises(DataError, match=tmp_path.name):
        read_text(tmp_path)
    (tmp_path / "cut").write_bytes("text".encode("utf-16")[:-1])
    with pytest.raises(DataError, match="cut"):
        read_text(tmp_path / "cut")
