"""How the process ends: at once on a signal or a closed pipe, and never leaving a partial file."""

import functools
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

# Schedulers other than Slurm warn of a kill with the last three.
STOP_SIGNALS = (
    *(signal.SIGINT, signal.SIGTERM, signal.SIGHUP),
    *(signal.SIGUSR1, signal.SIGUSR2, signal.SIGXCPU),
)
SECONDS_TO_FINISH_WRITING = 0.2

# Removed however the process ends. Hold the lock to create, rename or forget one.
partial_files: set[Path] = set()
partial_files_lock = threading.RLock()


def watch_signals() -> None:
    """Take stop signals on a thread of their own, since Python's handlers wait for kernels.

    Call this before any other thread starts: they inherit the mask.
    """
    # One that is ignored, as under nohup, stays so.
    stops = [stop for stop in STOP_SIGNALS if signal.getsignal(stop) != signal.SIG_IGN]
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


def fill_closed_streams() -> None:
    """Some job launchers close stdin or stderr, which must not stop the work."""
    sys.stdin = sys.stdin or open(os.devnull)  # noqa: SIM115
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115


@functools.cache
def watch_stdout() -> threading.Event:
    """Exit when stdout's reader leaves, without waiting for the next row to find out.

    Set the event once the last row is written.
    """
    written = threading.Event()

    def wait() -> None:
        poll = select.poll()
        poll.register(sys.stdout, 0)
        # `head` may leave just after the last row, and that must not cost the other outputs.
        if poll.poll()[0][1] & select.POLLERR and not written.wait(SECONDS_TO_FINISH_WRITING):
            finish(closed_pipe())

    if sys.stdout:
        threading.Thread(target=wait, daemon=True).start()
    return written


def closed_pipe() -> int:
    """The exit status. It is silent unless a file that the user asked for is lost."""
    if partial_files:
        log.warn("the output's reader left early, so the other output files were not written.")
    return 128 + signal.SIGPIPE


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
    loaded = sys.modules.get(name)
    sys.modules[name] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules[name]
        if loaded:
            sys.modules[name] = loaded
