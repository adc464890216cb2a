"""What the reference knows of one name."""

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Entry:
    name: str  # in full, as in "demitasse.nn.Linear", "solver.lr_policy" or "demitasse train"
    kind: str  # such as "class", "Caffe layer" or "flag"
    signature: str  # with the defaults
    text: str  # paragraphs; indented lines and `spans` are code
    aliases: tuple[str, ...] = ()
    members: tuple["Entry", ...] = ()  # methods and properties, fields, or flags
    example: str = ""
    setup: str = ""  # the Python that the example takes for granted

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def is_setting(self) -> bool:
        """Settings are rows of their owner's table. Other members are paragraphs."""
        return self.kind in ("field", "flag")

    def with_members(self) -> Iterator["Entry"]:
        yield self
        yield from self.members
