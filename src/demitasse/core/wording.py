"""Names as they stand in messages."""

import re

# Capitals are spelt out, as in "an LSTM".
_VOWEL_SOUND = re.compile(r"(?i:[aeio]|u(?!int|ni|s)|nd)|[FHLMNRSX][A-Z]")


def with_article(name: str) -> str:
    return f"{'an' if _VOWEL_SOUND.match(name) else 'a'} {name}"


def a_type(item: object) -> str:
    """What the item is: "an int", "a Tensor" or "None"."""
    return "None" if item is None else with_article(type(item).__name__)
