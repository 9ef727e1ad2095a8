"""The entry point. Signals come before the slow imports, so Ctrl-C is clean from the start."""

import gc
import sys
from typing import NoReturn

from epiblock.runtime import process


def main() -> NoReturn:
    process.watch_signals()
    process.fill_closed_streams()
    # Imports make millions of objects and no garbage, so frequent collections only cost time.
    gc.set_threshold(1_000_000)
    from epiblock.cli.app import run

    process.finish(run(sys.argv[1:]))


if __name__ == "__main__":
    main()
