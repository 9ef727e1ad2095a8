"""The compile cache.

numba's own misses a changed callee in another file, stops on a damaged index and needs a
writable home. Here each compiled kernel is one checksummed file, named by a hash of all that its
machine code depends on, so there is no index to race for and nothing can go stale.
"""

import functools
import hashlib
import pickle
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import llvmlite
import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from epiblock.runtime import cache_folder, log

PACKAGE_PARENT = Path(__file__).parents[2]
COMPILED_IMPORT = re.compile(rb"^from (epiblock\.(?:kernels\.\w+|runtime\.jit)) import", re.M)
CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(NullCache):
    """Stands in for the cache of one numba dispatcher."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name = function.__name__
        # Hashed at import: an upgrade in the middle of a job must not label old code as new.
        self.source_hash = _source_hash(function.__module__)
        self.lock: IO[bytes] | None = None

    def load_overload(self, signature: Any, context: Any) -> Any:
        name = self._file_name(signature, context)
        compiled = _load(name, context)
        if compiled is None:
            # Of many tasks that start cold together, one compiles and the others wait for it.
            self.lock = cache_folder.lock(name, _announce_compiling)
            compiled = _load(name, context)
        if compiled is None:
            _announce_compiling()
        else:
            self._unlock()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not compiled.library.has_dynamic_globals:
            payload = dumps(compiled._reduce())
            name = self._file_name(signature, compiled.target_context)
            cache_folder.write(name, hashlib.sha256(payload).digest() + payload)
        self._unlock()

    def _unlock(self) -> None:
        if self.lock:
            cache_folder.unlock(self.lock)
            self.lock = None

    def _file_name(self, signature: Any, context: Any) -> str:
        depends_on = (
            self.source_hash,
            str(signature),
            context.codegen().magic_tuple(),  # The CPU's model and features.
            (numba.__version__, llvmlite.__version__, sys.version, numba.config.BOUNDSCHECK),
        )
        digest = hashlib.sha256(repr(depends_on).encode()).hexdigest()
        return f"{self.name}-{digest[:32]}"


def _load(name: str, context: Any) -> Any:
    for stored in cache_folder.read(name):
        checksum, payload = stored[:CHECKSUM_BYTES], stored[CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() == checksum:
            # numba would now import its whole compiler. Running code needs only the allocator.
            rtsys.initialize(context)
            return CompileResult._rebuild(context, *pickle.loads(payload))
    return None


@functools.cache
def _source_hash(module: str) -> str:
    """Hash a module's source, and that of every compiled module that it imports."""
    source = (PACKAGE_PARENT / f"{module.replace('.', '/')}.py").read_bytes()
    imported = "".join(_source_hash(name.decode()) for name in COMPILED_IMPORT.findall(source))
    return hashlib.sha256(source + imported.encode()).hexdigest()


@functools.cache
def _announce_compiling() -> None:
    if cache_folder.writable():
        log.info("Compiling for this CPU; later runs skip this.")
    else:
        log.info("Compiling for this CPU. Set EPIBLOCK_CACHE_DIR to a writable folder to keep it.")
