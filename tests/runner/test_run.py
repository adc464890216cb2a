"""`demitasse run` and `enable`, with real processes."""

import re
import signal
from pathlib import Path

import pytest

from demitasse import ArgumentError
from demitasse.backends import devices

PROGRAMS = Path(__file__).with_name("python2")

# It is the same program in both languages.
ORDINARY = """
    import atexit, sys, __main__
    import beside
    atexit.register(lambda: sys.stdout.write("at exit"))
    print(repr((sys.argv, sys.path, __name__, __file__, __spec__, __package__, vars(__main__) is globals())))
    beside.fail()
"""


@pytest.mark.parametrize("flags", [[], ["--py2"]])
def test_a_script_runs_as_under_python(flags, run, python, write):
    write("app/main.py", ORDINARY)
    write("app/beside.py", "def fail():\n    raise KeyError('lost')")
    words = "app/main.py", "--help", "--py2", "--", "a b"
    ours, plain = run(*flags, *words, status=1), python(*words, status=1)
    assert (ours.stdout, ours.stderr.splitlines()[-1]) == (plain.stdout, "KeyError: 'lost'")
    marks = re.compile(r" *[~^]+\n")  # translated code has no columns to mark
    assert marks.sub("", ours.stderr) == marks.sub("", plain.stderr)


def test_ctrl_c_ends_a_translated_script_as_it_does_any(run, write):
    write("main.py", "import os, signal, time\nprint 'begun'\nos.kill(os.getpid(), signal.SIGINT); time.sleep(60)")
    done = run("--py2", "main.py", status=-signal.SIGINT)
    assert (done.stdout, done.stderr.count("File"), done.stderr.split()[-1]) == ("begun\n", 1, "KeyboardInterrupt")


def test_the_front_ends_have_their_old_names(run, write):
    for name in "caffe", "paddle":
        write(f"checkout/{name}/__init__.py", "raise ImportError('not built')")
    write("site/sitecustomize.py", "import builtins; builtins.customized = True")
    write(
        "main.py",
        """
        import importlib, importlib.util, subprocess, sys, types
        sys.path.insert(0, "checkout")
        import caffe.proto.caffe_pb2, paddle, demitasse.caffe, demitasse.paddle
        assert caffe.Net is demitasse.caffe.Net and paddle is demitasse.paddle and customized

        def walk(path, module):
            assert importlib.import_module(path) is module
            names = [name for name in getattr(module, "__all__", ()) if name not in path.split(".")]
            found = {f"{path}.{name}": getattr(module, name) for name in names}
            return [path] + [p for item in found.items() if isinstance(item[1], types.ModuleType) for p in walk(*item)]

        assert "paddle.v2.dataset.mnist" in walk("paddle", paddle)
        assert importlib.util.find_spec("paddle.trainer_config_helpers") is None
        for line in "import paddle.trainer_config_helpers", "from paddle.v2 import layers", "import paddle.v2.attr.x":
            try:
                exec(line)
            except ImportError as error:
                print(error, flush=True)
        subprocess.run([sys.executable, "-c", "import paddle.v2; print(paddle.v2.__name__)"])
        sys.exit(7)
        """,
    )
    first, second, third, child = run("main.py", status=7, PYTHONPATH="site").stdout.splitlines()
    assert first.startswith("paddle.trainer_config_helpers is not supported; the nearest that is: paddle.")
    assert second == "paddle.v2.layers is not supported; the nearest that is: paddle.v2.layer"
    assert third.startswith("paddle.v2.attr.x is not supported")
    assert child == "demitasse.paddle.v2"


