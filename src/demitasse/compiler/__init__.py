"""Turns a traced function into a plan: simplify, choose algorithms, fold, fuse, lay out, plan memory, link."""

from demitasse.compiler import eager
from demitasse.compiler.compiled import Compiled, compile
from demitasse.compiler.kernel_info import KernelInfo
from demitasse.compiler.plan import Plan
from demitasse.compiler.profiling import KernelTime, Profile, profile
from demitasse.core import op

op.executor = eager.run

__all__ = ["Compiled", "KernelInfo", "KernelTime", "Plan", "Profile", "compile", "profile"]
