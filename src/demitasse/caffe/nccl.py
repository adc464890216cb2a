"""pycaffe's way to train on several devices: the script starts a process for each, and this joins their solvers."""

from demitasse.caffe import settings
from demitasse.caffe.errors import UsageError
from demitasse.caffe.solver import Solver
from demitasse.core.wording import a_type
from demitasse.ranks import adopting, joining


class NCCL:
    """Joins a solver to those of the other processes that give the same `uid`, after `set_solver_count` and `_rank`.

    From then on each update combines their gradients. So giving this to `add_callback` or `after_backward`, as Caffe
    needed, changes nothing.
    """

    _is_built_in = True

    def __init__(self, solver: Solver, uid: str = "") -> None:
        if not isinstance(solver, Solver):
            raise UsageError(f"NCCL got {a_type(solver)}, but needs a solver")
        rank, count = settings.solver_rank(), settings.solver_count()
        if rank >= count:
            raise UsageError(f"NCCL got the solver of rank {rank}, but set_solver_count has said {count}")
        if count > 1 and joining.group() is None:
            if not (isinstance(uid, str) and uid):
                raise UsageError(f"NCCL got the uid {uid!r}, but needs the one from NCCL.new_uid() on every solver")
            adopting.adopt(uid, rank, count)
        self._solver = solver
        solver._join()

    @staticmethod
    def new_uid() -> str:
        """The name of a new group of solvers."""
        return adopting.new_name()

    def bcast(self) -> None:
        """Give every solver the weights of the first."""
        if self._solver._team:
            self._solver._team.align_weights(self._solver.iter)
