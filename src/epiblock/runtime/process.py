"""How the process ends: at once on a signal or a closed pipe, and never leaving a partial file."""

import os
import select
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from epiblock.runtime import log

CLOSED_PIPE_EXIT = 128 + signal.SIGPIPE

# Removed however the process ends. Hold the lock to create, rename or forget one.
partial_files: set[Path] = set()
partial_files_lock = threading.RLock()


def watch_signals() -> None:
    """Take stop signals on a thread of their own, since Python's handlers wait for kernels.

    Call this before any other thread starts: they inherit the mask.
    """
    stops = [
        stop
        for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(stop) != signal.SIG_IGN  # As under nohup.
    ]
    signal.pthread_sigmask(signal.SIG_BLOCK, stops)
    for stop in stops:
        signal.signal(stop, signal.SIG_DFL)

    def wait() -> None:
        stop = signal.sigwait(stops)
        _clean_up()
        # Dying of the signal, not exiting, is what makes a shell loop stop too.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [stop])
        signal.raise_signal(stop)
        os._exit(128 + stop)  # A container's first process cannot die of its own signal.

    threading.Thread(target=wait, daemon=True).start()


@contextmanager
def watch_pipe(descriptor: int) -> Iterator[None]:
    """Exit as soon as the reader leaves, without waiting for the next row to find out."""
    finished = threading.Event()

    def wait() -> None:
        poll = select.poll()
        poll.register(descriptor, 0)
        events = poll.poll()[0][1]
        if events & select.POLLERR and not finished.is_set():
            finish(CLOSED_PIPE_EXIT)

    threading.Thread(target=wait, daemon=True).start()
    try:
        yield
    finally:
        finished.set()


def finish(code: int) -> NoReturn:
    """Exit without Python's teardown, which takes a fifth of a small job's time."""
    _clean_up()
    os._exit(code)


def _clean_up() -> None:
    partial_files_lock.acquire()  # Never released: nothing may be created after this.
    for path in partial_files:
        with suppress(OSError):
            path.unlink()
    with suppress(OSError):
        log.erase_bar()


@contextmanager
def without_module(name: str) -> Iterator[None]:
    """Hide a slow optional import from a library that only probes for it."""
    hidden = name not in sys.modules
    if hidden:
        sys.modules[name] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        if hidden:
            del sys.modules[name]
