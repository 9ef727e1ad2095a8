"""Run the benchmark suites named on the command line, or all: each is a `bench_*.py` here."""

import importlib
import sys
from pathlib import Path

suites = sorted(
    path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py")
)
for suite in sys.argv[1:] or suites:
    if suite not in suites:
        sys.exit(f"No suite {suite}. Choose from: {', '.join(suites)}.")
    print(f"\n## {suite}\n\n| Job | Measured | Target | Detail |\n|---|---|---|---|", flush=True)
    importlib.import_module(f"bench_{suite}").main()
