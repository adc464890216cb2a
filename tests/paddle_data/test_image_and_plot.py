"""paddle.v2.image and paddle.v2.plot."""

import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from demitasse import ArgumentError, DataError, DemitasseWarning, DTypeError, MissingFileError, ShapeError, WriteError
from demitasse.paddle.v2 import image, reader
from demitasse.paddle.v2.plot import Ploter

PICTURE = np.random.default_rng(0).integers(256, size=(4, 7, 3), dtype=np.uint8)


def test_pictures_load_blue_first():
    Image.new("RGB", (2, 1), (200, 100, 0)).save("orange.png")
    assert image.load_image("orange.png").tolist() == [[[0, 100, 200]] * 2]
    assert image.load_image_bytes(Path("orange.png").read_bytes(), is_color=False).tolist() == [[118, 118]]
    assert image.load_and_transform("orange.png", 3, 1, False, mean=[1, 2, 3]).tolist() == [[[-1]], [[98]], [[197]]]


def test_resizing_gives_the_pixels_of_opencv():
    picture = np.array([[0, 255, 10], [90, 30, 250]], np.uint8)
    expected = [[0, 204, 203, 0], [38, 109, 149, 129], [104, 13, 95, 255]]  # from OpenCV 4.2's INTER_CUBIC
    assert image.resize_short(picture, 3).tolist() == expected
    assert image.resize_short(np.dstack([picture.T] * 3), 3)[:, :, 1].T.tolist() == expected
    assert image.resize_short(picture / 255, 3).max() > 1


def test_crops_and_flips():
    assert_array_equal(image.center_crop(PICTURE, 3), PICTURE[:3, 2:5])
    assert_array_equal(image.left_right_flip(PICTURE[:, :, 0]), PICTURE[:, ::-1, 0])
    assert_array_equal(image.to_chw(PICTURE)[2], PICTURE[:, :, 2])
    mean = image.simple_transform(PICTURE, 4, 3, is_train=False)
    assert_array_equal(mean, PICTURE[:3, 2:5].transpose(2, 0, 1).astype(np.float32), strict=True)
    assert not image.simple_transform(PICTURE, 4, 3, is_train=False, mean=mean).any()


def test_training_takes_every_crop_and_its_mirror_image():
    grey = PICTURE[:, :, 0]
    crops = [grey[top : top + 3, left : left + 3] for top in range(2) for left in range(5)]
    np.random.seed(0)
    seen = {tuple(image.simple_transform(grey, 4, 3, True, is_color=False).ravel()) for _ in range(200)}
    assert seen == {tuple(crop[:, ::step].ravel()) for crop in crops for step in (1, -1)}


def test_a_seed_fixes_the_crops_whichever_thread_comes_first():
    def two_passes(threads):
        """With several threads, each even sample waits for the one after it."""

        def crop(place):
            if threads > 1 and place % 2 == 0:
                assert cropped[place + 1].acquire(timeout=20)
            result = image.simple_transform(PICTURE, 4, 3, True).tobytes()
            cropped[place].release()
            return result

        cropped = [threading.Semaphore(0) for _ in range(300)]
        np.random.seed(0)
        crops = reader.xmap_readers(crop, lambda: range(300), threads, 4)
        return list(crops()), list(crops())

    first, second = two_passes(threads=1)
    assert two_passes(threads=3) == (first, second)
    assert first != second
    assert len(set(first)) == 2 * 5 * 2  # rows, columns and flips


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: image.load_image("absent.jpg"), MissingFileError, "absent.jpg does not exist"),
        (lambda: image.load_image_bytes(b"text"), DataError, "needs to be one of JPEG"),
        (lambda: image.load_image_bytes("cat.jpg"), DTypeError, "needs bytes"),
        (lambda: image.center_crop(PICTURE, 5), ShapeError, "5 by 5 pixels from 4 by 7"),
        (lambda: image.resize_short(None, 5), ShapeError, "got None"),
        (lambda: image.resize_short(PICTURE, 0), ArgumentError, "size is 0"),
        (lambda: image.to_chw(PICTURE[0]), ShapeError, "needs 3 axes"),
        (lambda: image.simple_transform(PICTURE, 4, 3, False, mean=[1, 2]), ShapeError, "mean has the shape"),
        (lambda: image.simple_transform(PICTURE[..., 0], 4, 3, False, mean=[1, 2, 3]), ShapeError, "mean has"),
        (lambda: Ploter("cost").append("cots", 1, 1), ArgumentError, "no curve 'cots'"),
        (lambda: Ploter("cost").append("cost", 1, [1, 2]), ArgumentError, "one number"),
    ],
)
def test_mistakes(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()


@pytest.fixture
def ploter(monkeypatch):
    pytest.importorskip("matplotlib")
    monkeypatch.delenv("DISABLE_PLOT", raising=False)
    ploter = Ploter("_cost in $\\x$", "unused")
    for step in range(3):
        ploter.append("_cost in $\\x$", step, np.array([1 / (1 + step)]))
    return ploter


def test_a_chart_is_saved_with_its_titles_as_text(ploter):
    ploter.plot("cost.svg")
    chart = Path("cost.svg").read_text(encoding="utf-8")
    assert ("_cost in $\\x$" in chart, "unused" in chart) == (True, False)
    ploter.reset()
    ploter.plot("cost.svg")
    assert "_cost" not in Path("cost.svg").read_text(encoding="utf-8")
    with pytest.raises(ArgumentError, match="as 'doc'"):
        ploter.plot("cost.doc")
    with pytest.raises(WriteError, match="absent"):
        ploter.plot("absent/cost.svg")


def test_a_notebook_shows_the_chart_in_place_of_the_last(ploter, monkeypatch):
    shown = [b"earlier"]
    display = SimpleNamespace(Image=bytes, display=shown.append, clear_output=lambda wait: shown.clear())
    monkeypatch.setitem(sys.modules, "IPython.display", display)
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=object, version_info=(9,)))
    ploter.plot()
    assert [picture[:4] for picture in shown] == [b"\x89PNG"]


def test_elsewhere_it_says_once_that_nothing_shows(ploter):
    with pytest.warns(DemitasseWarning, match="outside a notebook"):
        ploter.plot()
    ploter.plot()


def test_plots_can_be_turned_off(ploter, monkeypatch):
    monkeypatch.setenv("DISABLE_PLOT", "True")
    ploter.plot()
    ploter.plot("cost.png")
    assert not Path("cost.png").exists()
