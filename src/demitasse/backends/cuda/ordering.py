"""Puts a segment's launches in their final order, before its memory is planned.

- Weight gradients run on side lanes. What depends on them moves to the end, as do the checks for finite values.
- A bucket's sum over ranks starts once its gradients exist. All share a lane, which keeps their order on every rank.
- The alarm follows those sums and the checks before it, and tells the other ranks whether one has failed.
- After the last check, whatever writes outside the arena is guarded: it does nothing if a check has failed.
- Tasks of one kernel that do not depend on each other share a launch.
- So do sweeps of one block that follow each other, such as batch norm's arithmetic on a number for each channel.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from cupy.cuda import runtime

from demitasse.backends.cuda.libraries import LANES, SUM_LANE
from demitasse.backends.cuda.tasks import Body, in_turn
from demitasse.backends.placement import Buffer, Placed
from demitasse.backends.steps import Launch
from demitasse.core.spec import int32
from demitasse.ops.checks import CheckFinite, WarnWhere

_Key = Buffer | int  # a Variable's old and new values are two buffers in one slot
_LONGEST_CHAIN, _SMALL_TASK = 8, 60  # tasks, and the words of each. Together they fit a kernel's argument.


def ordered(launches: list[Launch]) -> Iterator[Launch]:
    for is_native, group in itertools.groupby(launches, lambda launch: launch.kernel is not None):
        run = list(group)
        yield from _segment(run) if is_native else run


def _keys(launch: Launch, access: str) -> set[_Key]:
    return {placed.buffer.slot or placed.buffer for placed in launch.arguments[access]}


class _Footprint:
    """What some launches read and write."""

    def __init__(self, launches: Iterable[Launch] = ()) -> None:
        self.touched: set[_Key] = set()
        self.written: set[_Key] = set()
        for launch in launches:
            self.add(launch)

    def add(self, launch: Launch) -> None:
        self.touched |= _keys(launch, "reads") | _keys(launch, "writes")
        self.written |= _keys(launch, "writes")

    def holds_up(self, launch: Launch) -> bool:
        return bool(self.written & _keys(launch, "reads") or self.touched & _keys(launch, "writes"))


def _split(launches: list[Launch], is_late: Callable[[Launch], bool]) -> tuple[list[Launch], list[Launch]]:
    """Return the launches that keep their time, and the late ones with all that has to follow those."""
    early, late, footprint = [], [], _Footprint()
    for launch in launches:
        if is_late(launch) or footprint.holds_up(launch):
            late.append(launch)
            footprint.add(launch)
        else:
            early.append(launch)
    return early, late


def _segment(launches: list[Launch]) -> list[Launch]:
    checks = [launch for launch in launches if "values" in launch.arguments]
    after_checks = launches[launches.index(checks[-1]) + 1 :] if checks else []
    guarded = {x for x in after_checks if "tasks" in x.arguments and any(y.buffer.slot for y in x.arguments["writes"])}
    aside = _Footprint(launch for launch in launches if launch.arguments.get("can_wait")).written
    summed = _Footprint(launch for launch in launches if "sum" in launch.arguments)

    def can_be_late(launch: Launch) -> bool:
        is_finite_check = "values" in launch.arguments and isinstance(launch.nodes[0].op, CheckFinite)
        return is_finite_check or summed.holds_up(launch) or not aside.isdisjoint(_keys(launch, "reads"))

    rest, last = _split(launches, guarded.__contains__)
    first, middle = _split(rest, can_be_late)
    if not checks:
        return _with_lanes([*_shared(first), *_shared(middle)])

    flags = Placed.new((1 + len(checks),), int32, (1,))  # the first stops the guarded launches
    stop = flags.along(0, 0, 1)
    for number, check in enumerate(checks, 1):
        own = flags.along(0, number, 1)
        check.arguments["tasks"][0].places += [own, own if isinstance(check.nodes[0].op, WarnWhere) else stop]
    for launch in launches:
        if "alarm" in launch.arguments:
            launch.arguments["reads"] = [stop]
    last = [replace(launch, arguments={**launch.arguments, "stop": stop}) for launch in _shared(last)]
    body = _with_lanes([*_with_early_sums(list(_shared(first)), middle), *last])

    def clear(addresses: list[int], stream: int, lane: int) -> None:
        runtime.memsetAsync(addresses[0], 0, flags.buffer.size, stream)

    # The checked values are kept to the end, so that a failure can be explained.
    kept = [flags, *(x for check in checks for x in check.arguments["values"])]
    return [
        Launch("clear_flags", {"reads": [], "writes": [flags], "call": clear}, []),
        *body,
        Launch("read_flags", {"reads": kept, "writes": [], "checks": tuple(checks)}, []),
    ]


def _with_early_sums(first: list[Launch], middle: list[Launch]) -> list[Launch]:
    """Move each bucket, with the late launches that fill it, to just after the last of `first` that those need.

    No bucket passes another or an alarm, since NCCL needs the same order on all ranks, whatever their plans.
    """
    result: list[Launch] = []
    before_alarm = itertools.takewhile(lambda launch: "alarm" not in launch.arguments, middle)
    for bucket in [launch for launch in before_alarm if "sum" in launch.arguments]:
        end = middle.index(bucket) + 1
        others, needed = _split(middle[:end][::-1], lambda launch: "sum" in launch.arguments)
        footprint = _Footprint(needed)
        ready = max((number for number, launch in enumerate(first, 1) if footprint.holds_up(launch)), default=0)
        moved = list(_shared(needed[::-1]))
        for launch in moved:
            if "tasks" in launch.arguments or launch is bucket:  # cuDNN and cuBLAS have no handle for that lane
                launch.arguments["lane"] = SUM_LANE
        result += [*first[:ready], *moved]
        first, middle = first[ready:], [*others[::-1], *middle[end:]]
    return [*result, *first, *_shared(middle)]


def _shared(launches: list[Launch]) -> Iterator[Launch]:
    for has_tasks, group in itertools.groupby(launches, lambda launch: "tasks" in launch.arguments):
        if not has_tasks:
            yield from group
            continue
        yield from _chained(launch for wave in _waves(list(group)) for launch in _side_by_side(wave))


def _side_by_side(wave: list[Launch]) -> Iterator[Launch]:
    by_kernel: dict[tuple[str | None, Body], list[Launch]] = defaultdict(list)
    for launch in wave:
        by_kernel[launch.kernel, launch.arguments["tasks"][0].body].append(launch)
    for (_, body), alike in by_kernel.items():
        for start in range(0, len(alike), body.most_tasks):
            yield _joined(alike[start : start + body.most_tasks])


def _chained(launches: Iterable[Launch]) -> Iterator[Launch]:
    def is_small(launch: Launch) -> bool:
        task, *others = launch.arguments["tasks"]
        return launch.kernel in ("map", "copy") and not others and task.blocks == 1 and task.body.words <= _SMALL_TASK

    for are_small, group in itertools.groupby(launches, is_small):
        while chain := list(itertools.islice(group, _LONGEST_CHAIN if are_small else 1)):
            launch = _joined(chain)
            if len(chain) > 1:
                launch.kernel, launch.arguments["tasks"] = "map", [functools.reduce(in_turn, launch.arguments["tasks"])]
            yield launch


def _waves(launches: list[Launch]) -> list[list[Launch]]:
    """Each goes into the first wave after all that hold it up."""
    waves: list[tuple[list[Launch], _Footprint]] = []
    for launch in launches:
        number = next((n + 1 for n in reversed(range(len(waves))) if waves[n][1].holds_up(launch)), 0)
        if number == len(waves):
            waves.append(([], _Footprint()))
        waves[number][0].append(launch)
        waves[number][1].add(launch)
    return [wave for wave, _ in waves]


def _joined(alike: list[Launch]) -> Launch:
    if len(alike) == 1:
        return alike[0]
    arguments = {name: [x for launch in alike for x in launch.arguments[name]] for name in ("reads", "writes", "tasks")}
    return Launch(alike[0].kernel, arguments, list(dict.fromkeys(node for launch in alike for node in launch.nodes)))


def _with_lanes(launches: list[Launch]) -> list[Launch]:
    """A `join` waits for a side lane. It names the memory of that lane's launches, which is thus not reused before."""
    result: list[Launch] = []
    running: dict[int, tuple[list[Launch], _Footprint]] = defaultdict(lambda: ([], _Footprint()))
    lanes = itertools.cycle(range(1, LANES))

    def join(lane: int) -> None:
        held = [x for launch in running.pop(lane)[0] for x in launch.arguments["reads"] + launch.arguments["writes"]]
        result.append(Launch("join", {"reads": held, "writes": [], "join": lane}, []))

    for launch in launches:
        can_wait = launch.arguments.get("can_wait") and launch is not launches[-1]
        own = next(lanes) if can_wait else launch.arguments.get("lane", 0)
        awaited = [lane for lane, (_, footprint) in running.items() if lane == own or footprint.holds_up(launch)]
        if own == SUM_LANE:  # it waits for them by itself, and the backward pass goes on
            launch.arguments["follows"] = tuple(lane for lane in awaited if lane != own)
        else:
            for lane in awaited:
                join(lane)
        if own:
            launch.arguments["lane"] = own
            running[own][0].append(launch)
            running[own][1].add(launch)
        result.append(launch)
    for lane in list(running):
        join(lane)
    return result
