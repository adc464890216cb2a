import io
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image

from demitasse import data
from demitasse.core.errors import DataError, MissingFileError
from demitasse.data import bgr_pictures, picture_arrays
from demitasse.data.decoding import decode


def palette():
    image = Image.new("P", (6, 4), 1)
    image.putpalette([0, 0, 0, 200, 100, 50])
    return image


def plain(mode, colour):
    return Image.new(mode, (6, 4), colour)


@pytest.mark.parametrize(
    ("name", "image", "options", "expected"),
    [
        ("rgb.bmp", plain("RGB", (200, 100, 50)), {}, (200, 100, 50)),
        ("rgb.webp", plain("RGB", (200, 100, 50)), {"lossless": True}, (200, 100, 50)),
        ("grey.jpg", plain("L", 90), {}, (90, 90, 90)),
        ("bits.png", plain("1", 1), {}, (255, 255, 255)),
        ("palette.gif", palette(), {}, (200, 100, 50)),
        ("clear palette.png", palette(), {"transparency": 1}, (255, 255, 255)),
        ("veiled palette.png", palette(), {"transparency": bytes([255, 51])}, (244, 224, 214)),
        ("rgba.png", plain("RGBA", (200, 100, 50, 51)), {}, (244, 224, 214)),
        ("grey alpha.png", plain("LA", (0, 51)), {}, (204, 204, 204)),
        ("cmyk.jpg", plain("CMYK", (55, 155, 205, 0)), {"quality": 100}, (200, 100, 50)),
        ("deep.png", plain("I;16", 90 * 257), {}, (90, 90, 90)),
        ("clear deep.png", plain("I;16", 9000), {"transparency": 9000}, (255, 255, 255)),
        ("deep.tif", plain("I;16B", 90 * 257), {}, (90, 90, 90)),
        ("deep.pgm", plain("I", 90 * 257), {}, (90, 90, 90)),
        ("real.tif", plain("F", 0.2), {}, (51, 51, 51)),
        ("misnamed.jpg", plain("RGB", (200, 100, 50)), {"format": "PNG"}, (200, 100, 50)),
    ],
)
def test_each_kind_has_the_right_values(save, name, image, options, expected):
    path = save(name, image, **options)
    colour, grey = data.read_picture(path), data.read_picture(path, channels=1)
    assert (colour.shape, grey.shape, colour.dtype) == ((3, 4, 6), (1, 4, 6), np.float32)
    assert_allclose(colour[:, 2, 3] * 255, expected, atol=0.01)
    assert_allclose(grey * 255, np.dot(expected, [0.299, 0.587, 0.114]), atol=0.51)


@pytest.mark.parametrize("name", ["turned.jpg", "turned.png", "turned.tif"])
def test_exif_rotation(save, noise, name):
    pixels, exif = noise(8, 16, 3), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    stored = data.read_picture(save(f"not {name}", pixels))
    assert_array_equal(data.read_picture(save(name, pixels, exif=exif)), np.rot90(stored, -1, (1, 2)))


def test_large_jpegs_shrink_while_decoding_only_before_a_resize(save):
    path = save("large.jpg", Image.radial_gradient("L").resize((640, 480)))
    whole = data.read_picture(path)
    assert decode(str(path), 3, enough_pixels=60).shape == (3, 60, 80)
    ((quick,),), ((exact,),) = data.pictures(path).resize(30), data.arrays(whole[None]).resize(30)
    assert_allclose(quick, exact, atol=2 / 255)
    ((cropped,),) = data.pictures(path).center_crop(30).resize(30)
    assert_array_equal(cropped, whole[:, 225:255, 305:335])


@pytest.mark.parametrize("name", ["cut.jpg", "cut.png", "cut.gif", "cut.bmp", "cut.webp"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.7])
def test_a_truncated_picture_is_named(save, noise, name, kept):
    path = save(name, noise(40, 40, 3))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(DataError, match=name):
        list(data.pictures([path]).resize(4).batch(1).prefetch())


def test_values_with_no_known_white_are_refused(save):
    with pytest.raises(DataError, match=r"heights.tif.*300.*0 to 1"):
        data.read_picture(save("heights.tif", plain("F", 300)))


def test_a_missing_picture_is_named(tmp_path):
    with pytest.raises(MissingFileError, match=r"absent\.png"):
        data.read_picture(tmp_path / "absent.png")


def test_slow_libraries_are_imported_late():
    program = "import sys, demitasse.data; print({'PIL', 'requests', 'platformdirs'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


@pytest.mark.parametrize(
    "read",
    [
        data.read_picture,
        lambda path: picture_arrays.read_as_stored(path, 3),
        lambda path: picture_arrays.read_as_stored(io.BytesIO(path.read_bytes()), 3),
        lambda path: bgr_pictures.decode(path.read_bytes(), 3, "it"),
    ],
)
@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"", "it is empty"),
        (b"<!DOCTYPE html><html>", "it is an HTML page"),
        (b"version https://git-lfs.github.com/spec/v1", "it is a Git LFS pointer"),
        (b"\x89PNG\r\n\x1a\n", "it is damaged or cut short"),
        (b"Not found", "it is text, but needs to be one of JPEG"),
        (b"\x00\x01\x02", "it needs to be one of JPEG"),
    ],
)
def test_every_reader_says_what_a_file_is_instead(read, content, problem, tmp_path):
    (tmp_path / "a.jpg").write_bytes(content)
    with pytest.raises(DataError, match=problem):
        read(tmp_path / "a.jpg")
