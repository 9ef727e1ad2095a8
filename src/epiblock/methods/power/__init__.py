"""The power of each strategy to detect a simulated interaction."""
