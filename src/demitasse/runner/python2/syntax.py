"""From Python 2's text to Python 3's syntax tree, with the lines where they were."""

import ast
import codecs
import re
import warnings
from typing import Any

from demitasse.runner.python2.fixers import ParseError, TokenError, fixed, token
from demitasse.runner.python2.strings import text_of

_LITERAL = re.compile(r"""(\w*)('{3}|"{3}|'|")(.*)\2""", re.DOTALL)
_CHANGED_ESCAPE = re.compile(r"\\([uUN]|x[89a-fA-F]|[23][0-7]{2})")  # now a character; then a byte, or no escape


def parse(source: str, path: str) -> ast.Module:
    """Return the tree, or raise a SyntaxError that points into the original."""
    tree = _fixed(source, path)
    for leaf in tree.leaves():
        leaf.prefix = leaf.prefix.expandtabs(8)  # Python 2 let tabs and spaces mix
        if leaf.type == token.INDENT:
            leaf.value = leaf.value.expandtabs(8)
        elif leaf.type == token.STRING:
            leaf.value = _literal(leaf.value, "unicode_literals" in tree.future_features)
    lines = _original_lines(tree)
    try:
        module = parse_quietly(str(tree), path)
    except SyntaxError as error:
        raise _mistake(error.msg, source, path, lines[min(error.lineno or 1, len(lines) - 1)]) from None
    node: Any
    for node in ast.walk(module):
        if hasattr(node, "lineno"):
            node.lineno, node.end_lineno = lines[node.lineno], max(lines[node.lineno], lines[node.end_lineno])
            node.col_offset = node.end_col_offset = -1  # columns have moved, so tracebacks are to mark none
    return module


def parse_quietly(source: str, path: str) -> ast.Module:
    r"""Parse Python 3, with no warning about "\d" and the like."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(source, path)


def _fixed(source: str, path: str) -> Any:
    try:
        return fixed(source, path)
    except ParseError as error:
        problem, line = "invalid syntax, for Python 2", error.context[1][0]
    except TokenError as error:
        problem, line = error.args[0], error.args[1][0]
    except IndentationError as error:
        problem, line = error.msg, error.lineno
    raise _mistake(problem, source, path, line)


def _mistake(problem: str, source: str, path: str, line: int) -> SyntaxError:
    lines = source.removesuffix("\n").split("\n")
    line = min(line, len(lines))
    return SyntaxError(problem, (path, line, None, lines[line - 1]))


def _literal(written: str, unicode_by_default: bool) -> str:
    parts = _LITERAL.fullmatch(written)
    assert parts is not None
    prefix, body = parts[1].lower(), parts[3]
    if prefix == "ur":
        return repr(body.encode("raw_unicode_escape").decode("raw_unicode_escape"))
    is_plain = not prefix and not unicode_by_default
    if (is_plain and _CHANGED_ESCAPE.search(body)) or (prefix == "b" and not body.isascii()):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            data = codecs.escape_decode(body.encode())[0]
        return repr(text_of(data) if is_plain else data)
    return written


def _original_lines(tree: Any) -> list[int]:
    """For each line of the fixed text, the line that it came from. Some fixers add or drop lines."""
    known: dict[int, int] = {}
    line = 1
    for leaf in tree.leaves():
        line += leaf.prefix.count("\n")
        if leaf.lineno and leaf.value:  # a leaf that a fixer made has no line
            for below in range(leaf.value.rstrip("\n").count("\n") + 1):
                known.setdefault(line + below, leaf.lineno + below)
        line += leaf.value.count("\n")
    lines = [1]
    for number in range(1, line + 1):
        lines.append(known.get(number, lines[-1]))
    return lines
