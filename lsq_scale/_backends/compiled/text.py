"""The calls of the kernels that read CSV."""

from fractions import Fraction
from functools import cache

import numpy as np
from numpy.typing import NDArray

from ..._types import Bools, Floats, Ints
from .calling import Argument, run

_EXPONENTS = range(-270, 16)  # below these, the low parts of a product would underflow


def without_returns(text: bytes) -> bytes:
    """Turn each CR LF into LF."""
    codes = np.frombuffer(text + bytes(128), np.uint8)
    out = np.empty_like(codes)
    dropped = np.zeros(1, dtype=np.int64)
    run("text", "without_returns", (codes, len(text)), out, dropped)
    return out[: len(text) - dropped[0]].tobytes()


def count_marks(codes: NDArray[np.uint8], sep: str) -> list[int]:
    """Count the newlines, the quotes, and the quotes that are neither at an end of a field nor doubled."""
    found = np.zeros(3, dtype=np.int64)
    run("text", "count_marks", (codes, len(codes)), ord(sep), found)
    return list(map(int, found))


def field_ends(codes: NDArray[np.uint8], sep: str, quoted: bool, most: int) -> Ints | None:
    """Return the places of the separators and newlines outside quotes, if they are at ``most``."""
    room = min(most, len(codes))
    ends = np.empty(room + 64, dtype=np.int64)
    count = np.array([-1], dtype=np.int64)
    run("text", "field_ends", (codes, len(codes)), ord(sep), quoted, room, ends, count)
    return None if count[0] < 0 else ends[: count[0]]


def decimals(
    codes: NDArray[np.uint8], starts: Ints, ends: Ints, mark: str | None, quoted: bool, limit: float
) -> tuple[Floats, Bools] | None:
    """Return the numbers in some cells, and which cells are neither empty nor NA.

    None if one holds anything else, reaches the limit, or lies all but halfway between two floats.
    """
    values = np.empty(len(starts))
    valid = np.empty(len(starts), dtype=bool)
    count = np.zeros(1, dtype=np.int64)
    spelling = (ord(mark) if mark else -1, quoted)
    run("text", "decimals", _cells(codes, starts, ends), spelling, _powers(), limit, values, valid, count)
    return (values, valid) if count[0] == len(starts) else None


def near_words(
    codes: NDArray[np.uint8], starts: Ints, ends: Ints, padding: Bools, depth: int, stems: Argument
) -> Bools:
    """Mark the cells that start or end with one of some `kernels.text.Stems`, inside any padding."""
    near = np.empty(len(starts), dtype=bool)
    run("text", "near_words", _cells(codes, starts, ends), padding, depth, stems, near)
    return near


def _cells(codes: NDArray[np.uint8], starts: Ints, ends: Ints) -> Argument:
    bounds = (np.ascontiguousarray(each, dtype=np.int64) for each in (starts, ends))
    return (codes, len(codes)), (len(starts), *bounds)


@cache
def _powers() -> Argument:
    exact = [Fraction(10) ** exponent for exponent in _EXPONENTS]
    high = np.array([float(power) for power in exact])
    low = np.array([float(power - Fraction(float(power))) for power in exact])
    return _EXPONENTS.start, len(_EXPONENTS), high, low, 10 ** np.arange(9, dtype=np.int64)
