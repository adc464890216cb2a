"""Rewrites a syntax tree wherever Python 3 would give the same words another meaning.

The new nodes use names in angle brackets, which no program can have. `builtin_names` supplies them.
"""

import ast
from collections.abc import Iterator
from typing import Any

from demitasse.runner.python2.attributes import CHANGED

_SCOPES = ast.FunctionDef, ast.Lambda, ast.ClassDef


def rewritten(module: ast.Module) -> ast.Module:
    imports = [node for node in module.body if isinstance(node, ast.ImportFrom) and node.module == "__future__"]
    _Rewriter({alias.name for node in imports for alias in node.names}).visit(module)
    return ast.fix_missing_locations(module)


def _load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(_load(name), list(arguments), [])


def _assign(name: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(name, ast.Store())], value)


def _in_scope(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, _SCOPES):
            yield from _in_scope(child)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, futures: set[str]) -> None:
        self._futures = futures

    def visit(self, node: ast.AST) -> Any:
        """Rewrite from the leaves up, and put what is new on the line of what it replaces."""
        self.generic_visit(node)
        rewrite = getattr(self, f"_{type(node).__name__.lower()}", None)
        new = (rewrite and rewrite(node)) or node
        for part in new if isinstance(new, list) else [new]:
            ast.copy_location(part, node)
        return new

    def _divides(self, node: ast.BinOp | ast.AugAssign) -> bool:
        return isinstance(node.op, ast.Div) and "division" not in self._futures

    def _binop(self, node: ast.BinOp) -> ast.expr:
        return _call("<divide>", node.left, node.right) if self._divides(node) else node

    def _augassign(self, node: ast.AugAssign) -> list[ast.stmt]:
        if not self._divides(node):
            return [node]
        # In `a()[b()] /= c`, each of a and b is called once.
        target: Any = node.target
        parts = {f"<{part}>": part for part in ("value", "slice") if hasattr(target, part)}
        before = [_assign(name, getattr(target, part)) for name, part in parts.items()]
        for name, part in parts.items():
            setattr(target, part, _load(name))
        read = type(target)(**{**dict(ast.iter_fields(target)), "ctx": ast.Load()})
        after = [ast.Delete([ast.Name(name, ast.Del())]) for name in parts]
        return [*before, ast.Assign([target], _call("<divide in place>", read, node.value)), *after]

    def _attribute(self, node: ast.Attribute) -> ast.expr:
        if node.attr in CHANGED and isinstance(node.ctx, ast.Load):
            return _call(f"<.{node.attr}>", node.value)
        return node

    def _call(self, node: ast.Call) -> None:
        name = node.func.id if isinstance(node.func, ast.Name) else None
        if name == "print" and "print_function" not in self._futures:
            node.func = _load("<print>")
        elif name == "unicode" and node.args and (node.args[1:] or node.keywords):
            node.func = _call("<.decode>", node.args.pop(0))

    def _classdef(self, node: ast.ClassDef) -> None:
        node.decorator_list.append(_load("<class>"))

    def _excepthandler(self, node: ast.ExceptHandler) -> None:
        if node.name:  # the name outlived the block
            node.body.insert(0, _assign(node.name, _load("<error>")))
            node.name = "<error>"

    def _functiondef(self, node: ast.FunctionDef) -> None:
        inside = list(_in_scope(node))
        start = int(ast.get_docstring(node) is not None)
        if any(isinstance(part, ast.Yield) for part in inside):  # a StopIteration simply ended a generator
            handler = ast.ExceptHandler(_load("StopIteration"), None, [ast.Return(None)])
            node.body[start:] = [ast.Try(node.body[start:], [handler], [], [])]
        declarations = [part for part in inside if isinstance(part, ast.Global)]
        if declarations:  # they could come after the names' first use
            node.body.insert(start, ast.Global([name for part in declarations for name in part.names]))
            for declaration in declarations:
                declaration.names = ["<nothing>"]
        for part in inside:
            if isinstance(part, ast.ImportFrom) and part.names[0].name == "*":  # allowed only in modules today
                self._run_in_module(node, part)

    def _run_in_module(self, function: ast.AST, statement: ast.stmt) -> None:
        call = _call("exec", ast.Constant(ast.unparse(statement)), _call("globals"))
        for parent in ast.walk(function):
            for _, block in ast.iter_fields(parent):
                if isinstance(block, list) and statement in block:
                    block[block.index(statement)] = ast.copy_location(ast.Expr(call), statement)
