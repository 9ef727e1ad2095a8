"""Threads, memory, the compile cache, signals, the log and errors."""
