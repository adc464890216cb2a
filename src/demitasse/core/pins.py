"""Running code again, later, on the values that its Variables once had."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager

from demitasse.core.context import changed
from demitasse.core.device import DeviceArray
from demitasse.core.tensor import Tensor
from demitasse.core.variable import Lease, Variable, watch_versions


class Pinned(Mapping[Variable, Tensor]):
    """The present values of Variables, cut off from them. Holding one costs a copy only if its Variable is written."""

    def __init__(self, variables: Sequence[Variable] = (), keys: Iterable[Variable] | None = None) -> None:
        """With `keys`, each value is found under the Variable at the same place there."""
        leases = map(Variable._pin, variables)
        owners = variables if keys is None else keys
        self.leases: dict[Variable, Lease | DeviceArray] = dict(zip(owners, leases, strict=True))

    def __getitem__(self, variable: Variable) -> Tensor:
        return self.leases[variable].tensor()

    def __iter__(self) -> Iterator[Variable]:
        return iter(self.leases)

    def __len__(self) -> int:
        return len(self.leases)


class Pins:
    """Pins many Variables again and again, at little cost while they stay the same."""

    def __init__(self, variables: Iterable[Variable]) -> None:
        self._variables = list(dict.fromkeys(variables))
        self._versions = watch_versions(self._variables)
        self._latest: tuple[list[int], Pinned] = [], Pinned()

    def take(self) -> Pinned:
        """Return the present values: the very same mapping as before, if none has changed."""
        if (versions := self._versions()) != self._latest[0]:
            self._latest = versions, Pinned(self._variables)
        return self._latest[1]

    def release(self) -> None:
        """Let go of the values, so that the next write copies none."""
        self._latest = [], Pinned()


def standing_in(values: Mapping[Variable, Tensor]) -> AbstractContextManager[None]:
    """Within this block, these Variables read as these tensors, and no assignment to any Variable lasts."""
    return changed(stand_ins=dict(values))
