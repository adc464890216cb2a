"""Running samples through the stages, in parallel where they come from files."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any

from demitasse.core.threads import get_threads
from demitasse.data.background import Result, in_parallel
from demitasse.data.blocks import Block, Item, Source, joined, joined_ragged
from demitasse.data.sampling import Ids
from demitasse.data.stages import Stage, called

UNBATCHED_ROWS = 64  # samples taken from memory at once when there is no batch
FILES_PER_TASK = 32  # enough to outweigh the hand-over to a thread, few enough to stop promptly


@dataclass(frozen=True)
class Reader:
    """Makes the items of one epoch."""

    source: Source
    stages: Sequence[Stage]
    epoch: int

    def samples(self, ids: Ids) -> Generator[Item, None, None]:
        """Yield these samples one by one."""
        tasks = pieces(ids, UNBATCHED_ROWS if self.source.in_memory else 1)
        with closing(self._run(list, tasks)) as results:
            for block in chain.from_iterable(results):
                yield from block.items()

    def batches(
        self, batches: Sequence[Ids], ragged: Sequence[int], functions: Sequence[Callable[..., Any]]
    ) -> Generator[Item, None, None]:
        """Yield a batch of each of these sets of samples, passed through `functions`."""
        task_size = max(map(len, batches), default=1) if self.source.in_memory else FILES_PER_TASK
        tasks = (task for batch in batches for task in pieces(batch, task_size))
        with closing(self._run(lambda blocks: list(blocks) if ragged else [joined(blocks)], tasks)) as results:
            for batch in batches:
                blocks = chain.from_iterable(islice(results, math.ceil(len(batch) / task_size)))
                item: Item = joined_ragged(blocks, ragged) if ragged else joined(blocks).finished().columns
                for function in functions:
                    item = called(function, item)
                yield item

    def _run(self, gather: Callable[[Iterator[Block]], Result], tasks: Iterable[Ids]) -> Generator[Result, None, None]:
        def work(task: Ids) -> Result:
            return gather(self._blocks(task))

        if self.source.in_memory:  # too quick to repay a hand-over
            return (work(task) for task in tasks)
        return in_parallel(work, tasks, get_threads(), ahead=2 * get_threads())

    def _blocks(self, ids: Ids) -> Iterator[Block]:
        enough_pixels = None
        for stage in reversed(self.stages):
            enough_pixels = stage.enough_pixels(enough_pixels)
        blocks = self.source.read(ids, enough_pixels)
        for stage in self.stages:
            blocks = chain.from_iterable(map(partial(stage.apply, epoch=self.epoch), blocks))
        return (block.finished() for block in blocks)


def pieces(ids: Ids, size: int) -> Iterator[Ids]:
    return (ids[start : start + size] for start in range(0, len(ids), size))
