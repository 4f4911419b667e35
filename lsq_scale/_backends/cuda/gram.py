"""ZᵀZ on a GPU: by a fused kernel, or by cuBLAS on tiles where Z is wide."""

import functools

import cupy
import numpy as np

from ..._types import Array, Floats, Ints
from ..block import Block
from . import plans
from .device import added, layout_of, parameters, run, transposed_design

_TILE_VALUES = 2**24
_CHAIN = 64  # tiles that are added up on the card


def gram(card: plans.Card, block: Block, shift: Array) -> Floats:
    layout = layout_of(block)
    m = layout.m
    if m > plans.FUSED:
        rows = _TILE_VALUES // m
        total = np.zeros((m, m))
        for span in block.split(_CHAIN * rows):
            _add_wide(total, span, shift, rows)
        np.copyto(total, total.T, where=np.tri(m, k=-1, dtype=bool))
        return total
    triangles = []
    for span in block.split(plans.rows_at_once(card, m * m)):
        launch = plans.gram(card, layout, span.n)
        parts = cupy.empty((launch.parts, m * (m + 1) // 2))
        run(launch, *parameters(span, shift), parts)
        triangles.append(added(parts)[0])
    return np.asarray(np.stack(triangles, axis=1).sum(axis=1)[_unpacking(m)])


@functools.lru_cache(maxsize=8)
def _unpacking(m: int) -> Ints:
    """Return where the kernels keep each entry: ``packed`` in common.cu."""
    i, j = np.sort(np.indices((m, m)), axis=0)
    return np.asarray(j * (j + 1) // 2 + i)


def _add_wide(total: Floats, span: Block, shift: Array, rows: int) -> None:
    """Add to the upper triangle. Strips that start at the diagonal spare three eighths of the products."""
    m = len(total)
    height = min(128 * -(-m // 512), 1024)
    strips = {top: cupy.zeros((min(height, m - top), m - top)) for top in range(0, m, height)}
    for tile in span.split(rows):
        Zt = transposed_design(tile, shift)
        cupy.cuda.get_current_stream().synchronize()  # a long queue would keep Ctrl-C waiting
        for top, strip in strips.items():
            strip += Zt[top : top + height] @ Zt[top:].T
        del Zt  # so that the next tile takes its place
    for top, strip in strips.items():
        total[top : top + height, top:] += strip.get()
