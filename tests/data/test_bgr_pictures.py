"""Decoding and resizing as OpenCV does. The expected values were recorded with OpenCV 4.5.1."""

import io

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from demitasse.core.errors import DataError
from demitasse.data.bgr_pictures import decode
from demitasse.data.resizing import resized_by_four_neighbours


def saved(image, kind, **options):
    content = io.BytesIO()
    image.save(content, kind, **options)
    return content.getvalue()


SRGB = PngImagePlugin.PngInfo()
SRGB.add(b"sRGB", b"\0")


@pytest.mark.parametrize(
    ("mode", "pixel", "kind", "options", "bgr", "grey"),
    [
        ("RGB", (200, 30, 90), "PNG", {}, [90, 30, 200], 87),
        ("RGB", (200, 30, 90), "BMP", {}, [90, 30, 200], 88),
        ("RGB", (200, 30, 90), "PNG", {"pnginfo": SRGB}, [90, 30, 200], 120),
        ("P", (200, 30, 90), "PNG", {"transparency": b"\x40"}, [90, 30, 200], 87),
        ("RGBA", (200, 30, 90, 100), "PNG", {}, [90, 30, 200], 87),
        ("RGBA", (200, 30, 90, 100), "TIFF", {}, [35, 12, 78], 34),
        ("I;16", 0x12FF, "PNG", {}, [0x12] * 3, 0x12),
    ],
)
def test_colour_and_grey(mode, pixel, kind, options, bgr, grey):
    content = saved(Image.new(mode, (1, 1), pixel), kind, **options)
    assert decode(content, 3, "it").ravel().tolist() == bgr
    assert decode(content, 1, "it").ravel().tolist() == [grey]


def test_only_a_jpeg_that_is_converted_is_turned_upright():
    image, exif = Image.new("RGB", (5, 2)), Image.Exif()
    exif[0x0112] = 6
    assert decode(saved(image, "JPEG", exif=exif), 3, "it").shape == (3, 5, 2)
    assert decode(saved(image, "JPEG", exif=exif), None, "it").shape == (3, 2, 5)
    assert decode(saved(image, "PNG", exif=exif), 3, "it").shape == (3, 2, 5)


def test_a_jpeg_that_ends_early_is_refused():
    content = saved(Image.fromarray(np.random.default_rng(0).integers(256, size=(64, 64), dtype=np.uint8)), "JPEG")
    assert decode(content, 1, "it").shape == (1, 64, 64)
    with pytest.raises(DataError, match=r"cannot read it: .*truncated"):
        decode(content[: len(content) // 2], 1, "it")


def test_resizing_matches_to_the_last_bit():
    picture = (np.arange(20).reshape(1, 4, 5) ** 2 * 7 % 256).astype(np.uint8)
    expected = [[29, 40, 45, 38, 71, 92, 102], [182, 172, 165, 164, 172, 132, 74], [64, 35, 76, 232, 216, 206, 201]]
    assert resized_by_four_neighbours(picture, 3, 7).tolist() == [expected]
