"""Sums go through MPI. As NCCL demands, all ranks have to record one together, or none."""

import itertools

import card
import numpy as np

available = True
NCCL_SUM, NCCL_MAX = 0, 2
NCCL_INT32, NCCL_FLOAT32 = 2, 7
_TYPES, _JOINS = {NCCL_INT32: np.int32, NCCL_FLOAT32: np.float32}, {NCCL_SUM: np.sum, NCCL_MAX: np.max}
_group = None


def get_unique_id():
    return np.random.default_rng().bytes(128)


def groupStart():
    global _group
    _group = []


def groupEnd():
    global _group
    for stream, work in _group:
        card.enqueue(stream, work)
    _group = None


class NcclCommunicator:
    def __init__(self, ndev, commId, rank):
        card.refuse_in_capture("joining")
        self._gather, self._recorded = lambda item: [item], itertools.count()
        if ndev > 1:
            from mpi4py import MPI

            self._gather = MPI.COMM_WORLD.Dup().allgather
        assert len(commId) == 128 and self._gather((commId, rank)) == [(commId, number) for number in range(ndev)]

    def allReduce(self, sendbuf, recvbuf, count, datatype, op, stream):
        recording = next(self._recorded) if card.is_capturing(stream) else None

        def work():
            given, target = (card.array_at(at, _TYPES[datatype], (count,), (1,)) for at in (sendbuf, recvbuf))
            recordings, arrays = zip(*self._gather((recording, given.copy())), strict=True)
            assert set(recordings) == {recording}, "the ranks' sums come from different recordings"
            card.counts["recorded sums"] += recording is not None
            with np.errstate(all="ignore"):
                target[...] = _JOINS[op](arrays, 0)

        if _group is None:
            card.enqueue(stream, work)
        else:
            _group.append((stream, work))