def test_enable_brings_back_what_was_dropped(python, write):
    write(
        "main.py",
        """
        import collections, importlib.util, math, struct
        import numpy as np, pytest
        from PIL import Image, ImageDraw
        import demitasse

        assert not hasattr(np, "NaN") and importlib.util.find_spec("paddle") is None
        demitasse.runner.enable()
        demitasse.runner.enable()
        import distutils.util, imp, six.moves, paddle

        a = np.array([[2.5]], "float32")
        assert (float(a), int(a), complex(a), "%.2f %d" % (a, a)) == (2.5, 2, 2.5, "2.50 2")
        assert math.isnan(a * np.nan) and struct.pack("f", a) == a.tostring() and float(np.matrix(a)) == 2.5
        assert str([a[0, 0]]) == "[2.5]"
        row = np.zeros(2)
        row[1] = a[0]
        row.itemset(0, 1)
        assert row.tolist() == [1, 2.5] and row.ptp() == 1.5
        for refused in lambda: float(row), lambda: int(row[:0]), lambda: setattr(np.ndarray, "x", 1):
            pytest.raises(TypeError, refused)
        assert (np.float, np.int, np.object, np.asscalar(a), np.product([2, 3])) == (float, int, object, 2.5, 6)
        assert np.fromstring(b"ab", np.uint8).tolist() == np.fromstring("97 98", sep=" ").tolist()
        picture = Image.new("L", (4, 4), 9).resize((2, 2), Image.ANTIALIAS)
        assert picture.tostring() == bytes([9] * 4) and min(ImageDraw.Draw(picture).textsize("tea")) > 0
        assert distutils.util.strtobool("yes") and imp.new_module("m").__name__ == "m"
        assert isinstance([], collections.Iterable)
        if importlib.util.find_spec("cv2") is None:
            pytest.raises(ModuleNotFoundError, __import__, "cv2").match("pip install opencv-python")
        print("all there")
        """,
    )
    assert python("main.py").stdout == "all there\n"


def test_rows_of_unequal_length_make_objects_for_the_program_alone(run, write):
    write("site-packages/library.py", "import numpy\ndef convert(rows): return numpy.asarray(rows)")
    write(
        "main.py",
        """
        import pickle, library, pytest, numpy as np
        samples = [(np.ones((3, 4, 4)), 7), (np.zeros((3, 4, 4)), 8)]
        class Reader:
            convert = np.asarray
        for rows in np.array(samples), Reader().convert(samples, None), np.array(object=samples, dtype=None):
            assert (rows.shape, rows.dtype, rows[1][0].shape, rows[1][1]) == ((2, 2), object, (3, 4, 4), 8)
        for refused in lambda: np.array(samples, float), lambda: np.array(samples, dtype=float):
            pytest.raises(ValueError, refused)
        pytest.raises(ValueError, library.convert, samples)
        assert pickle.loads(pickle.dumps(np.array)) is np.array
        """,
    )
    assert "main.py:5: VisibleDeprecationWarning: rows of unequal" in run("main.py", PYTHONPATH="site-packages").stderr


def test_the_cpu_stands_in_with_one_notice(run, write):
    write(
        "main.py",
        """
        import os, warnings, caffe
        from demitasse.backends import devices
        warnings.simplefilter("always", UserWarning)
        caffe.set_device(3), caffe.set_mode_gpu(), caffe.set_mode_gpu()
        print(devices.gpu_count(), os.environ["CUDA_VISIBLE_DEVICES"])
        """,
    )
    done = run("--device", "cpu", "main.py", CUDA_VISIBLE_DEVICES="0,1,2,3")
    assert (done.stdout, done.stderr.count("DemitasseWarning: DEMITASSE_DEVICE is cpu")) == ("1 0\n", 1)
    assert "main.py:4: DemitasseWarning" in done.stderr


def test_otherwise_there_is_no_gpu(monkeypatch):
    assert devices.gpu_count() == 0
    with pytest.raises(ArgumentError, match="--device cpu"):
        devices.request_gpu()
    with pytest.raises(ArgumentError, match="the device is 'tpu'"):
        devices.choose("tpu")
    monkeypatch.setenv("DEMITASSE_DEVICE", "CPU")
    with pytest.raises(ArgumentError, match="DEMITASSE_DEVICE is 'CPU'"):
        devices.gpu_count()


