"""The little markup that entries have: paragraphs, lists, indented code and `spans`."""

import re
import textwrap
from collections.abc import Iterator


def blocks(text: str) -> Iterator[tuple[bool, str]]:
    """Yield whether each block is code, and its text. A paragraph, or an item of a list, comes as one line.

    A block that ends no sentence is a formula too, since Python drops the indent of a docstring's only paragraph.
    """
    for block in re.split(r"\n\s*\n", text.strip("\n")) if text else []:
        if block.startswith("    ") or not block.rstrip().endswith((".", ":")):
            yield True, textwrap.dedent(block)
        else:
            yield False, "\n".join(" ".join(item.split()) for item in re.split(r"\n(?=- )", block))
