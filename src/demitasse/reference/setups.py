"""The part of a file's setup that some of its examples need."""

import ast
import re

from demitasse.reference.entry import Entry


def needed(setup: str, code: str) -> list[str]:
    """The statements of the setup, without the imports and functions that the code does not depend on."""
    kept: list[str] = []
    for statement in reversed(ast.parse(setup).body):
        used = set(re.findall(r"(?<![.\w])\w+", "\n".join([code, *kept])))
        if isinstance(statement, ast.Import | ast.ImportFrom):
            statement.names = [alias for alias in statement.names if (alias.asname or alias.name) in used]
            kept += [ast.unparse(statement)] if statement.names else []
        elif not isinstance(statement, ast.FunctionDef) or statement.name in used:
            kept.append(ast.get_source_segment(setup, statement) or "")
    return kept[::-1]


def standing_alone(entry: Entry) -> str:
    """The example, with what it needs typed before it."""
    typed = (">>> " + statement.replace("\n", "\n... ") for statement in needed(entry.setup, entry.example))
    return "\n".join([*typed, entry.example])
