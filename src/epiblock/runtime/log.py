"""Messages and progress, all on stderr."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

SECONDS_BETWEEN_LOG_LINES = 30
SECONDS_BEFORE_BAR = 0.5

quiet = False
_bar_showing = False


def say(message: str) -> None:
    """Write a line even under --quiet. A log that cannot be written must not cost the result."""
    with suppress(OSError):
        erase_bar()
        sys.stderr.write(message + "\n")
        sys.stderr.flush()


def info(message: str) -> None:
    if not quiet:
        say(message)


def warn(message: str) -> None:
    info(f"Warning: {message}")


def count(number: int, noun: str) -> str:
    """Spell a count: '1 pair', '12,000 pairs'."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@contextmanager
def progress(label: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yield `advance(amount)`, which draws a bar on a terminal and plain lines in a log."""
    terminal = sys.stderr.isatty()
    started = time.monotonic()
    next_report = started + (SECONDS_BEFORE_BAR if terminal else SECONDS_BETWEEN_LOG_LINES)
    done = 0.0

    def advance(amount: float) -> None:
        nonlocal done, next_report
        done += amount
        now = time.monotonic()
        if quiet or now < next_report or not 0 < done < total:
            return
        left = timedelta(seconds=round((now - started) * (total - done) / done))
        status = f"{done / total:.0%}, ETA {left}"
        if terminal:
            _draw_bar(label, done / total, status)
        else:
            say(f"{label}: {status}")
        next_report = now + (0.2 if terminal else SECONDS_BETWEEN_LOG_LINES)

    try:
        yield advance
    finally:
        erase_bar()


def erase_bar() -> None:
    """Clear the terminal's current line, where the cursor waits at the start of any bar."""
    global _bar_showing
    if _bar_showing:
        _bar_showing = False
        sys.stderr.write("\x1b[K")
        sys.stderr.flush()


def _draw_bar(label: str, share: float, status: str) -> None:
    # No rich.Live: it hides the cursor, which a signal would then leave hidden.
    from rich.console import Console
    from rich.progress_bar import ProgressBar
    from rich.table import Table

    global _bar_showing
    _bar_showing = True
    line = Table.grid(padding=(0, 1))
    console = Console(stderr=True, markup=False, highlight=False)
    width = max(1, min(40, console.width - len(label) - len(status) - 4))
    line.add_row(label, ProgressBar(total=1, completed=share, width=width), status)
    with console.capture() as captured:
        console.print(line)
    sys.stderr.write(captured.get().partition("\n")[0] + "\x1b[K\r")
    sys.stderr.flush()
