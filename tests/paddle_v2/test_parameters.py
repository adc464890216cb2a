import gzip
import io
import struct
import tarfile

import numpy as np
import pytest

from demitasse import ArgumentError, DataError, DemitasseError, DemitasseWarning, NonFiniteError, ShapeError, WriteError
from demitasse.paddle import v2 as paddle
from demitasse.paddle.v2.parameters import Parameters

Param = paddle.attr.Param


def dense(name, size):
    return paddle.layer.data(name, paddle.data_type.dense_vector(size))


def linear(inputs=3, outputs=2, weight="w", bias="b", **settings):
    paddle.graph.reset_graph()
    attrs = {"param_attr": Param(weight, **settings), "bias_attr": Param(bias)}
    return paddle.layer.fc(dense("x", inputs), outputs, act=paddle.activation.Linear(), **attrs)


def create(*args, **kwargs):
    return paddle.parameters.create(linear(*args, **kwargs))


def tar_of(parameters):
    file = io.BytesIO()
    parameters.to_tar(file)
    return file.getvalue()


def contents(parameters):
    return {name: parameters.get(name).tolist() for name in parameters}


def members_of(content):
    with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as tar:
        return {entry.name: tar.extractfile(entry).read() for entry in tar}


def packed(members):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as tar:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    return file.getvalue()


def test_it_is_like_a_dict_of_copies():
    parameters = create()
    assert parameters.names() == parameters.keys() == list(parameters) == ["w", "b"]
    assert ("w" in parameters, parameters.has_key("b"), parameters.has_key("c")) == (True, True, False)
    values = np.arange(6).reshape(3, 2)
    parameters["w"] = values
    values[:] = parameters["w"][:] = 0
    assert parameters["w"].dtype == np.float32
    assert parameters["w"].tolist() == [[0, 1], [2, 3], [4, 5]]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("w", np.zeros(6), r"shape \(6,\) for w, but needs \(3, 2\)"),
        ("w", [[0, 0]] * 3, "got a list for w, but needs a NumPy array"),
        ("v", np.zeros((3, 2)), "no parameter 'v'; the names are w, b"),
    ],
)
def test_a_bad_set(name, value, message):
    with pytest.raises(ValueError, match=message):
        create().set(name, value)


def test_initial_values_follow_the_seed():
    def drawn(seed):
        paddle.graph.seed(seed)
        return contents(create())

    assert drawn(3) == drawn(3) != drawn(4)


def test_an_initializer_gets_the_name():
    assert (create(weight="four", initializer=lambda name: np.full((3, 2), len(name)))["four"] == 4).all()
    with pytest.raises(ShapeError, match=r"parameter w: the initializer gave the shape \(2, 3\)"):
        create(initializer=lambda name: np.zeros((2, 3)))


def test_a_trainer_shares_the_values_and_leaves_its_gradients():
    out = linear()
    cost = paddle.layer.square_error_cost(out, dense("y", 2))
    parameters = paddle.parameters.create(cost)
    with pytest.raises(ArgumentError, match="no trainer uses these parameters"):
        parameters.get_grad("w")
    trainer = paddle.trainer.SGD(cost, parameters, paddle.optimizer.Momentum(learning_rate=0.5))
    parameters.set("w", np.zeros((3, 2)))
    parameters.set("b", np.zeros((1, 2)))
    trainer.train(lambda: iter([[([1, 2, 3], [1, 0])]]))
    assert parameters.get_grad("w").tolist() == [-2, 0, -4, 0, -6, 0]
    assert parameters.get("w").tolist() == [1, 0, 2, 0, 3, 0]
    assert paddle.infer(out, parameters, [([1, 1, 1],)]).tolist() == [[7, 0]]


def test_the_bytes_of_a_tar():
    parameters = create(initial_std=0.01, learning_rate=0.5, is_static=True)
    members = members_of(tar_of(parameters))
    assert list(members) == ["w", "w.protobuf", "b", "b.protobuf"]
    assert members["w"] == struct.pack("<IIQ6f", 0, 4, 6, *parameters["w"].flat)
    assert members["w.protobuf"] == b"\x0a\x01w\x10\x06\x19" + struct.pack("<d", 0.5) + b"\x48\x03\x48\x02\x90\x01\x01"
    assert tar_of(Parameters.from_tar(io.BytesIO(packed(members)))) == tar_of(parameters)


