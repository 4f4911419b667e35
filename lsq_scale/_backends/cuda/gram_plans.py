"""The launch arithmetic of ZᵀZ, for Z = [1 X y] of m columns."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from .plans import MMA, Card, Kernel, Launch, Layout, ceil, clip, for_block, power_of_two, standalone

NARROW = 12
"""The most columns of Z whose triangle fits in one thread's registers."""
FUSED = 272
"""The most for which a block can hold the next tile in registers."""

_WIDE_VALUES = 3 * 2**23  # a tile of Z and its products: 201 MB
_MAX_SHARED = 164 * 1024  # on a multiprocessor; the rest is the L1 cache, which loads in flight need
_OTHER_REGISTERS = 64  # what ptxas was seen to need beside the sums and the next tile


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


@functools.lru_cache
def fused(card: Card, layout: Layout, n: int) -> Launch:
    shape = _narrow(layout) if layout.m <= NARROW else _tiled(card, layout)
    sets = clip(card.multiprocessors * shape.resident // shape.neighbours, 1, ceil(n, shape.rows))
    return Launch(
        kernel=shape.kernel,
        grid=(sets * shape.neighbours,),
        threads=shape.threads,
        shared=shape.shared,
        parts=sets * shape.parts,
    )


@functools.cache
def _narrow(layout: Layout) -> _Shape:
    m = layout.m
    threads = 128
    resident = 4 if m <= 5 else 2
    # Some 40 kB of loads in flight on each multiprocessor hide the latency of memory.
    in_flight = 80 if m <= 5 else 216 if m <= 10 else 176
    depth = clip(in_flight // max(layout.row_bytes(layout.p, layout.k), 1), 1, 8)
    kernel = for_block(
        "gram_narrow",
        layout,
        THREADS=threads,
        RESIDENT=resident,
        P=layout.p,
        K=layout.k,
        DEPTH=depth,
        # By column, a warp's loads take whole cache lines as they are.
        VECTOR=1 if layout.by_column else layout.vector(layout.p),
        STACKED=int(layout.stacked),
    )
    return _Shape(
        kernel=kernel,
        threads=threads,
        shared=8 * m + 4 * threads * (m * (m + 1) // 2),
        resident=resident,
        rows=threads * depth,
        parts=threads // 32,
    )


class Share(NamedTuple):
    """One warp's part of the triangle. gram_tiled.cu says what patches and strips are."""

    patches: list[tuple[int, int]]
    strips: list[int]

    def reads(self, band: int) -> bool:
        return any(band in (i, i + 1, j) for i, j in self.patches)


def share_out(bands: int, edge: int, groups: int) -> list[Share]:
    """Divide the triangle evenly, so that each group reads few bands."""
    patches = [
        (i, j)
        for left in range(0, bands, 4)
        for i in range(0, bands, 2)
        for j in range(max(i, left), min(left + 4, bands))
    ]
    ends = [group * len(patches) // groups for group in range(groups + 1)]
    shares = [Share(patches=patches[ends[group] : ends[group + 1]], strips=[]) for group in range(groups)]
    if edge:
        most = ceil(bands + 1, groups)
        for band in (*reversed(range(bands)), bands):
            free = [share for share in shares if len(share.strips) < most]
            readers = [share for share in free if band < bands and share.reads(band)]
            # A strip is a quarter of a patch's work.
            idlest = min(readers or free, key=lambda share: 4 * len(share.patches) + len(share.strips))
            idlest.strips.append(band)
    return shares


class _Team(NamedTuple):
    """The threads of one block of the tiled kernel."""

    threads: int
    resident: int
    groups: int
    in_flight: int
    """The most bytes that each should have on their way from memory."""
    rows: int
    """The most in a tile."""


def _team(patches: int) -> _Team:
    # Fewer groups mean fewer reads of shared memory. Short rows need a third block to keep enough loads
    # in flight: 3 TB/s with a latency of 0.8 µs is 18 kB for each multiprocessor of an H100.
    if patches <= 4:
        return _Team(threads=128, resident=3, groups=1, in_flight=128, rows=128)
    if patches <= 32:
        return _Team(threads=128, resident=2, groups=power_of_two(ceil(patches, 8)), in_flight=176, rows=96)
    groups = 8 * ceil(patches, 8 * 11)
    # With 64 rows half of the sums carry after each tile, which spills registers where there are many.
    rows = 64 if patches <= 8 * groups else 48
    return _Team(threads=256, resident=1, groups=groups, in_flight=288, rows=rows)


class _Tile(NamedTuple):
    """How a block loads and keeps a tile."""

    rows: int
    stages: int
    down: int
    vector: int
    shared: int
    """The bytes of shared memory."""


def _tile(card: Card, layout: Layout, team: _Team, bands: int, edge: int, sums: int) -> _Tile:
    """Return the longest tile that fits, where each thread also holds so many sums."""
    wide = 1 if layout.by_column else layout.vector(layout.p)
    # Where half of the threads would find no column, they take more rows.
    down = 32 if wide > 1 and 32 * layout.p <= team.threads * wide else 16
    across = team.threads // down
    row_bytes = layout.row_bytes(wide * ceil(layout.p, across * wide), ceil(layout.k, across))
    registers = min(2**16 // (team.threads * team.resident), 255) - 3 * sums - _OTHER_REGISTERS
    root_bytes = 0 if layout.w is None else 8
    deepest = min(team.in_flight // row_bytes, 4 * registers // (row_bytes + root_bytes), team.rows // down)

    def tile(depth: int, stages: int) -> _Tile:
        rows = down * depth
        by_column = (8 * bands + edge) * (rows + 4)
        by_row = rows * (8 * bands + 4) + rows // 2
        return _Tile(
            rows=rows,
            stages=stages,
            down=down,
            vector=layout.vector(depth) if layout.by_column else wide,
            shared=8 * (stages * (by_column if layout.by_column else by_row) + layout.m),
        )

    # The driver keeps 1 kB of shared memory for each block.
    budget = min(card.shared_per_multiprocessor, _MAX_SHARED)
    room = min(card.shared_per_block, budget // team.resident - 1024)
    choices = (tile(depth, stages=2) for depth in range(max(deepest, 1), 0, -1))
    return next((choice for choice in choices if choice.shared <= room), tile(1, stages=1))


def _table(rows: Sequence[Sequence[object]], filler: str, length: int) -> str:
    """Return the C initialiser of an array whose rows are all of one length."""
    padded = ([*map(str, row), *[filler] * (length - len(row))] for row in rows)
    return "{" + ", ".join("{" + ", ".join(row) + "}" for row in padded) + "}"


@functools.cache
def _tiled(card: Card, layout: Layout) -> _Shape:
    # One or two columns past the last whole band cost less by FMA than as a band of their own.
    edge = layout.m % 8 if layout.m % 8 <= 2 else 0
    bands = ceil(layout.m - edge, 8)
    team = _team((bands + 1) ** 2 // 4)
    shares = share_out(bands, edge, team.groups)
    patches = [[f"{{{i}, {j}}}" for i, j in share.patches] for share in shares]
    strips = [share.strips for share in shares]
    each = max(map(len, patches))
    strips_each = max(map(len, strips))
    tile = _tile(card, layout, team, bands, edge, sums=4 * each + edge * strips_each)
    kernel = for_block(
        "gram_tiled",
        layout,
        THREADS=team.threads,
        RESIDENT=team.resident,
        P=layout.p,
        K=layout.k,
        BANDS=bands,
        EDGE=edge,
        ROWS=tile.rows,
        STAGES=tile.stages,
        DOWN=tile.down,
        BY_COLUMN=int(layout.by_column),
        STACKED=int(layout.stacked),
        VECTOR=tile.vector,
        GROUPS=team.groups,
        EACH=each,
        STRIPS_EACH=strips_each,
        PATCHES=_table(patches, "{NONE, NONE}", each),
        STRIPS=_table(strips, "NONE", strips_each),
        MMA=MMA.get(card.capability, 0),
        UNROLL=2 if card.capability in MMA and each <= 9 else 1,
    )
    warps = team.threads // 32
    return _Shape(
        kernel=kernel,
        threads=team.threads,
        shared=tile.shared,
        resident=team.resident,
        rows=tile.rows,
        parts=ceil(warps, team.groups),
        neighbours=ceil(team.groups, warps),
    )


class Wide(NamedTuple):
    """How cuBLAS takes a Z that is too wide for the fused kernels: in tiles, each a batch of runs of rows."""

    run: int
    """The rows in a run."""
    runs: int
    """The runs in a tile."""
    height: int
    """The rows of ZᵀZ in a strip. Strips that end at the diagonal spare a third of the products or more."""


def wide(m: int, n: int) -> Wide:
    # However cuBLAS orders a sum of r terms, independent roundings come to at most √r/6 eps or so. Over n/r
    # runs that are added exactly they average out to r/√n/6, which r ≤ 4√n keeps under one eps.
    # Longer runs than 2m would save little memory traffic, and leave too few to keep the card busy.
    longest = clip(2 * m, 1024, 4096)
    run = 32 * max(min(4 * math.isqrt(n), longest) // 32, 1)
    # The products may take 8 MB or twice the memory of Z, which a streamed part has room for.
    runs = min(ceil(n, run), max(2**20, 2 * n * m) // m**2, _WIDE_VALUES // (m * (run + m)))
    return Wide(run=run, runs=max(runs, 1), height=min(128 * ceil(m, 512), 1024))


def add_runs(m: int) -> Launch:
    return Launch(kernel=standalone("add_runs"), grid=(m, ceil(m, 256)), threads=256)
