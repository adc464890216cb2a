"""`caffe fill_build`: old scripts look for the tools, and for the Python module, where Caffe's Makefile puts them."""

import os
import shlex
import sys
from argparse import Namespace
from pathlib import Path

from demitasse.caffe import log
from demitasse.caffe.errors import NoSuchFileError
from demitasse.core.errors import WriteError
from demitasse.io.atomic import replacing

# Each tool's place in build/, and its module and function.
TOOLS = {
    "tools/caffe": "caffe:main",
    "tools/compute_image_mean": "compute_image_mean:main",
    "tools/convert_imageset": "convert_imageset:main",
    "tools/extract_features": "extract_features:main",
    "tools/upgrade_net_proto_binary": "upgrade:net_binary",
    "tools/upgrade_net_proto_text": "upgrade:net_text",
    "tools/upgrade_solver_proto_text": "upgrade:solver_text",
    "examples/cifar10/convert_cifar_data": "convert_cifar_data:main",
    "examples/mnist/convert_mnist_data": "convert_mnist_data:main",
    "examples/siamese/convert_mnist_siamese_data": "convert_mnist_siamese_data:main",
}

_SHELL = b"#!/bin/sh\n"
_MARK = b"# Written by demitasse's `caffe fill_build`.\n"

# The first line of a checkout's `caffe/__init__.py` imports `.pycaffe`, and a folder goes before a file of that name.
# The lines after it find our modules in sys.modules, and so does the script's `import caffe` when they have run.
_REDIRECTION = b"""# It makes `import caffe` give the installed module in place of this unbuilt one.
import os
import sys

whole = list(sys.path)
sys.path[:] = [folder for folder in whole if not os.path.isfile(os.path.join(folder, "caffe", "pycaffe.py"))]
del sys.modules["caffe"]
try:
    import caffe
finally:
    sys.path[:] = whole
"""


def fill_build(flags: Namespace) -> None:
    """Write each launcher under both of its names, unless something other than an earlier launcher is there."""
    checkout = Path(flags.checkout or ".").expanduser()
    if not checkout.is_dir():
        raise NoSuchFileError(f"there is no folder {checkout}; needs the one in which the scripts look for build/")
    build = checkout / "build"
    written = 0
    for place, entry_point in TOOLS.items():
        for path in build / f"{place}.bin", build / place:
            if _is_foreign(path):
                log.warning(f"{path} is there already and stays; remove it to get a launcher in its place")
            else:
                _write(path, _launcher(entry_point), executable=True)
                written += 1
    log.info(f"Wrote {written} launchers in {build}")
    _redirect_pycaffe(checkout / "python" / "caffe")


def _redirect_pycaffe(package: Path) -> None:
    """Scripts in `python/`, and the many that put it first in sys.path, would import the checkout's own module."""
    if not (package / "pycaffe.py").is_file():
        return
    path = package / "pycaffe" / "__init__.py"
    if _is_foreign(path) or any(package.glob("_caffe*.so")):
        log.warning(f"{package} is built already and stays; scripts that import it get that Caffe")
    else:
        _write(path, _MARK + _REDIRECTION)
        log.info(f"Wrote {path}, so that importing {package} gives the installed module")


def _launcher(entry_point: str) -> bytes:
    """With `exec`, signals and the exit status need no passing on. This very Python needs no environment activated."""
    module, function = entry_point.split(":")
    program = (
        "import sys; sys.path[:] = filter(None, sys.path); "  # -c puts the working directory first
        f"from demitasse.caffe.tools.{module} import {function}; sys.exit({function}())"
    )
    return _SHELL + _MARK + os.fsencode(f'exec {shlex.quote(sys.executable)} -c {shlex.quote(program)} "$@"\n')


def _is_foreign(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return _MARK not in file.read(len(_SHELL + _MARK))
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError:
        return True


def _write(path: Path, content: bytes, *, executable: bool = False) -> None:
    try:
        # The Makefile's `build` is a link, whose target may have been cleaned away.
        Path(os.path.realpath(path.parent)).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise WriteError(f"cannot make the folder {path.parent}: {error.strerror}") from error
    with replacing(path) as temporary:
        temporary.write_bytes(content)
        if executable:
            mode = temporary.stat().st_mode
            temporary.chmod(mode | (mode & 0o444) >> 2)  # whoever may read it may run it
