"""Turns a traced function into a plan: simplify, choose algorithms, fold, fuse, lay out, plan memory, link."""

from demitasse.compiler import eager
from demitasse.compiler.compiled import Compiled, compile
from demitasse.compiler.plan import KernelInfo, Plan
from demitasse.core import op

op.executor = eager.run

__all__ = ["Compiled", "KernelInfo", "Plan", "compile"]
