"""Compiler settings, in one place. No fastmath: results must not depend on the CPU."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from epiblock.runtime.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

_SETTINGS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile and cache a function that Python calls. It may allocate; it frees the GIL."""
    dispatcher = numba.njit(**_SETTINGS)(function)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call, and that neither allocates nor returns arrays.

    It counts no references, so passing arrays and views around costs nothing.
    """
    return cast(Function, numba.njit(**_SETTINGS, no_cpython_wrapper=True, _nrt=False)(function))


def inline(function: Function) -> Function:
    """A `helper` that is always inlined."""
    compile_inlined = numba.njit(**_SETTINGS, no_cpython_wrapper=True, _nrt=False, forceinline=True)
    return cast(Function, compile_inlined(function))
