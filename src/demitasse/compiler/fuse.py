"""Fuses elementwise nodes and per-channel sums with each other, and into the kernels around them.

First it is decided which elementwise values are stored. Every other one is computed again wherever it is needed. So
between two convolutions, only the first one's raw output is stored: batch norm, ReLU and dropout run as the second
loads it, and once more in the backward pass.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable

from demitasse.backends.base import Backend
from demitasse.backends.steps import Region, Step
from demitasse.compiler.schedule import Role, Schedule, Time
from demitasse.core.graph import Graph, Node, Value
from demitasse.core.spec import float32

_CHEAP = 4  # the cost up to which computing a value again beats storing and loading it
_LONGEST_CHAIN = 7  # the cost at which even a value with one user is stored
_MOST_OPERANDS = 80  # of a region; the interpreter has room for 96
_COSTS = dict.fromkeys(["exp", "sigmoid", "log", "log1p", "tanh", "sin", "cos", "power", "softplus", "sqrt"], 5)
_COSTS["widen"] = 0  # from a narrower type, in which a back end stores some values


def fuse(graph: Graph, backend: Backend) -> list[Step]:
    """Return the steps in the order in which they run."""
    return _Fuser(graph, backend).steps()


class _Fuser(Schedule):
    def __init__(self, graph: Graph, backend: Backend) -> None:
        super().__init__(graph, backend)
        self.results = set(graph.results)
        self.numbers = {node: number for number, node in enumerate(self.nodes)}
        self.stored = set(self.results)
        self._store_ends_of_sinks()
        self._store_what_is_shared()

    def _store_ends_of_sinks(self) -> None:
        """If a kernel's output has one chain of users, store the chain's end in its place."""
        for anchor in self.nodes:
            if self.roles[anchor] is Role.ANCHOR and anchor.outputs:
                y = anchor.outputs[0]
                while len(users := self.users[y]) == 1 and self.times[users[0]] == self.times[anchor]:
                    y = users[0].outputs[0]
                self.stored.add(y)

    def _can_recompute(self, user: Node, x: Value) -> bool:
        if self.in_region(user):
            return x in self.streams(user)
        kernel = self.kernels.get(user)
        if kernel is None or not kernel.sources or x.dtype != float32:
            return False
        return all(place in kernel.sources for place, value in enumerate(user.inputs) if value is x)

    def _store_what_is_shared(self) -> None:
        loads: dict[Value, set[Value]] = {}  # the stored tensors that computing a value reads
        costs: dict[Value, int] = {}
        for node in self.nodes:
            if self.roles[node] is not Role.MAP:
                continue
            y, streams = node.outputs[0], set(self.streams(node))
            read = set().union(*(loads.get(x, {x}) for x in streams))
            cost = _COSTS.get(node.op.name, 1) + sum(costs.get(x, 0) for x in streams)
            cheap = len(read) <= 1 and cost <= _CHEAP
            worth_storing = (len(self.users[y]) > 1 and not cheap) or cost >= _LONGEST_CHAIN
            if worth_storing or not all(self._can_recompute(user, y) for user in self.users[y]):
                self.stored.add(y)
            if y not in self.stored:
                loads[y], costs[y] = read, cost

    def _with_recomputed(self, roots: Iterable[Node]) -> list[Node]:
        """The roots and the unstored values behind them, in order."""
        found, waiting = set(), list(roots)
        while waiting:
            node = waiting.pop()
            if node not in found:
                found.add(node)
                waiting += [made for x in node.inputs if x not in self.stored and (made := self.map_of(x))]
        return sorted(found, key=self.numbers.__getitem__)

    def _regions(self, roots: list[Node]) -> list[Region]:
        """Roots of one time share a region if they share a tensor, as far as there is room."""
        parents: dict[Value, Value] = {}

        def find(x: Value) -> Value:
            while (parent := parents.setdefault(x, x)) is not x:
                parents[x] = parents[parent]
                x = parents[x]
            return x

        chains = {root: self._with_recomputed([root]) for root in roots}
        for root, chain in chains.items():
            tensors = [x for node in chain for x in self.streams(node)]
            for x in tensors + (list(root.outputs) if self.roles[root] is Role.MAP else []):
                parents[find(x)] = find((tensors or root.outputs)[0])

        groups: list[list[Node]] = []
        latest: dict[Value, tuple[list[Node], int]] = {}
        for root, chain in chains.items():
            family = find(root.outputs[0] if self.roles[root] is Role.MAP else root.inputs[0])
            operands = len({x for node in chain for x in node.inputs}) + 2 * len(chain)
            group, used = latest.get(family, ([], _MOST_OPERANDS))
            if used + operands > _MOST_OPERANDS or not group:
                groups.append(group := [])
                used = 0
            group.append(root)
            latest[family] = group, used + operands
        return [
            Region(self.shape(group[0]), self._with_recomputed(group), [y for root in group for y in root.outputs])
            for group in groups
        ]

    def _step(self, node: Node) -> Step:
        made = {place: self.map_of(x) for place, x in enumerate(node.inputs) if x not in self.stored}
        sources = {
            place: Region(self.shape(root), self._with_recomputed([root]), [], root.outputs[0])
            for place, root in made.items()
            if root
        }
        return Step(node, sources)

    def steps(self) -> list[Step]:
        at: dict[Time, list[Node]] = defaultdict(list)
        for node in self.nodes:
            if self.roles[node] is not Role.MAP or node.outputs[0] in self.stored:
                at[self.times[node]].append(node)
        steps: list[Step] = []
        for time in sorted(at):
            steps += [self._step(node) for node in at[time] if not self.in_region(node)]
            regions = self._regions([node for node in at[time] if self.in_region(node)])
            if regions and time[1] == 0:
                steps[-1].sink = regions.pop(0)
            steps += [Step(None, sink=region) for region in regions]
        steps = self._moved_into_readers(steps)

        readers = Counter(x for step in steps for x in step.inputs) + Counter(self.results)
        for step in steps:
            if step.sink:
                step.sink.stored = [y for y in step.sink.stored if y in readers]
                step.only_sink_reads = step.node is not None and step.node.outputs[0] not in readers
        return steps

    def _moved_into_readers(self, steps: list[Step]) -> list[Step]:
        """A lone region, such as a residual add, can be the source of the first kernel that reads its result."""
        lone: dict[Value, Step] = {}
        moved = set()
        for step in steps:
            node, inputs = step.node, step.inputs
            kernel = self.kernels.get(node) if node else None
            if node and kernel and kernel.reads_all_once and (x := node.inputs[0]) in lone and inputs.count(x) == 1:
                region = lone[x].sink
                assert region
                region.result, step.sources[0] = x, region
                moved.add(lone[x])
            for x in inputs:
                lone.pop(x, None)
            if node is None and step.sink and len(stored := step.sink.stored) == 1 and self.map_of(stored[0]):
                lone[stored[0]] = step
        return [step for step in steps if step not in moved]
