"""The launch arithmetic: which variant of a kernel to compile, and on what grid to run it.

That of ZᵀZ is in gram_plans.py.
"""

from __future__ import annotations

from dataclasses import dataclass
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

OPTIONS = ("--std=c++17", "--fmad=false")

HOUSEHOLDER = 288
"""The most columns of Z = [1 X y] for which a factor on every multiprocessor is little memory."""
RESIDUALS = 2048
"""The most columns of X for which a row fits in one block's registers."""
TARGETS = 32
"""The most targets for one launch of the residual kernel."""
PREDICTED = 4
"""The most targets for which a read each is quicker than cuBLAS on converted tiles."""
MMA = {80: 8, 90: 16, 100: 16}
"""The cards with fast FP64, and the height of their tensor cores' products.

Some others accept the instructions too, but run them no faster than FMA.
"""

_FLOATS = {2: "Half", 4: "float", 8: "double"}
_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long long"}
_TILE = 32  # rows that a Householder team folds in at once
_FACTOR_BYTES = 96 * 2**20


class Card(NamedTuple):
    """What the plans need to know of a GPU."""

    capability: int
    """As in sm_90."""
    multiprocessors: int
    shared_per_block: int
    shared_per_multiprocessor: int


class Layout(NamedTuple):
    """What the plans need to know of a block, but for its length."""

    p: int
    k: int
    X: np.dtype[Any]
    y: np.dtype[Any]
    w: np.dtype[Any] | None
    by_column: bool
    """Whether X's values lie closer down a column than along a row."""
    adjacent: bool
    """Whether they touch along a row."""
    alignment: int = 0
    """A power of two, up to 16, that divides the address of each row of X, or of each column if by column.

    It is 0 where the values in one do not touch.
    """
    selected: bool = False
    """Whether X is a selection of rows of a larger matrix."""

    @property
    def stacked(self) -> bool:
        """Whether the block's rows of X touch down a column."""
        return self.by_column and self.alignment > 0

    @property
    def m(self) -> int:
        return 1 + self.p + self.k

    def row_bytes(self, p: int, k: int) -> int:
        """Return the register space for so many values of X and of y, a weight and a row's number."""
        counts = ((self.X, p), (self.y, k), (self.w, 1))
        values = sum(count * max(dtype.itemsize, 4) for dtype, count in counts if dtype is not None)
        return values + 4 * self.selected


class Kernel(NamedTuple):
    """One variant of the kernel in the file of that name."""

    name: str
    macros: tuple[tuple[str, int | str], ...]

    def source(self) -> str:
        folder = resources.files(__package__)
        files = ((folder / f"{name}.cu").read_text("ascii") for name in ("common", self.name))
        return "".join(f"#define {name} {value}\n" for name, value in self.macros) + "\n".join(files)


@dataclass(frozen=True)
class Launch:
    kernel: Kernel
    grid: tuple[int, ...]
    threads: int
    shared: int = 0
    """Bytes of shared memory."""
    parts: int = 0
    """How many partial results it writes."""


