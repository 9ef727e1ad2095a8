"""Output files that appear only when the whole command has succeeded."""

import gzip
import os
import re
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast

from epiblock.runtime import log, process
from epiblock.runtime.errors import DataError

STANDARD_STREAM = Path("-")
COMPRESSION_LEVEL = 1

# Each destination's hidden neighbour, which takes its place in `publish`.
_staged: dict[Path, Path] = {}


def is_stream(path: Path) -> bool:
    """Whether this is a device, a pipe or an open descriptor, none of which can be replaced."""
    descriptor = re.fullmatch(r"-|/dev/std(out|err)|/(dev|proc/\w+)/fd/\d+", str(path))
    return bool(descriptor) or (path.exists() and not path.is_file())


def is_compressed(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == ".gz"


def stage(path: Path) -> Path:
    """Return where to write `path` for now. Call it early: it proves that the file can be made."""
    if path.is_dir():
        raise DataError(f"{path} is a folder. Give a file name.")
    if is_stream(path):
        return path
    destination = path.resolve()
    with process.partial_files_lock:
        if destination not in _staged:
            # The name is hidden and has no real suffix, so no glob takes it for a result.
            partial = destination.with_name(f".{path.name[:99]}.{os.urandom(4).hex()}.partial")
            with explain_failure(path):
                partial.touch(exist_ok=False)
            process.partial_files.add(partial)
            _staged[destination] = partial
    return _staged[destination]


def publish() -> None:
    """Put every staged file in its place."""
    for destination, partial in _staged.items():
        with explain_failure(destination), open(partial, "ab") as file:
            os.fsync(file.fileno())  # Network file systems report a full disk only now.
            with suppress(OSError):
                partial.chmod(stat.S_IMODE(destination.stat().st_mode))
    with process.partial_files_lock:
        for destination, partial in _staged.items():
            with explain_failure(destination):
                partial.replace(destination)
            process.partial_files.discard(partial)
        _staged.clear()


def discard() -> None:
    """Publish none of the staged files. They are removed when the process ends."""
    _staged.clear()


@contextmanager
def explain_failure(name: Path | str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DataError(f"cannot write {name}: {error.strerror or error}.") from error


class Sink:
    """A binary stream whose failures name the file."""

    def __init__(self, stream: BinaryIO, name: Path | str, live: bool = False) -> None:
        self._stream, self._name, self._live = stream, name, live

    def write(self, data: bytes | memoryview) -> None:
        with explain_failure(self._name):
            if self._live and self._stream.isatty():
                log.erase_bar()
            self._stream.write(data)
            if self._live:
                self._stream.flush()


@contextmanager
def open_output(path: Path | None) -> Iterator[Sink]:
    """Write to stdout (None or `-`), or to a staged file, compressed if it ends in .gz."""
    if path is None or path == STANDARD_STREAM:
        if sys.stdout is None:
            raise DataError("stdout is closed. Give --out FILE.")
        # Not sys.stdout.buffer, which may write only a part when PYTHONUNBUFFERED is set.
        stdout = open(sys.stdout.fileno(), "wb", closefd=False)  # noqa: SIM115
        written = process.watch_stdout()
        yield Sink(stdout, "stdout", live=True)
        written.set()
        with explain_failure("stdout"):
            os.close(os.dup(stdout.fileno()))  # Network file systems report a full disk only now.
        return
    with explain_failure(path):
        # A descriptor may lead to a log that has earlier lines.
        file = open(stage(path), "ab" if is_stream(path) else "wb")  # noqa: SIM115
    stream: BinaryIO = file
    if is_compressed(path):
        # No name or time in the header, so that equal tables give equal files.
        stream = cast(BinaryIO, gzip.GzipFile("", "wb", COMPRESSION_LEVEL, fileobj=file, mtime=0))
    yield Sink(stream, path)
    with explain_failure(path):
        stream.close()
        file.close()
