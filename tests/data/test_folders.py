import pytest

from demitasse import data
from demitasse.core.errors import ArgumentError, DataError, DemitasseWarning, MissingFileError


def greys_and_labels(pipeline):
    return [(round(picture.mean() * 255), label) for picture, label in pipeline]


def test_a_real_folder(save, tmp_path):
    names = ["dog/B.PNG", "dog/a b.bmp", "dog/more/deeper/c.tiff", "dog/no suffix", "猫/小猫.png"]
    for grey, name in enumerate(names):
        save(name, grey, format="PNG")
    for name in ".cache/a.png", "__MACOSX/dog/a.png", "dog/.ipynb_checkpoints/a.png":
        save(name)
    (tmp_path / "notes").mkdir()
    for name in "dog/._B.PNG", "dog/Thumbs.db", "dog/.DS_Store", "dog/B.xml", "notes/a.md", "README":
        (tmp_path / name).write_text("Pictures of pets")
    pets = data.folder(tmp_path, channels=1)
    assert pets.classes == ("dog", "猫")
    assert greys_and_labels(pets) == [(0, 0), (1, 0), (2, 0), (3, 0), (4, 1)]
    assert next(iter(pets))[0].shape == (1, 4, 6)
    assert not data.has_test_split(tmp_path)
    with pytest.raises(MissingFileError, match=r"split\(\)"):
        data.folder(tmp_path, "test")


@pytest.mark.parametrize("name", ["test", "val", "valid", "Test"])
def test_the_test_split_is_numbered_like_training(save, tmp_path, name):
    save("train/cat/a.png", 1), save("train/dog/a.png", 2), save(f"{name}/dog/a.png", 3)
    assert data.has_test_split(tmp_path)
    for split in None, "train":
        assert greys_and_labels(data.folder(tmp_path, split)) == [(1, 0), (2, 1)]
    for test in data.folder(tmp_path, "test"), data.folder(tmp_path / name, classes=["cat", "dog"]):
        assert (test.classes, greys_and_labels(test)) == (("cat", "dog"), [(3, 1)])
    save(f"{name}/fox/a.png")
    with pytest.raises(DataError, match=r"fox is a class that training lacks.*cat, dog"):
        data.folder(tmp_path, "test")


def test_an_unlabelled_test_folder_gives_way_to_val(save, tmp_path):
    save("train/cat/a.png"), save("test/a.png")
    assert not data.has_test_split(tmp_path)
    save("val/cat/a.png", 1)
    assert greys_and_labels(data.folder(tmp_path, "test")) == [(1, 0)]
    save("test/cat/a.png", 2), (tmp_path / "test/a.png").unlink()
    assert [greys_and_labels(data.folder(tmp_path, split)) for split in ("test", "val")] == [[(2, 0)], [(1, 0)]]


def test_a_class_may_be_called_train(save, tmp_path):
    save("bus/a.png"), save("train/a.png"), save("train/steam/a.png")
    assert data.folder(tmp_path).classes == ("bus", "train")
    assert data.folder(tmp_path).labels().tolist() == [0, 1, 1]


@pytest.mark.parametrize("stray", ["cover.png", "train/cover.png", "cover/a.png"])
def test_pictures_outside_the_classes_are_reported(save, tmp_path, stray):
    save("train/cat/a.png"), save(stray)
    with pytest.warns(DemitasseWarning, match="cover"):
        assert len(data.folder(tmp_path)) == 1


@pytest.mark.parametrize("name", ["phone.HEIC", "empty.jpg"])
def test_what_looks_like_a_picture_is_never_skipped(save, tmp_path, name):
    save("cat/a.png").with_name(name).touch()
    with pytest.raises(DataError, match=name):
        list(data.folder(tmp_path))


@pytest.mark.parametrize("names", [[], ["a.png"], ["train/a.png", "test/a.png"]])
def test_a_folder_without_classes(save, tmp_path, names):
    for name in names:
        save(name)
    with pytest.raises(DataError, match="needs CLASS/PICTURE"):
        data.folder(tmp_path)


def test_links_are_followed_but_not_for_ever(save, tmp_path):
    cats = save("store/a.png").parent
    (tmp_path / "set").mkdir()
    (tmp_path / "set/cat").symlink_to(cats)
    assert len(data.folder(tmp_path / "set")) == 1
    (cats / "again").symlink_to(cats)
    with pytest.raises(DataError, match="again"):
        data.folder(tmp_path / "set")


def test_wrong_arguments(save, tmp_path):
    with pytest.raises(MissingFileError, match="absent"):
        data.folder(tmp_path / "absent")
    with pytest.raises(DataError, match=r"a\.png"):
        data.folder(save("a.png"))
    with pytest.raises(ArgumentError, match="'dev'"):
        data.folder(tmp_path, "dev")


@pytest.mark.parametrize(
    ("train", "test"),
    [("seg_train", "seg_test"), ("TrainingSet", "ValidationSet"), ("seg_train/seg_train", "seg_test/seg_test")],
)
def test_splits_under_other_names_get_a_warning(save, tmp_path, train, test):
    for name in f"{train}/cat", f"{train}/dog", f"{test}/cat", f"{test}/dog", "seg_pred":
        save(f"{name}/a.png")
    with pytest.warns(DemitasseWarning, match="look like splits") as caught:
        data.folder(tmp_path)
    assert f"train on {tmp_path / train} (--data) and test on {tmp_path / test} " in str(caught[0].message)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("classes", [("cat", "dog"), ("train_station", "valley")])
def test_classes_may_have_the_same_subfolders(save, tmp_path, classes):
    for name in classes:
        save(f"{name}/day/a.png"), save(f"{name}/night/a.png")
    assert data.folder(tmp_path).classes == classes
