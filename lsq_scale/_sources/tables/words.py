"""Finding the cells that may start or end with one of some words, in much less time than a pattern takes."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache
from itertools import product

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..._types import Bools, Ints
from .spans import Spans, among

PADDING = " \"'*:.()[]<>_-\t\u00a0"
_MAX_PADDING = 80
_SHORT_TEXT = 2**14  # bytes
_BITS = 20
_LETTERS = 0x1F1F1F1F  # the low five bits of each byte, which tell letters apart in either case
_FACTOR = 0x9E3779B1


def candidates(cells: Spans, words: str) -> Ints:
    """Return the cells that may start or end with a word of "a|b|c", within any `PADDING`."""
    if len(cells.codes) < 4:  # too few for a stem, but enough for "All"
        return np.flatnonzero(cells.ends > cells.starts)
    if cells.compiled:
        from ..._backends.compiled.text import near_words

        stems = (_LETTERS, _FACTOR, 32 - _BITS, *_stem_bits(words))
        near = near_words(cells.codes, cells.starts, cells.ends, among(PADDING), _MAX_PADDING - 1, stems)
        return np.flatnonzero(near)
    starts, ends = _stems(words)
    first = _hashed(_outer_bytes(cells, at_end=False))
    last = _hashed(_outer_bytes(cells, at_end=True))
    return np.flatnonzero(starts.take(first) | ends.take(last))


def is_free_of(text: bytes | pa.Buffer, words: str) -> bool:
    """Tell whether a text is short, and has none of the words anywhere. That spares most a closer look."""
    return len(text) <= _SHORT_TEXT and not any(map(bytes(text).lower().__contains__, _roots(words)))


@cache
def _roots(words: str) -> list[bytes]:
    """Return the words that have no other within them."""
    each = words.encode().split(b"|")
    return [word for word in each if sum(other in word for other in each) == 1]


def have_word(cells: Iterable[str], words: str) -> list[bool]:
    """Tell of each of a few cells whether it does start or end with one of the words."""
    starts, ends = _patterns(words)
    texts = (cell.strip(PADDING).lower() for cell in cells)
    return [bool(starts.match(text) or ends.match(text[::-1])) for text in texts]


@cache
def _patterns(words: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    return re.compile(rf"({words})(?![^\W_])"), re.compile(rf"({words[::-1]})(?![^\W_])")


def _outer_bytes(cells: Spans, at_end: bool) -> NDArray[np.uint32]:
    """Return the four bytes at one end of each cell, inside its padding, as one number."""
    order = ">" if at_end else "<"  # so that the outermost byte is the lowest
    fours = np.ndarray(len(cells.codes) - 3, f"{order}u4", cells.codes, strides=1)
    places = np.maximum(cells.ends - 4, 0) if at_end else np.minimum(cells.starts, len(fours) - 1)
    found = fours[places].astype(np.uint32, copy=False)
    rows = np.flatnonzero(among(PADDING).take(found.astype(np.uint8)))
    for depth in range(1, _MAX_PADDING):
        if not len(rows):
            break
        deeper = fours[(places[rows] + (-depth if at_end else depth)).clip(0, len(fours) - 1)]
        found[rows] = deeper
        rows = rows[among(PADDING).take(deeper & 0xFF)]
    return found


def _hashed(fours: NDArray[np.uint32]) -> NDArray[np.uint32]:
    return (fours & np.uint32(_LETTERS)) * np.uint32(_FACTOR) >> np.uint32(32 - _BITS)


@cache
def _stems(words: str) -> tuple[Bools, Bools]:
    """Return tables of the hashes with which the words start, and with which they end."""
    starts, ends = np.zeros((2, 2**_BITS), dtype=bool)
    for table, spelt in ((starts, words), (ends, words[::-1])):
        stems = [  # any bytes may follow a short word
            word[:4] + bytes(after)
            for word in spelt.encode().split(b"|")
            for after in product(range(32), repeat=max(4 - len(word), 0))
        ]
        table[_hashed(np.frombuffer(b"".join(stems), "<u4"))] = True
    return starts, ends


@cache
def _stem_bits(words: str) -> NDArray[np.uint8]:
    return np.packbits(_stems(words), axis=1, bitorder="little")
