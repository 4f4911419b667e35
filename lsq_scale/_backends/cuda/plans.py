"""The launch arithmetic: which variant of a kernel to compile, and on what grid to run it."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

OPTIONS = ("--std=c++17", "--fmad=false")

NARROW = 12
"""The most columns of Z = [1 X y] whose triangle fits in one thread's registers."""
FUSED = 272
"""The most for which a block can hold the next tile in registers."""
HOUSEHOLDER = 288
"""The most for which a factor on every multiprocessor is little memory."""
RESIDUALS = 2048
"""The most columns of X for which a row fits in one block's registers."""
TARGETS = 32
"""The most targets for one launch of the residual kernel."""
PREDICTED = 4
"""The most targets for which a read each is quicker than cuBLAS on converted tiles."""

_FLOATS = {2: "Half", 4: "float", 8: "double"}
_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long long"}
# The cards with fast FP64, and the height of their tensor cores' products. Some others accept the
# instructions too, but run them no faster than FMA.
_MMA = {80: 8, 90: 16, 100: 16}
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

    @property
    def m(self) -> int:
        return 1 + self.p + self.k

    def row_bytes(self, p: int, k: int) -> int:
        """Return the register space for so many values of X and of y, and a weight."""
        counts = ((self.X, p), (self.y, k), (self.w, 1))
        return sum(count * max(dtype.itemsize, 4) for dtype, count in counts if dtype is not None)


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

    Ctrl-C waits for a launch to end. This much work takes under a second.
    """
    return _clip(2 ** (40 if card.capability in _MMA else 36) // operations, 1, 2**30)


def gram(card: Card, layout: Layout, n: int) -> Launch:
    shape = (_gram_narrow if layout.m <= NARROW else _gram_tiled)(card, layout)
    sets = _clip(card.multiprocessors * shape.resident // shape.neighbours, 1, _ceil(n, shape.rows))
    return Launch(shape.kernel, (sets * shape.neighbours,), shape.threads, shape.shared, sets * shape.parts)


class _Shape(NamedTuple):
    """One block of a Gram kernel."""

    kernel: Kernel
    threads: int
    shared: int
    resident: int
    """How many a multiprocessor runs at once."""
    rows: int
    """How many it takes in a step."""
    parts: int
    neighbours: int = 1
    """How many blocks work on the same rows."""


@functools.cache
def _gram_narrow(card: Card, layout: Layout) -> _Shape:
    p, k, m = layout.p, layout.k, layout.m
    # Some 40 kB of loads in flight on each multiprocessor hide the latency of memory.
    resident, in_flight = (4, 80) if m <= 5 else (2, 216 if m <= 10 else 144)
    depth = _clip(in_flight // max(layout.row_bytes(p, k), 1), 1, 8)
    kernel = _for_block("gram_narrow", layout, THREADS=128, RESIDENT=resident, P=p, K=k, DEPTH=depth)
    return _Shape(kernel, 128, 8 * m + 4 * 128 * (m * (m + 1) // 2), resident, 128 * depth, 4)


@functools.cache
def _gram_tiled(card: Card, layout: Layout) -> _Shape:
    bands = _ceil(layout.m, 8)
    patches = (bands + 1) ** 2 // 4
    # A patch takes 12 registers, of 255 with 256 threads on a multiprocessor and of 168 with 384.
    # Fewer groups mean fewer reads of shared memory. Short rows need a third block to keep enough loads
    # in flight: 3 TB/s with a latency of 0.8 µs is 18 kB for each multiprocessor of an H100.
    if patches <= 4:
        threads, resident, groups, in_flight = 128, 3, 1, 128
    elif patches <= 32:
        threads, resident, groups, in_flight = 128, 2, _power_of_two(_ceil(patches, 8)), 176
    elif patches <= 72:
        threads, resident, groups, in_flight = 256, 1, 8, 176
    else:
        threads, resident, groups, in_flight = 384, 1, 12 * _ceil(patches, 12 * 7), 64
    warps, x_loads, y_loads = threads // 32, _ceil(16 * layout.p, threads), _ceil(16 * layout.k, threads)

    def shared(rows: int, stages: int) -> int:
        tile = 8 * bands * (rows + 4) if layout.by_column else rows * (8 * bands + 4)
        return 8 * (stages * tile + 8 * bands)

    # The driver keeps 1 kB of shared memory for each block.
    room = min(card.shared_per_block, card.shared_per_multiprocessor // resident - 1024)
    deepest = _clip(in_flight // layout.row_bytes(x_loads, y_loads), 1, 8 if patches <= 4 else 6)
    choices = [(16 * depth, 2) for depth in range(deepest, 0, -1)]
    rows, stages = next((choice for choice in choices if shared(*choice) <= room), (16, 1))
    kernel = _for_block(
        "gram_tiled",
        layout,
        THREADS=threads,
        RESIDENT=resident,
        BANDS=bands,
        X_LOADS=x_loads,
        Y_LOADS=y_loads,
        ROWS=rows,
        STAGES=stages,
        BY_COLUMN=int(layout.by_column),
        GROUPS=groups,
        MMA=_MMA.get(card.capability, 0),
    )
    slices, neighbours = _ceil(warps, groups), _ceil(groups, warps)
    return _Shape(kernel, threads, shared(rows, stages), resident, rows, slices, neighbours)


def add_parts(entries: int) -> Launch:
    return Launch(_for_matrix("add_parts", np.dtype(np.float64)), (_ceil(entries, 8),), 256, 2 * 256 * 8)


def householder_rows(card: Card, m: int) -> int:
    """Return the most rows for one launch: rounding errors grow with the tiles that a team folds in."""
    return min(_most_teams(card, m) * 512 * _TILE, rows_at_once(card, m * m))


def householder(card: Card, layout: Layout, n: int, plain: bool) -> tuple[Launch, int]:
    """Return a launch that leaves at most a quarter of the rows, or one factor, and the tiles per team."""
    m = layout.p if plain else layout.m
    threads = _team_threads(m)
    tiles = min(max(_ceil(n, _most_teams(card, m) * _TILE), _ceil(4 * m, _TILE)), _ceil(n, _TILE))
    teams = _ceil(n, tiles * _TILE)
    kernel = _for_block("householder", layout, MOST_THREADS=384, ROWS=_TILE, PLAIN=int(plain))
    shared = threads // m * (3 * _TILE + 10) * 8
    return Launch(kernel, (_ceil(teams, threads // m),), threads, shared, teams), tiles


def _team_threads(m: int) -> int:
    return 32 * _ceil(m, 32) if m > 42 else 128 if m > 8 else 32


def _most_teams(card: Card, m: int) -> int:
    threads = _team_threads(m)
    # The kernel may use 168 registers, which lets a multiprocessor hold 384 threads.
    return min(card.multiprocessors * (384 // threads) * (threads // m), _FACTOR_BYTES // (8 * m * m))


def residuals(card: Card, layout: Layout, n: int) -> Launch:
    lanes = _power_of_two(_ceil(layout.p, 8))
    kernel = _for_block("residuals", layout, THREADS=256, LANES=lanes, EACH=max(_ceil(layout.p, lanes), 1))
    blocks = min(_ceil(n, 256 // lanes), max(card.multiprocessors // layout.k, 1))
    return Launch(kernel, (blocks, layout.k), 256, 2 * 8 * 16, 2 * blocks * 256 // max(lanes, 32))


def design(layout: Layout, n: int) -> Launch:
    kernel = _for_block("design", layout, THREADS=256)
    return Launch(kernel, (_ceil(n, 32), _ceil(layout.m, 32)), 256, 32 * 33 * 8)


def predict(card: Card, layout: Layout, n: int, targets: int) -> tuple[Launch, int]:
    """Return the launch, and the threads that share a row."""
    lanes = 1 if layout.by_column else min(_power_of_two(_ceil(layout.p, 4)), 32)
    grid = (_filling(card, _ceil(n * lanes, 256)), targets)
    return Launch(_for_block("predict", layout, THREADS=256), grid, 256), lanes


def widen(card: Card, dtype: np.dtype[Any], values: int) -> Launch:
    return Launch(_for_matrix("widen", dtype), (_filling(card, _ceil(values, 256)),), 256)


def ranges(card: Card, dtype: np.dtype[Any], n: int, p: int, by_column: bool) -> tuple[Launch, int]:
    """Return the launch, and the columns that a block takes."""
    width = 1 if by_column else min(_power_of_two(p), 32)
    bands = _ceil(p, width)
    parts = max(_filling(card, _ceil(n * width, 8 * 256) * bands) // bands, 1)
    return Launch(_for_matrix("ranges", dtype), (parts * bands,), 256, 2 * 256 * 8, parts), width


def weigh(card: Card, dtype: np.dtype[Any], n: int) -> Launch:
    blocks = _filling(card, _ceil(n, 4 * 256))
    return Launch(_for_matrix("weigh", dtype), (blocks,), 256, 4 * 256 * 8, blocks)


def _for_block(name: str, layout: Layout, **macros: int) -> Kernel:
    # Without weights X is passed in their place, and never read.
    w = layout.X if layout.w is None else layout.w
    types = {"TX": _c_type(layout.X), "TY": _c_type(layout.y), "TW": _c_type(w)}
    flags = {"WEIGHTED": int(layout.w is not None), "ADJACENT": int(layout.adjacent)}
    return Kernel(name, (*types.items(), *flags.items(), *macros.items()))


def _for_matrix(name: str, dtype: np.dtype[Any]) -> Kernel:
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


def _ceil(a: int, b: int) -> int:
    return -(-a // b)


def _clip(value: int, least: int, most: int) -> int:
    return max(least, min(value, most))


def _power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()
