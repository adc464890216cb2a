"""Reading and writing LMDB and LevelDB folders, checked against their own libraries."""

import sys
import tempfile

import lmdb
import numpy as np
import pytest

from demitasse.caffe.feeding import databases, lmdb_folders
from demitasse.caffe.feeding.databases import open_writer, read_records
from demitasse.core.errors import DataError, DemitasseError, MissingFileError, WriteError

both_backends = pytest.mark.parametrize("backend", ["lmdb", "leveldb"])


def assorted(count):
    """Keys long enough for a deep tree, and values on both sides of a page's size."""
    random = np.random.default_rng(0)
    sizes = [0, 1, 790, 2000, 4081, 9000]
    return {random.bytes(int(random.integers(1, 300))): random.bytes(sizes[n % 6]) for n in range(count)}


def write(path, backend, records):
    with open_writer(path, backend) as writer:
        for key, value in records.items():
            writer.put(key, value)
    return path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("options", [{}, {"lib_version": 1}], ids=["0.9", "1.0"])
def test_an_edited_lmdb_reads_as_its_library_reads_it_while_that_holds_it_open(tmp_path, options):
    if options and int(lmdb.__version__.partition(".")[0]) < 3:
        pytest.skip("this lmdb may lack the format of LMDB 1.0")
    records = assorted(1500)
    with lmdb.open(str(tmp_path), map_size=1 << 26, sync=False, **options) as environment:
        with environment.begin(write=True) as transaction:
            transaction.cursor().putmulti(records.items())
        for start in range(2):
            with environment.begin(write=True) as transaction:
                for key in list(records)[start::7]:
                    transaction.delete(key)
            with environment.begin() as transaction:
                assert list(read_records(tmp_path, "lmdb")) == list(transaction.cursor())
        assert environment.stat()["depth"] >= 3


def test_a_script_may_open_an_lmdb_that_is_being_read_but_not_change_it(tmp_path):
    records = read_records(write(tmp_path / "db", "lmdb", {b"a": b"1"}), "lmdb", endless=True)
    assert next(records) == (b"a", b"1")
    with lmdb.open(str(tmp_path / "db")) as environment:
        assert next(records) == (b"a", b"1")
        with environment.begin(write=True) as transaction:
            transaction.put(b"b", b"2")
    with pytest.raises(DataError, match="was changed while it was read"):
        next(records)


@pytest.mark.parametrize("kept", [0, 100, 8192, 50_000])
@pytest.mark.parametrize("zeroed", [False, True])
def test_a_damaged_lmdb_is_an_error(tmp_path, kept, zeroed):
    file = write(tmp_path / "db", "lmdb", assorted(100)) / "data.mdb"
    content = file.read_bytes()
    file.write_bytes(content[:kept].ljust(len(content) if zeroed else 0, b"\0"))
    with pytest.raises(DataError, match="damaged"):
        list(read_records(file.parent, "lmdb"))


def test_an_lmdb_page_that_has_lost_a_record_is_an_error(tmp_path):
    file = write(tmp_path / "db", "lmdb", {b"a": b"1", b"b": b"2", b"c": b"3"}) / "data.mdb"
    with lmdb.open(str(file.parent)) as environment:
        leaf = environment.info()["last_pgno"] * environment.stat()["psize"]
    content = bytearray(file.read_bytes())
    content[leaf + 12] -= 2  # where the page's table of nodes ends
    file.write_bytes(content)
    with pytest.raises(DataError, match="hold 2 records, but its header counts 3"):
        list(read_records(file.parent, "lmdb"))


def test_a_compressed_leveldb_is_read_while_open_and_left_untouched(tmp_path, monkeypatch):
    scratch, folder = tmp_path / "scratch", tmp_path / "db"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    records = {b"%04d" % n: bytes([n]) * 5000 for n in range(200)}
    with pytest.importorskip("plyvel").DB(str(folder), create_if_missing=True, compression="snappy") as database:
        for key, value in records.items():
            database.put(key, value)
        database.compact_range(start=b"0", stop=b"9")
        database.put(b"0003", b"only in the log")
        database.delete(b"0004")
        for number in range(10, 40):  # as if it were in the middle of writing more tables
            (folder / f"{number:06}.ldb").write_bytes(b"unfinished")
        before = contents(folder)
        assert sum(map(len, before.values())) < 200_000
        one, other = read_records(folder, "leveldb"), read_records(folder, "leveldb")
        assert list(zip(one, other, strict=True)) == [(record, record) for record in database]
        assert contents(folder) == before
    assert not list(scratch.iterdir())


def test_a_damaged_leveldb_is_an_error(tmp_path):
    folder = write(tmp_path / "db", "leveldb", assorted(50))
    pytest.importorskip("plyvel").DB(str(folder)).close()  # which moves the log into a table
    [table] = folder.glob("*.ldb")
    table.write_bytes(bytes(100) + table.read_bytes()[100:])
    with pytest.raises(DataError, match=r"cannot read the database .*db: Corruption"):
        list(read_records(folder, "leveldb"))


@both_backends
def test_records_come_back_in_key_order_after_many_transactions(tmp_path, monkeypatch, backend):
    monkeypatch.setattr(databases, "_TRANSACTION_BYTES", 300_000)
    monkeypatch.setattr(lmdb_folders, "_FIRST_MAP_BYTES", 1 << 16)
    records = assorted(400)
    assert list(read_records(write(tmp_path / "db", backend, records), backend)) == sorted(records.items())


@both_backends
def test_wrong_sources_are_named_and_nothing_is_created(tmp_path, backend):
    with pytest.raises(MissingFileError, match="there is no database"):
        next(read_records(tmp_path / "db", backend))
    with pytest.raises(DataError, match="has no readable file"):
        next(read_records(tmp_path, backend))
    assert not list(tmp_path.iterdir())
    with pytest.raises(DataError, match="is empty"):
        next(read_records(write(tmp_path / "db", backend, {}), backend, endless=True))
    with pytest.raises(DataError, match=f"set `-backend {backend}`"):
        next(read_records(tmp_path / "db", "lmdb" if backend == "leveldb" else "leveldb"))


@both_backends
def test_writing_overwrites_nothing_and_leaves_nothing_if_interrupted(tmp_path, backend):
    with pytest.raises(KeyboardInterrupt), open_writer(tmp_path / "db", backend) as writer:
        writer.put(b"a", b"1")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())
    before = contents(write(tmp_path / "db", backend, {b"a": b"1"}))
    with pytest.raises(WriteError, match="exists already"):
        write(tmp_path / "db", backend, {b"b": b"2"})
    assert contents(tmp_path / "db") == before
    with pytest.raises(WriteError, match="there is no folder"):
        write(tmp_path / "no" / "db", backend, {})


def test_a_key_too_long_for_lmdb_is_named(tmp_path):
    with pytest.raises(WriteError, match="has 3000 bytes"):
        write(tmp_path / "db", "lmdb", {b"k" * 3000: b""})


def test_without_plyvel_the_error_names_the_extra(tmp_path, monkeypatch):
    write(tmp_path / "db", "leveldb", {b"a": b"1"})
    monkeypatch.setitem(sys.modules, "plyvel", None)
    with pytest.raises(DemitasseError, match=r'pip install "demitasse\[leveldb\]"'):
        next(read_records(tmp_path / "db", "leveldb"))