@pytest.mark.parametrize(("opener", "mode"), [(open, "b"), (open, ""), (gzip.open, "b"), (gzip.open, "t")])
def test_kinds_of_files(opener, mode, tmp_path):
    parameters, path = create(weight="größe/" + "w" * 120, bias="b.protobuf"), tmp_path / "saved"
    encoding = None if mode == "b" else "utf-8"
    with opener(path, "w" + mode, encoding=encoding) as file:
        parameters.to_tar(file)
    with opener(path, "r" + mode, encoding=encoding) as file, path.open("rb") as raw:
        assert contents(Parameters.from_tar(file)) == contents(Parameters.from_tar(raw)) == contents(parameters)


def test_a_tar_as_others_write_it():
    parameters = create()
    members = members_of(tar_of(parameters))
    without_end_blocks = tar_of(parameters)[: 4 * 1024]
    repacked = {f"./{name}": members[name] for name in sorted(members)} | {"./._w.protobuf": b"\0\5", "NOTE": b"hello"}
    any_header = members | {"w": bytes(16) + members["w"][16:]}
    unknown_field = members | {"w.protobuf": members["w.protobuf"] + b"\xf8\x07\x01"}
    for content in without_end_blocks, *map(packed, (repacked, any_header, unknown_field)):
        assert contents(Parameters.from_tar(io.BytesIO(content))) == contents(parameters)


def changing(name, change):
    def damage(content):
        members = members_of(content)
        members[name] = change(members[name])
        return packed({name: member for name, member in members.items() if member is not None})

    return damage


def with_bad_checksum(content):
    return gzip.compress(content)[:-8] + bytes(8)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: b"", "is empty"),
        (lambda content: b"<html>Not found</html>", "is no tar of parameters"),
        (lambda content: content[:2100], "header at byte 2048 is cut off"),
        (lambda content: content[:2570], "unexpected end of data"),
        (lambda content: content[:2048] + b"x" + content[2049:], "header at byte 2048 is cut off or spoilt"),
        (lambda content: gzip.compress(content)[:-20], "is damaged"),
        (with_bad_checksum, "is damaged"),
        (lambda content: packed({"cat.jpg": b"..."}), "holds no parameters"),
        (changing("b", lambda member: member[:-1]), "has 23 bytes for b, but its 2 values need 24"),
        (changing("b", lambda member: member[:-4] + struct.pack("<f", np.nan)), "b is not finite"),
        (changing("b", lambda member: None), "describes b, but has no values"),
        (changing("b.protobuf", lambda member: None), "has the values of b, but no b.protobuf"),
        (changing("b.protobuf", lambda member: member[:2]), "b.protobuf is no ParameterConfig"),
        (changing("b.protobuf", lambda member: member[:3]), "b.protobuf is no ParameterConfig"),
    ],
)
def test_a_damaged_tar_is_named_and_changes_nothing(damage, message, tmp_path):
    path, parameters = tmp_path / "saved.tar", create()
    path.write_bytes(damage(tar_of(create())))
    before = contents(parameters)
    for load in parameters.init_from_tar, Parameters.from_tar:
        with path.open("rb") as file, pytest.raises(DemitasseError, match=rf"saved\.tar.*{message}"):
            load(file)
    assert contents(parameters) == before


def test_random_damage_gives_no_error_but_ours():
    generator, content, refused = np.random.default_rng(0), tar_of(create())[:4096], 0
    places = [place for start in range(0, 4096, 512) for place in range(start, start + 40)]
    for _ in range(200):
        damaged = bytearray(content)
        damaged[generator.choice(places)] = generator.integers(256)
        try:
            assert sorted(Parameters.from_tar(io.BytesIO(damaged))) == ["b", "w"]
        except DemitasseError:
            refused += 1
    assert refused > 100


