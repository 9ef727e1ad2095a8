"""Interaction tests. `tester` tests pairs in memory; `scan`, `listed` and `by_range` are jobs."""
