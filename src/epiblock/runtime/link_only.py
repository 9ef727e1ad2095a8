"""Compile a function that only kernels call as far as LLVM code for them to link, and no further.

numba would optimise it, make machine code that nothing runs, and then do both again inside each
caller. That is a quarter of a first run.
"""

import copy
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Library(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class LinkOnlyCompiler(Compiler):
    def __init__(self, typing: Any, target: Any, library: None, *rest: Any) -> None:
        codegen = copy.copy(target.codegen())
        codegen.set_env = lambda *_: None  # It would write into the machine code.
        super().__init__(typing, target, _Library(codegen, "helper"), *rest)
