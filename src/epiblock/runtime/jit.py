"""Compiler settings, in one place. No fastmath: results must not depend on the CPU."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from epiblock.runtime.cache import KernelCache
from epiblock.runtime.link_only import LinkOnlyCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

_SETTINGS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_HELPER_SETTINGS = {"no_cpython_wrapper": True, "_nrt": False, "pipeline_class": LinkOnlyCompiler}


def kernel(function: Function) -> Function:
    """Compile and cache a function that Python calls. It may allocate; it frees the GIL."""
    dispatcher = numba.njit(**_SETTINGS)(function)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call, and that neither allocates nor returns arrays.

    It counts no references, so passing arrays and views around costs nothing.
    """
    dispatcher = numba.njit(**_SETTINGS, **_HELPER_SETTINGS)(function)
    # Otherwise it is compiled again for each constant that a caller passes.
    resolve = dispatcher.get_call_template
    unliteral = numba.types.unliteral
    dispatcher.get_call_template = lambda args, kws: resolve([*map(unliteral, args)], kws)
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """A `helper` that is always inlined."""
    return cast(Function, numba.njit(**_SETTINGS, **_HELPER_SETTINGS, forceinline=True)(function))