def test_a_python_2_program_prints_what_it_did_then(run):
    done = run("--py2", PROGRAMS / "inventory.py", input="Ann\n", LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    assert (done.stdout, done.stderr) == ((PROGRAMS / "inventory.txt").read_text(encoding="utf-8"), "")
    assert not list(PROGRAMS.rglob("*.pyc"))


def test_without_the_flag_it_gets_a_hint(run):
    lines = run(PROGRAMS / "inventory.py", status=1).stderr.splitlines()
    assert lines[-2].startswith("SyntaxError") and "demitasse run --py2 SCRIPT" in lines[-1]


def test_python_2_reaches_the_programs_processes_and_no_library(run, write):
    write("far/mine.py", "half = 1 / 2")
    write("installed/theirs.py", "half = 1 / 2")
    write("installed/theirs-1.0.dist-info/METADATA", "")
    write("child.py", "import paddle\nprint 'child', 3 / 2")
    write(
        "main.py",
        """
        import multiprocessing, subprocess, sys
        import mine, theirs

        def work(n):
            import paddle
            print paddle.__name__, n / 2

        if __name__ == "__main__":
            print mine.half, theirs.half
            sys.stdout.flush()
            worker = multiprocessing.get_context("spawn").Process(target=work, args=(5,))
            worker.start()
            worker.join()
            subprocess.check_call([sys.executable, "child.py"])
            unclosed = open("log", "w")
            unclosed.write("kept")
        """,
    )
    assert run("--py2", "main.py", PYTHONPATH="far:installed").stdout == "0 0.5\ndemitasse.paddle 2\nchild 1\n"
    assert Path("log").read_text() == "kept"


def test_the_caffe_command_reads_layers_in_python_2(python, write):
    write("extra.py", "print 'extra', 7 / 2")
    write(
        "old_layer.py",
        """
        import caffe, numpy as np

        class Old(caffe.Layer):
            def reshape(self, bottom, top):
                top[0].reshape(1)

            def forward(self, bottom, top):
                top[0].data[...] = np.float(9 / 2)
                print "made %d" % top[0].data
        """,
    )
    write(
        "net.prototxt", 'layer { name: "a" type: "Python" top: "a" python_param { module: "old_layer" layer: "Old" } }'
    )
    words = "-c", "from demitasse.caffe.tools.caffe import main; exit(main())", "time", "-model=net.prototxt"
    assert set(python(*words, "-py2", "-layers=extra.py", "-iterations=1").stdout.splitlines()) == {"extra 3", "made 4"}
    assert "try the flag -py2" in python(*words, status=1).stderr


def test_a_v2_program_finds_its_logger_set_up(run, write):
    write(
        "main.py",
        """
        import logging
        import paddle.v2
        logging.getLogger("paddle").info("first pass")
        logging.basicConfig(format="own %(message)s")
        logging.getLogger("paddle").info("second pass")
        """,
    )
    first, second = run("main.py").stderr.splitlines()
    assert first.startswith("[INFO ")
    assert first.endswith(" main.py:3] first pass")
    assert second == "own second pass"


def test_scipys_old_functions_on_pictures(run, write):
    write(
        "main.py",
        """
        import pytest, numpy as np, scipy.misc
        from scipy.misc import imread, imresize, imsave
        imsave("grey.png", np.array([[-1.0, 0], [3, 3]]))
        assert imread("grey.png").tolist() == [[0, 64], [255, 255]]
        assert (imread("grey.png", mode="RGB").shape, imread("grey.png", flatten=True).dtype) == ((2, 2, 3), "float32")
        planes = np.full((3, 6, 8), 7, np.uint8)
        for size in 50, 0.5, (3, 4, 3):
            assert imresize(planes, size).tolist() == np.full((3, 4, 3), 7).tolist()
        assert imresize(np.full((2, 2), 0.25), (1, 3), mode="F").tolist() == [[0.25] * 3]
        assert scipy.misc.imrotate(imread("grey.png"), 90).tolist() == [[64, 255], [0, 255]]
        pytest.raises(ValueError, imsave, "wrong.png", planes).match("3 or 4 channels")
        imsave("whole.jpg", np.random.default_rng(0).random((64, 64)))
        content = open("whole.jpg", "rb").read()
        for size in 0, 100, len(content) - 500:
            with open("cut.jpg", "wb") as file:
                file.write(content[:size])
            pytest.raises(IOError, imread, "cut.jpg").match("cut.jpg")
        pytest.raises(FileNotFoundError, imread, "absent.jpg").match("absent.jpg")
        """,
    )
    assert run("main.py").stderr == ""
