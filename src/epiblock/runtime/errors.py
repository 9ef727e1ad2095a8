"""The two failures that users see: one or two lines, and no traceback."""


class DataError(Exception):
    """Bad input. The message names the file, the line and the remedy."""

    exit_code = 1


class UsageError(DataError):
    """Flags that make no sense, whatever the data."""

    exit_code = 2
