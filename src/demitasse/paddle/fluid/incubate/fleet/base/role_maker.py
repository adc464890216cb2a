"""Where a trainer learns its place. Here that is always from the launcher."""

from collections.abc import Sequence

from demitasse.paddle import processes
from demitasse.paddle.fluid.graph.members import Refusing
from demitasse.paddle.unsupported import NotSupportedError, refusing
from demitasse.ranks import count, rank

__all__ = ["PaddleCloudRoleMaker", "UserDefinedCollectiveRoleMaker"]
__getattr__ = refusing(__name__, __all__)


class Role(Refusing):
    def is_worker(self) -> bool:
        """Always True: every process trains."""
        return True

    def is_server(self) -> bool:
        """Always False: there are no parameter servers."""
        return False

    def is_first_worker(self) -> bool:
        """Whether this is trainer 0."""
        return self.worker_index() == 0

    def worker_index(self) -> int:
        """This trainer's number, from 0."""
        processes.trainers()
        return rank()

    def worker_num(self) -> int:
        """The number of trainers."""
        processes.trainers()
        return count()


class PaddleCloudRoleMaker(Role):
    """It needs `is_collective=True`."""

    def __init__(self, is_collective: bool = False) -> None:
        if not is_collective:
            raise NotSupportedError("parameter servers are not supported; use is_collective=True")


class UserDefinedCollectiveRoleMaker(Role):
    """There need to be as many ranks as endpoints."""

    def __init__(self, current_id: int = 0, worker_endpoints: Sequence[str] | None = None) -> None:
        processes.trainers(len(worker_endpoints or ()))
