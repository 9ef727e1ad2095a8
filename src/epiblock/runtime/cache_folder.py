"""Where compiled code is kept. It gets run, so what another user could have written is not read."""

import fcntl
import functools
import os
import stat
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from epiblock.runtime import log

# Longer than any kernel takes to compile. A suspended job must not hold up the others for ever.
MOST_SECONDS_TO_WAIT = 120


def read(name: str) -> Iterator[bytes]:
    """Each stored copy. A read-only folder, as in a container image, is still read."""
    for folder in _folders():
        with suppress(OSError), open(folder / name, "rb") as file:
            if _is_trusted(os.fstat(file.fileno())):
                yield file.read()


def write(name: str, data: bytes) -> None:
    """Store if possible: a full disk here costs only the next run's time."""
    if folder := writable():
        # No rename is needed: a reader takes a half-written file for a damaged one.
        with suppress(OSError):
            (folder / name).unlink(missing_ok=True)
            with open(folder / name, "xb", opener=_open_own) as file:
                file.write(data)


def lock(name: str, on_wait: Callable[[], None]) -> IO[bytes] | None:
    """Wait for any other process that is making this file. Some file systems have no locks."""
    if not (folder := writable()):
        return None
    try:
        file = open(folder / f"{name}.lock", "ab", opener=_open_own)  # noqa: SIM115
    except OSError:
        return None
    deadline = time.monotonic() + MOST_SECONDS_TO_WAIT
    with suppress(OSError):
        while not _try_lock(file) and time.monotonic() < deadline:
            on_wait()
            time.sleep(0.05)
    return file


def unlock(file: IO[bytes]) -> None:
    with suppress(OSError):
        os.unlink(file.name)
    file.close()


@functools.cache
def writable() -> Path | None:
    return next(filter(_can_write, _folders()), None)


@functools.cache
def _folders() -> list[Path]:
    preferred = _preferred_folder()
    folders = [preferred] if preferred and _make(preferred) else []
    if preferred and not folders:
        _explain_unused(preferred)
    if not (folders and _can_write(folders[0])):
        with suppress(OSError):
            fallback = Path(tempfile.gettempdir(), f"epiblock-{os.getuid()}")
            if not fallback.is_symlink() and _make(fallback):
                folders.append(fallback)
    return folders


def _explain_unused(folder: Path) -> None:
    if os.path.isdir(folder):
        log.warn(
            f"not using the compile cache {folder}: another user owns it or anyone can write to "
            "it. Set EPIBLOCK_CACHE_DIR to a folder of your own."
        )
    elif os.environ.get("EPIBLOCK_CACHE_DIR"):
        log.warn(f"not using EPIBLOCK_CACHE_DIR: cannot make the folder {folder}.")


def _preferred_folder() -> Path | None:
    if chosen := os.environ.get("EPIBLOCK_CACHE_DIR"):
        return Path(chosen)
    if chosen := os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME"):
        return Path(chosen, "epiblock")
    home = Path(os.path.expanduser("~"))  # It stays `~` for a container's user who has none.
    return home / ".cache" / "epiblock" if home.is_absolute() else None


def _make(folder: Path) -> bool:
    """Create a private folder if there is none, and say whether it can be trusted."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return _is_trusted(folder.stat())
    except OSError:
        return False


def _is_trusted(status: os.stat_result) -> bool:
    # Groups often share a folder. Its files are never made group-writable, and are checked too.
    others = stat.S_IWOTH if stat.S_ISDIR(status.st_mode) else stat.S_IWOTH | stat.S_IWGRP
    return status.st_uid in (0, os.getuid()) and not status.st_mode & others


def _can_write(folder: Path) -> bool:
    return os.access(folder, os.W_OK)


def _open_own(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW, 0o644)


def _try_lock(file: IO[bytes]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
