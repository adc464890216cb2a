"""Runs the cases of all front ends in one launch, since starting takes longer than they do.

A case that resumes finds the checkpoint of two ranks, so that launch comes first.
"""

import pickle
import sys
import threading
import warnings
from pathlib import Path

import caffe_cases  # noqa: F401
import fluid_cases
import native_cases  # noqa: F401
import v2_cases  # noqa: F401
from kit import CASES, COUNT, RANK

warnings.simplefilter("error")
results = {name: run() for name, run in CASES.items()}
results |= {f"fluid.{run.__name__}": run() for run in fluid_cases.WITH_OWN_BATCHES}
results["imports MPI"] = "mpi4py" in sys.modules
results["has a thread for sums"] = any(thread.name == "demitasse-sums" for thread in threading.enumerate())
Path(f"results-{COUNT}-{RANK}").write_bytes(pickle.dumps(results))
