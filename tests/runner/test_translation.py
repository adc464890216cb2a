"""Python 2's text, run in this process."""

import codecs
import io
import pickle
import struct
import sys
import traceback
from pathlib import Path
from types import SimpleNamespace

import lmdb
import numpy as np
import pytest

from demitasse.caffe.proto.caffe_pb2 import Datum
from demitasse.runner.python2 import builtin_names, hints, loading, notebooks, pickles


def executed(source, **names):
    Path("old.py").write_bytes(source if isinstance(source, bytes) else source.encode())
    loading.execute("old.py", names)
    return names


@pytest.mark.parametrize(
    "before",
    [
        "print \\\n  1, \\\n  2",
        "print >>out, \\\n  1",
        "def f((a, b),\n      c):\n    '''doc'''\n    return a",
        "class A:\n    x = 1\n    __metaclass__ = type\n    y = 2",
        "try:\n    pass\nexcept KeyError, (a, b):\n    pass",
        "s = '''\\xff\n\n'''",
        "def f():\n    raise KeyError, \\\n  'a'",
        "exec 'a = 1' \\\n  in {}",
        "# page\n\f\nx = '\u2028'",
    ],
)
def test_lines_keep_their_numbers(before):
    with pytest.raises(ZeroDivisionError) as caught:
        executed(f"{before}\n\nx = [1,\n     1 / 0]", out=io.StringIO())
    [frame] = [frame for frame in traceback.extract_tb(caught.tb) if frame.filename == "old.py"]
    assert frame.lineno == before.count("\n") + 4


@pytest.mark.parametrize(
    "source", ["print 1\nx = = 2\ny = 3", "print 1\nx = (2,", "if 1:\nprint 1", "print 1\n3 = x\n"]
)
def test_a_mistake_names_its_line(source):
    with pytest.raises(SyntaxError) as caught:
        executed(source)
    assert (caught.value.filename, caught.value.lineno) == ("old.py", 2)
    assert caught.value.__context__ is None or caught.value.__suppress_context__  # Python 3's complaint would mislead


TEXT = "if 1:\n    print u'caf\xe9', 'caf\xe9', 1 / 2"


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        codecs.BOM_UTF8 + TEXT.encode(),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        f"#!/usr/bin/python\n# coding: latin-1\n{TEXT}".encode("latin-1"),
        f"#coding=gbk\n{TEXT}".encode("gbk"),
    ],
)
def test_a_file_as_it_was_saved(data, capsys):
    executed(data)
    assert capsys.readouterr().out == "caf\xe9 caf\xe9 0\n"


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_an_unnamed_encoding_is_refused(encoding):
    with pytest.raises(SyntaxError, match=r"cannot read old.py.*save it as UTF-8"):
        executed(TEXT.encode(encoding))


@pytest.mark.parametrize("new", ["f'{1}'", "def f(a: int): pass", "print(end='')", "def f(*, a): pass"])
def test_what_can_only_be_python_3_stays_so(new):
    assert executed(f"{new}\nx = 1 / 2, range(2)")["x"] == (0.5, range(2))


def test_the_programs_own_names_are_left_alone():
    source = """
class Node(dict):
    next, message = None, 'hi'
    def __init__(self): self.values = [1]
    def iteritems(self): return 'mine'
range = file = 3
x = range, file, Node().next, Node().message, Node().values, Node().iteritems()
"""
    assert executed(source)["x"] == (3, 3, None, "hi", [1], "mine")


def test_any_bytes_come_back_from_a_text_file():
    data = np.random.default_rng(0).bytes(4000)
    Path("in").write_bytes(data)
    source = """
import struct
with open('in') as f, open('out', 'w') as out:
    pieces = list(iter(lambda: f.read(4), ''))
    out.writelines(pieces)
numbers = [struct.unpack('<i', piece)[0] for piece in pieces]
with open('in') as f, open('lines', 'w') as out:
    for line in f:
        out.write(line)
"""
    assert executed(source)["numbers"] == list(struct.unpack("<1000i", data))
    assert Path("out").read_bytes() == Path("lines").read_bytes() == data


def test_strings_serve_for_databases_and_messages():
    source = """
with open('datum', 'w') as f:
    f.write(Datum(label=200).SerializeToString())
with open('datum') as f, database.begin(write=True) as change:
    change.put(('%08d' % 1).encode('ascii'), f.read())
    datum = Datum()
    datum.ParseFromString(change.get('00000001'))
"""
    with lmdb.open("database") as database:
        assert executed(source, Datum=Datum, database=database)["datum"].label == 200


def test_python_2s_pickles_keep_text_and_arrays():
    def old_string(data):
        return pickle.SHORT_BINSTRING + bytes([len(data)]) + data

    assert pickles.loads(old_string("茶".encode()) + pickle.STOP) == "茶"
    for data in b"\xff\xfe", "é".encode():  # the second looks like text
        new = pickle.dumps(np.frombuffer(data, np.uint8), protocol=3)
        old = new.replace(pickle.SHORT_BINBYTES + b"\x02" + data, old_string(data))
        assert old != new and pickles.loads(old).tobytes() == data


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("print 'a'", True),
        ("xrange(2)", True),
        ("import cPickle", True),
        ("{}.iteritems()", True),
        ("map(abs, [1])[0]", True),
        ("x = = 1", False),
        ("return 1", False),
        ("xrnage(2)", False),
        ("import cPikcle", False),
        ("{}.itmes()", False),
    ],
)
def test_only_python_2_gets_the_hint(source, expected):
    Path("old.py").write_text(source)
    with pytest.raises(Exception) as caught:
        exec(compile(source, "old.py", "exec"), {})
    assert hints.suggests_python_2(caught.value) == expected


def test_a_notebooks_cells_are_translated(monkeypatch):
    names = {}
    shell = SimpleNamespace(compile=SimpleNamespace(), user_ns=names, user_global_ns=names)
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    notebooks.translate_cells()
    for cell in "a = `7 / 2`, range(1)", "from __future__ import division", "b = 7 / 2":
        tree = shell.compile.ast_parse(cell)
        assert tree.body[0].lineno == 1
        exec(compile(tree, "cell", "exec"), names)
    assert (names["a"], names["b"], names["__builtins__"]) == (("3", [0]), 3.5, builtin_names.NAMES)
