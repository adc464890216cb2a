"""`paddle.init`."""

import difflib
import os
from typing import Any

from demitasse.backends import devices
from demitasse.core.context import locating
from demitasse.core.errors import ArgumentError
from demitasse.core.warning import warn
from demitasse.ops.rules import whole_number
from demitasse.paddle.processes import spread_over
from demitasse.paddle.v2 import graph
from demitasse.ranks import joining

_PREFIX = "PADDLE_INIT_"
# They choose how PaddlePaddle ran or what it logged, and no result depends on them.
_WITHOUT_EFFECT = """
    dot_period enable_grad_share enable_parallel_vector local log_clipping log_error_clipping log_period
    logtostderr minloglevel nics num_gradient_servers num_passes parallel_nn port ports_num ports_num_for_sparse
    pservers rdma_tcp rnn_use_batch show_layer_stat show_parameter_stats_period thread_local_rand_use_global_seed
    trainer_id use_mkl_packed use_mkldnn v
""".split()  # noqa: SIM905
_TRUTHS = {"1": True, "true": True, "yes": True, "on": True, "0": False, "false": False, "no": False, "off": False}


def init(**flags: Any) -> None:
    """Set `use_gpu`, `gpu_id` and `seed`, where 0 is a new one each run. Variables PADDLE_INIT_<FLAG> give flags too.

    With `use_gpu`, `trainer_count` starts as many ranks. On the CPU, every batch is shared among all cores anyway.
    """
    given = {key.removeprefix(_PREFIX).lower(): text for key, text in os.environ.items() if key.startswith(_PREFIX)}
    flags = given | flags
    with locating("paddle.init"):
        use_gpu = _TRUTHS.get(str(flags.get("use_gpu", False)).lower())
        if use_gpu is None:
            raise ArgumentError(f"got use_gpu={flags['use_gpu']!r}, but needs True or False")
        trainers = _whole(flags, "trainer_count", 1)
        first = _whole({"gpu_id": 0} | flags, "gpu_id", 0) if use_gpu else 0
        graph.seed(_whole(flags, "seed", 0))
    known = [*_WITHOUT_EFFECT, "gpu_id", "seed", "trainer_count", "use_gpu"]
    for name in [name for name in flags if name not in known]:
        hint = "".join(f"; did you mean {near}?" for near in difflib.get_close_matches(name, known, n=1))
        warn(f"paddle.init ignores the unknown flag {name}{hint}")
    if use_gpu:
        if not joining.group():  # ranks that a launcher has started need only a card each
            devices.request_gpu(first + trainers - 1)
        devices.use(first)
        spread_over(range(first, first + trainers), "trainer_count")
    elif "use_gpu" in flags:
        devices.use(None)


def _whole(flags: dict[str, Any], name: str, least: int) -> int:
    value = flags.get(name, 1)
    return whole_number(int(value) if isinstance(value, str) and value.isdecimal() else value, name, least)
