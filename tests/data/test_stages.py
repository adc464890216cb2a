import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from demitasse import data
from demitasse.core.errors import ShapeError


def stacked(pipeline, epoch=0):
    return next(pipeline.batch(len(pipeline)).epoch(epoch))[0]


def as_bytes(pipeline, epoch=0):
    return np.rint(stacked(pipeline, epoch) * 255).astype(np.uint8).transpose(0, 2, 3, 1)


def copies(picture, count):
    return data.arrays(np.stack([picture] * count))


def test_random_crop_reaches_every_window_of_the_padded_picture(noise):
    picture = noise(4, 5, 3)
    padded = np.pad(picture, [(1, 1), (1, 1), (0, 0)])
    windows = {padded[top : top + 4, left : left + 3].tobytes() for top in range(3) for left in range(5)}
    pipeline = copies(picture, 300).random_crop((4, 3), padding=1, seed=0)
    assert {crop.tobytes() for crop in as_bytes(pipeline)} == windows
    assert not np.array_equal(as_bytes(pipeline, 0), as_bytes(pipeline, 1))


def test_random_flip_mirrors_half(noise):
    picture = noise(4, 5, 3)
    results = as_bytes(copies(picture, 1000).random_flip(0))
    mirrored, kept = ((results == expected).all((1, 2, 3)) for expected in (picture[:, ::-1], picture))
    assert (mirrored ^ kept).all()
    assert 450 < mirrored.sum() < 550


def test_stages_with_one_seed_are_independent():
    row = np.arange(3, dtype=np.uint8)[None]
    crops = as_bytes(copies(np.concatenate([row, row + 3]), 200).random_crop((1, 3), seed=1).random_flip(seed=1))
    assert len(np.unique(crops, axis=0)) == 4


def test_center_crop(noise):
    pictures = noise(2, 7, 8, 3)
    assert_array_equal(as_bytes(data.arrays(pictures).center_crop((3, 4))), pictures[:, 2:5, 2:6])


@pytest.mark.parametrize("shape", [(150, 9, 12, 3), (150, 9, 12), (1, 9, 12, 3)])
@pytest.mark.parametrize(("size", "expected"), [((5, 20), (5, 20)), (6, (6, 8)), (18, (18, 24))])
def test_resize_is_pillows_for_each_picture(noise, shape, size, expected):
    pictures = noise(*shape)
    alone = [np.atleast_3d(Image.fromarray(p).resize(expected[::-1], Image.Resampling.BILINEAR)) for p in pictures]
    pipeline = data.arrays(pictures).resize(size)
    assert_allclose(as_bytes(pipeline).astype(int), alone, atol=1)  # Pillow may take its two passes in either order
    assert_array_equal(stacked(pipeline), np.concatenate([batch for (batch,) in pipeline.batch(1)]))


def test_stages_treat_floats_like_bytes(noise):
    pixels = noise(4, 3, 9, 12)
    from_bytes, from_floats = (
        stacked(data.arrays(x).resize(7).random_crop(6, 1, 0).random_flip(0).to_channels(1).normalize(0.5, 1))
        for x in (pixels, pixels / 255)
    )
    assert_allclose(from_floats, from_bytes, atol=1.5 / 255, strict=True)


def test_random_resized_crop_keeps_to_its_area_and_ratio():
    coordinates = np.indices((100, 100), np.float32)
    crops = stacked(copies(coordinates, 200).random_resized_crop(100, area=(0.2, 0.6), ratio=(0.5, 1), seed=0))
    heights, widths = np.ptp(crops, axis=(2, 3)).T + 1
    assert_allclose(np.percentile(heights * widths / 100**2, [0, 100]), [0.2, 0.6], atol=0.02)
    assert_allclose(np.percentile(widths / heights, [0, 100]), [0.5, 1], atol=0.03)
    assert (crops.min(), crops.max()) == (0, 99)


def test_random_resized_crop_of_a_strip(noise):
    assert stacked(data.arrays(noise(3, 1, 1, 500)).random_resized_crop((4, 5))).shape == (3, 1, 4, 5)


def test_to_channels_agrees_with_pillow(noise):
    colour, grey = noise(20, 20, 3), noise(4, 5)
    assert_array_equal(as_bytes(copies(colour, 1).to_channels(1))[0, ..., 0], Image.fromarray(colour).convert("L"))
    assert_array_equal(as_bytes(copies(grey, 1).to_channels(3))[0], Image.fromarray(grey).convert("RGB"))


def test_normalize_leaves_the_source_alone(noise):
    pictures = noise(2, 3, 4, 5) / np.float32(255)
    mean, std = np.array([[0.1, 0.2, 0.3], [0.5, 1, 2]])
    result = stacked(data.arrays(pictures).normalize(mean, std))
    assert_allclose(result, (pictures - mean[:, None, None]) / std[:, None, None], atol=1e-6)


def test_misfits_name_the_files_and_the_cure(noise, save):
    pictures = data.pictures([save("wide.png", noise(4, 6)), save("tall.png", noise(6, 4))])
    with pytest.raises(ShapeError, match=r"wide.png has the shape \(3, 4, 6\) and .*tall.png .*\(3, 6, 4\).*resize"):
        stacked(pictures)
    with pytest.raises(ShapeError, match=r"tall.png .* center_crop .*\(4, 5\).*resize"):
        stacked(pictures.center_crop((4, 5)))
    with pytest.raises(ShapeError, match=r"wide.png .* 2 means"):
        stacked(pictures.normalize([0, 0], 1))
    assert stacked(pictures.resize(5).center_crop(5)).shape == (2, 3, 5, 5)
