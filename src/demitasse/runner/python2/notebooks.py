"""Python 2 in the cells of IPython and Jupyter."""

import __future__

import ast
import sys


def translate_cells() -> None:
    """From the next cell on. Outside IPython, do nothing."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is None:
        return
    from demitasse.runner.python2 import builtin_names, syntax, translation  # the parser takes a while to load

    def parse(source: str, filename: str = "<unknown>", symbol: str = "exec") -> ast.Module:
        # A cell inherits what earlier ones imported from __future__, as a first line that is then dropped.
        futures = [
            name for name in __future__.all_feature_names if shell.user_ns.get(name) is getattr(__future__, name)
        ]
        try:
            tree = translation.translated(
                f"from __future__ import {', '.join(['generators', *futures])}\n{source}", filename
            )
        except SyntaxError as error:
            error.lineno = (error.lineno or 2) - 1
            raise
        if tree is None:
            return syntax.parse_quietly(source, filename)
        del tree.body[0]
        return ast.increment_lineno(tree, -1)

    shell.compile.ast_parse = parse
    shell.user_global_ns["__builtins__"] = builtin_names.NAMES
