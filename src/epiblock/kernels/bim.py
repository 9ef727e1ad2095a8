"""Split a .bim file into columns."""

import numpy as np

from epiblock.kernels.text import Bytes, Offsets, same_bytes
from epiblock.runtime.jit import kernel

NOT_PLAIN_DIGITS = np.iinfo(np.int64).min
_NEWLINE, _RETURN, _SPACE, _ZERO = b"\n\r 0"


@kernel
def split_bim(
    data: Bytes, spans: Offsets, positions: Offsets, runs: Offsets, fields: Offsets
) -> tuple[int, int, int, int]:
    """Read lines of six fields (or five, without centimorgans), skipping blank ones.

    `data` ends in a newline. Variant k's ID is `data[spans[0, k]:spans[1, k]]`. A position that is
    not plain digits is left for the caller. Each run of lines on one chromosome adds a row to
    `runs`: first variant, start and end of the name. `fields` is scratch for twelve offsets.

    Returns the numbers of variants and runs, then the offset and field count of a bad line, or -1.
    """
    variants = run_count = found = at = width = 0
    while at < data.size:
        byte = data[np.uint64(at)]
        if byte > _SPACE:
            start = at
            while data[np.uint64(at)] > _SPACE:
                at += 1
            if found < 6:
                fields[2 * found], fields[2 * found + 1] = start, at
            found += 1
            continue
        at += 1
        if found == 0 or (byte != _NEWLINE and byte != _RETURN):
            continue
        width = width or found
        if found != width or not 5 <= found <= 6:
            return variants, run_count, fields[0], found
        last = 2 * found - 2
        spans[0, variants], spans[1, variants] = fields[2], fields[3]
        position, plain = np.int64(0), fields[last - 3] - fields[last - 4] < 18
        for place in range(fields[last - 4], fields[last - 3]):
            digit = np.int64(data[np.uint64(place)]) - _ZERO
            plain &= 0 <= digit <= 9
            position = position * 10 + digit
        positions[variants] = position if plain else NOT_PLAIN_DIGITS
        previous = run_count - 1
        if previous < 0 or not same_bytes(
            data, fields[0], fields[1], data, runs[previous, 1], runs[previous, 2]
        ):
            runs[run_count, 0], runs[run_count, 1] = variants, fields[0]
            runs[run_count, 2] = fields[1]
            run_count += 1
        variants += 1
        found = 0
    return variants, run_count, -1, 0


@kernel
def find_from_end(data: Bytes, inside: Offsets, place: int, starts: Offsets, ends: Offsets) -> None:
    """On the line of each offset `inside`, find field `place` from the end; the last is 1."""
    for k in range(inside.size):
        at = inside[k]
        while data[np.uint64(at)] != _NEWLINE and data[np.uint64(at)] != _RETURN:
            at += 1
        for _ in range(place):
            while data[np.uint64(at - 1)] <= _SPACE:
                at -= 1
            ends[k] = at
            while data[np.uint64(at - 1)] > _SPACE:
                at -= 1
            starts[k] = at
