"""With the extra installed and no card: holds our calls, and the stand-in, against the real libraries."""

import ast
import functools
import sys
from pathlib import Path

import cupy
import cupy.cuda.nccl

from demitasse.backends.cuda import compiling, engines, libraries, tasks
from demitasse.backends.cuda.tasks import Body

_, cudnn, cublas = libraries.loaded()
assert b"unsupported value" in cublas.cublasGetStatusString(7)

# cuDNN itself checks each descriptor as it builds the graph.
for axes in 2, 3:
    x, w, y = (2, 4, *[9] * axes), (6, 2, *[3] * axes), (2, 6, *[4] * axes)
    for function, shapes in {"conv_fprop": (x, w, y), "conv_dgrad": (y, w, x), "conv_wgrad": (y, x, w)}.items():
        for precision in "fp32", "bf16":
            problem = engines.Problem(function, shapes, (1,) * axes, (2,) * axes, (2,) * axes, precision, False)
            engines.described(cudnn, problem, 0).build_operation_graph()
assert "torch" not in sys.modules

source = Body("p0[thread] = uniform(1, thread);", ("float",), 0, "int32").source("trial", 1)
assert compiling.compiled(source.text, "sm_90").startswith(b"\x7fELF")

# Every dotted name that the back end takes from them.
roots = {"cupy": cupy, "cudnn": cudnn, "graph": cudnn.pygraph}
roots |= {name: getattr(cupy.cuda, name) for name in ("runtime", "driver", "nvrtc", "nccl")}
for path in Path(tasks.__file__).parent.glob("*.py"):
    for node in ast.walk(ast.parse(path.read_text())):
        names = ast.unparse(node).split(".") if isinstance(node, ast.Attribute) else [""]
        if names[0] in roots and all(map(str.isidentifier, names)):
            functools.reduce(getattr, names[1:], roots[names[0]])

# Every function and method that the stand-in lets a reference use.
module = ast.parse((Path(__file__).parent / "stand_in/cupy/__init__.py").read_text())
lists = {node.targets[0].id: node.value for node in module.body[:12] if isinstance(node, ast.Assign)}
for name, owner in ("FUNCTIONS", cupy), ("METHODS", cupy.ndarray):
    assert [each for each in lists[name].func.value.value.split() if not hasattr(owner, each)] == []
print("they agree")
