"""From a program's text to code."""

import ast
import importlib.util
import warnings
from pathlib import Path
from types import CodeType
from typing import Any

from demitasse.runner.python2 import meaning, syntax

_NEW_NODES = ast.AnnAssign, ast.AsyncFunctionDef, ast.JoinedStr, ast.MatMult, ast.NamedExpr, ast.Nonlocal, ast.YieldFrom


def read_source(path: str) -> str:
    """The text of a file, in the encoding that its first lines name."""
    try:
        return importlib.util.decode_source(Path(path).read_bytes())
    except (SyntaxError, UnicodeDecodeError) as error:
        raise SyntaxError(
            f"cannot read {path}: {error}; save it as UTF-8, or name its encoding in a coding line"
        ) from None


def translated(source: str, path: str) -> ast.Module | None:
    """The tree that does what this Python 2 did, or None for a text that can only be Python 3."""
    as_python_3 = _as_python_3(source, path)
    if as_python_3 and any(map(_is_new, ast.walk(as_python_3))):
        return None
    try:
        return meaning.rewritten(syntax.parse(source, path))
    except SyntaxError:
        if as_python_3 is None:
            raise
        return None


def is_only_python_2(path: str) -> bool:
    try:
        source = read_source(path)
        return _as_python_3(source, path) is None and syntax.parse(source, path) is not None
    except (OSError, SyntaxError):
        return False


def compiled(program: ast.Module | str, path: str) -> CodeType:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SyntaxWarning)  # as for `x is 0`, which Python 2 took in silence
        code: CodeType = compile(program, path, "exec", dont_inherit=True)
        return code


def expression(source: str) -> CodeType:
    """Code for `eval`. Programs read whole data files that way, so the slow parser sees only what needs it."""
    module = _as_python_3(source, "<string>") or syntax.parse(source, "<string>")
    match module.body:
        case [ast.Expr()]:
            statement: Any = meaning.rewritten(module).body[0]
            return compile(ast.Expression(statement.value), "<string>", "eval")
    return compile(source, "<string>", "eval")


def _as_python_3(source: str, path: str) -> ast.Module | None:
    try:
        return syntax.parse_quietly(source, path)
    except SyntaxError:
        return None


def _is_new(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return isinstance(node.func, ast.Name) and node.func.id == "super" and not node.args
    new_fields = "annotation", "cause", "kwonlyargs", "returns"
    return isinstance(node, _NEW_NODES) or any(getattr(node, field, None) for field in new_fields)
