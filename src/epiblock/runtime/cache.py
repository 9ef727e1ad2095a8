"""The compile cache.

numba's own misses a changed callee in another file, stops on a damaged index and needs a
writable home. Here each compiled kernel is one checksummed file, named by a hash of all that its
machine code depends on, so there is no index to race for and nothing can go stale.
"""

import fcntl
import functools
import hashlib
import os
import pickle
import re
import stat
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import llvmlite
import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from epiblock.runtime import log

PACKAGE_PARENT = Path(__file__).parents[2]
COMPILED_IMPORT = re.compile(rb"^from (epiblock\.(?:kernels\.\w+|runtime\.jit)) import", re.M)
CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(NullCache):
    """Stands in for the cache of one numba dispatcher."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.lock: IO[bytes] | None = None

    def load_overload(self, signature: Any, context: Any) -> Any:
        name = self._file_name(signature, context)
        compiled = _load(name, context)
        if compiled is None and (folder := _writable_folder()):
            # Of many tasks that start cold together, one compiles and the others wait for it.
            with suppress(OSError):
                self.lock = open(folder / f"{name}.lock", "wb")  # noqa: SIM115
                fcntl.flock(self.lock, fcntl.LOCK_EX)
            compiled = _load(name, context)
        if compiled is None:
            _announce_compiling()
        else:
            self._unlock()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        folder = _writable_folder()
        if folder and not compiled.library.has_dynamic_globals:
            payload = dumps(compiled._reduce())
            path = folder / self._file_name(signature, compiled.target_context)
            # No rename is needed: a reader takes a half-written file for a damaged one.
            with suppress(OSError):
                path.write_bytes(hashlib.sha256(payload).digest() + payload)
        self._unlock()

    def _unlock(self) -> None:
        if self.lock:
            with suppress(OSError):
                os.unlink(self.lock.name)
            self.lock.close()
            self.lock = None

    def _file_name(self, signature: Any, context: Any) -> str:
        depends_on = (
            _source_hash(self.function.__module__),
            str(signature),
            context.codegen().magic_tuple(),  # The CPU's model and features.
            (numba.__version__, llvmlite.__version__, sys.version, numba.config.BOUNDSCHECK),
        )
        digest = hashlib.sha256(repr(depends_on).encode()).hexdigest()
        return f"{self.function.__name__}-{digest[:32]}"


def _load(name: str, context: Any) -> Any:
    for folder in _folders():
        with suppress(OSError):
            stored = (folder / name).read_bytes()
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
def _folders() -> list[Path]:
    """Where to look, in order. A read-only folder, as in a container image, is still read."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    preferred = Path(os.environ.get("EPIBLOCK_CACHE_DIR") or Path(user_cache, "epiblock"))
    if _can_write(preferred):
        return [preferred]
    with suppress(OSError):
        fallback = Path(tempfile.gettempdir(), f"epiblock-{os.getuid()}")
        fallback.mkdir(mode=0o700, exist_ok=True)
        # Cached code gets run, so a folder that anyone else could have filled is never read.
        status = fallback.lstat()
        if status.st_uid == os.getuid() and status.st_mode == stat.S_IFDIR | 0o700:
            return [preferred, fallback]
    return [preferred]


@functools.cache
def _writable_folder() -> Path | None:
    return next(filter(_can_write, _folders()), None)


def _can_write(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder.is_dir() and os.access(folder, os.W_OK)


@functools.cache
def _announce_compiling() -> None:
    if _writable_folder():
        log.info("Compiling for this CPU; later runs skip this.")
    else:
        log.info("Compiling for this CPU. Set EPIBLOCK_CACHE_DIR to a writable folder to keep it.")