def rows_at_once(card: Card, operations: int) -> int:
    """Return the rows for one launch, given the FP64 operations on each.

    Ctrl-C waits for a launch to end. This much work takes under a second. A multiple of four rows keeps the
    alignment of the columns, so that all launches use one variant of a kernel.
    """
    return 4 * clip(2 ** (38 if card.capability in MMA else 34) // operations, 1, 2**28)


def add_parts(entries: int) -> Launch:
    return Launch(for_matrix("add_parts", np.dtype(np.float64)), (ceil(entries, 8),), 256, 2 * 256 * 8)


def householder_rows(card: Card, m: int) -> int:
    """Return the most rows for one launch: rounding errors grow with the tiles that a team folds in."""
    return min(_most_teams(card, m) * 512 * _TILE, rows_at_once(card, m * m))


def householder(card: Card, layout: Layout, n: int, plain: bool) -> tuple[Launch, int]:
    """Return a launch that leaves at most a quarter of the rows, or one factor, and the tiles per team."""
    m = layout.p if plain else layout.m
    threads = _team_threads(m)
    tiles = min(max(ceil(n, _most_teams(card, m) * _TILE), ceil(4 * m, _TILE)), ceil(n, _TILE))
    teams = ceil(n, tiles * _TILE)
    kernel = for_block("householder", layout, MOST_THREADS=384, ROWS=_TILE, PLAIN=int(plain))
    shared = threads // m * (3 * _TILE + 10) * 8
    return Launch(kernel, (ceil(teams, threads // m),), threads, shared, teams), tiles


def _team_threads(m: int) -> int:
    return 32 * ceil(m, 32) if m > 42 else 128 if m > 8 else 32


def _most_teams(card: Card, m: int) -> int:
    threads = _team_threads(m)
    # The kernel may use 168 registers, which lets a multiprocessor hold 384 threads.
    return min(card.multiprocessors * (384 // threads) * (threads // m), _FACTOR_BYTES // (8 * m * m))


def residuals(card: Card, layout: Layout, n: int) -> Launch:
    lanes = power_of_two(ceil(layout.p, 8))
    kernel = for_block("residuals", layout, THREADS=256, LANES=lanes, EACH=max(ceil(layout.p, lanes), 1))
    blocks = min(ceil(n, 256 // lanes), max(card.multiprocessors // layout.k, 1))
    return Launch(kernel, (blocks, layout.k), 256, 2 * 8 * 16, 2 * blocks * 256 // max(lanes, 32))


def design(layout: Layout, n: int) -> Launch:
    kernel = for_block("design", layout, THREADS=256)
    return Launch(kernel, (ceil(n, 32), ceil(layout.m, 32)), 256, 32 * 33 * 8)


def predict(card: Card, layout: Layout, n: int, targets: int) -> tuple[Launch, int]:
    """Return the launch, and the threads that share a row."""
    lanes = 1 if layout.by_column else min(power_of_two(ceil(layout.p, 4)), 32)
    grid = (_filling(card, ceil(n * lanes, 256)), targets)
    return Launch(for_block("predict", layout, THREADS=256), grid, 256), lanes


def widen(card: Card, dtype: np.dtype[Any], values: int) -> Launch:
    return Launch(for_matrix("widen", dtype), (_filling(card, ceil(values, 256)),), 256)


def ranges(card: Card, dtype: np.dtype[Any], n: int, p: int, by_column: bool) -> tuple[Launch, int]:
    """Return the launch, and the columns that a block takes."""
    width = 1 if by_column else min(power_of_two(p), 32)
    bands = ceil(p, width)
    parts = max(_filling(card, ceil(n * width, 8 * 256) * bands) // bands, 1)
    return Launch(for_matrix("ranges", dtype), (parts * bands,), 256, 2 * 256 * 8, parts), width


def weigh(card: Card, dtype: np.dtype[Any], n: int) -> Launch:
    blocks = _filling(card, ceil(n, 4 * 256))
    return Launch(for_matrix("weigh", dtype), (blocks,), 256, 4 * 256 * 8, blocks)


def for_block(name: str, layout: Layout, **macros: int | str) -> Kernel:
    # Without weights X is passed in their place, and never read.
    w = layout.X if layout.w is None else layout.w
    types = {"TX": _c_type(layout.X), "TY": _c_type(layout.y), "TW": _c_type(w)}
    flags = {
        "WEIGHTED": int(layout.w is not None),
        "ADJACENT": int(layout.adjacent),
        "SELECTED": int(layout.selected),
    }
    return Kernel(name, (*types.items(), *flags.items(), *macros.items()))


def for_matrix(name: str, dtype: np.dtype[Any]) -> Kernel:
    return Kernel(name, (("TX", _c_type(dtype)), ("THREADS", 256)))


def _c_type(dtype: np.dtype[Any]) -> str:
    if dtype.kind == "b":
        return "bool"
    if dtype.kind in "iu":
        return ("signed " if dtype.kind == "i" else "unsigned ") + _INTEGERS[dtype.itemsize]
    if dtype.kind == "f":
        return _FLOATS[dtype.itemsize]
    raise TypeError(
        f"The GPU kernels cannot read values of type {dtype}. Convert them to float32 or float64."
    )


def _filling(card: Card, blocks: int) -> int:
    """Limit a grid of blocks of 256 light threads to what the card runs at once."""
    return min(blocks, 4 * card.multiprocessors)


def ceil(a: int, b: int) -> int:
    return -(-a // b)


def clip(value: int, least: int, most: int) -> int:
    return max(least, min(value, most))


def power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()