def test_init_from_tar_takes_the_names_that_both_have():
    saved, parameters = create(), create(bias="other")
    before = contents(parameters)
    with pytest.warns(DemitasseWarning, match="the file lacks other; the model lacks b"):
        parameters.init_from_tar(io.BytesIO(tar_of(saved)))
    assert contents(parameters) == before | {"w": saved["w"].tolist()}

    parameters = create(inputs=5)
    before = contents(parameters)
    parameters.init_from_tar(io.BytesIO(tar_of(saved)), exclude_params=["w"])
    assert contents(parameters) == before | {"b": saved["b"].tolist()}


def bare():
    paddle.graph.reset_graph()
    return paddle.layer.fc(dense("x", 3), 2, param_attr=Param("w"), bias_attr=False)


def test_init_from_tar_tells_of_unused_names_and_can_be_strict():
    saved, parameters = create(), paddle.parameters.create(bare())
    before = contents(parameters)
    with pytest.raises(DataError, match="nothing was loaded: the model lacks b"):
        parameters.init_from_tar(io.BytesIO(tar_of(saved)), strict=True)
    assert contents(parameters) == before
    with pytest.warns(DemitasseWarning, match="in part: the model lacks b"):
        parameters.init_from_tar(io.BytesIO(tar_of(saved)))
    assert contents(parameters) == {"w": saved["w"].tolist()}


@pytest.mark.parametrize(
    ("other", "error", "message"),
    [
        ({"inputs": 4}, ShapeError, r"w is \(4, 2\) in the file, but \(3, 2\) in the model"),
        ({"inputs": 2, "outputs": 3, "bias": "c"}, ShapeError, r"w is \(2, 3\) in the file"),
        ({"weight": "v", "bias": "c"}, DataError, "nothing was loaded: the file lacks w, b"),
    ],
)
def test_another_nets_tar_changes_nothing(other, error, message):
    content, parameters = tar_of(create(**other)), create()
    before = contents(parameters)
    with pytest.raises(error, match=message):
        parameters.init_from_tar(io.BytesIO(content))
    assert contents(parameters) == before


def test_a_net_needs_its_own_names_and_shapes():
    parameters = Parameters.from_tar(io.BytesIO(tar_of(create())))
    with pytest.raises(ArgumentError, match="the net needs the parameter v, but the names are w, b"):
        paddle.infer(linear(weight="v"), parameters, [([1, 2, 3],)])
    with pytest.raises(ShapeError, match=r"the net needs w to be \(2, 3\), but it is \(3, 2\)"):
        paddle.infer(linear(2, 3), parameters, [([1, 2],)])


def test_nothing_that_is_not_finite_is_written():
    parameters, file = create(), io.BytesIO()
    parameters.set("b", np.array([[0, np.inf]]))
    for write in parameters.to_tar, lambda file: parameters.serialize("b", file):
        with pytest.raises(NonFiniteError, match="was not written: b is not finite"):
            write(file)
    assert file.getvalue() == b""


def test_one_parameter_at_a_time():
    saved, parameters, file = create(), create(), io.BytesIO()
    saved.serialize("w", file)
    parameters.deserialize("w", io.BytesIO(file.getvalue()))
    assert parameters["w"].tolist() == saved["w"].tolist()
    with pytest.raises(DataError, match="has 40 bytes for b"):
        parameters.deserialize("b", io.BytesIO(file.getvalue()))


def test_files_that_cannot_serve(tmp_path):
    class Full(io.BytesIO):
        def write(self, content):
            raise OSError(28, "No space left on device")

    parameters, path = create(), tmp_path / "saved.tar"
    for wrong in str(path), io.StringIO():
        for call in parameters.to_tar, Parameters.from_tar:
            with pytest.raises(ArgumentError, match=r"needs an open file or an io\.BytesIO"):
                call(wrong)
    with path.open("wb") as file, pytest.raises(ArgumentError, match="is not open for reading"):
        Parameters.from_tar(file)
    with path.open("rb") as file, pytest.raises(ArgumentError, match="is not open for writing"):
        parameters.to_tar(file)
    with pytest.raises(WriteError, match="No space left"):
        parameters.to_tar(Full())
