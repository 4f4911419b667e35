"""ZᵀZ on a GPU: by a fused kernel, or by cuBLAS on tiles where Z is wide."""

import functools

import cupy
import numpy as np

from ..._types import Array, Floats, Ints
from ..block import Block
from . import gram_plans, plans
from .device import added, layout_of, parameters, run, transposed_design


def gram(card: plans.Card, block: Block, shift: Array) -> Floats:
    m = 1 + block.p + block.k
    if m <= gram_plans.FUSED:
        return _fused(card, block, shift).take(_places(m))
    triangle = _wide(card, block, shift)
    lower = np.tri(m, dtype=bool)  # a table of places would be as large as the matrix
    G = np.empty((m, m))
    G[lower] = triangle
    G.T[lower] = triangle
    return G


@functools.lru_cache(8)
def _places(m: int) -> Ints:
    """Return where the kernels keep each entry: see `packed` in common.cu."""
    i, j = np.indices((m, m))
    row = np.maximum(i, j)
    return np.asarray(row * (row + 1) // 2 + np.minimum(i, j))


def _fused(card: plans.Card, block: Block, shift: Array) -> Floats:
    m = 1 + block.p + block.k
    triangles = []
    for span in block.split(plans.rows_at_once(card, m * m)):
        launch = gram_plans.fused(card, layout_of(span), span.n)
        parts = cupy.empty((launch.parts, m * (m + 1) // 2))
        run(launch, *parameters(span, shift), parts)
        triangles.append(added(parts).hi)
    return np.asarray(triangles[0] if len(triangles) == 1 else np.stack(triangles, axis=1).sum(axis=1))


def _wide(card: plans.Card, block: Block, shift: Array) -> Floats:
    """Each run of a tile has its own matrix of products, to which the same run of later tiles is added."""
    m = 1 + block.p + block.k
    plan = gram_plans.wide(m, block.n)
    tile_rows = plan.run * plan.runs
    span_rows = tile_rows * max(plans.rows_at_once(card, m * m) // tile_rows, 1)
    products = cupy.empty((plan.runs, m, m))
    total = cupy.zeros((2, m * (m + 1) // 2))
    for number, span in enumerate(block.split(span_rows)):
        if number:
            cupy.cuda.get_current_stream().synchronize()  # a long queue would keep Ctrl-C waiting
        for turn, tile in enumerate(span.split(tile_rows)):
            length = plan.run * plans.ceil(tile.n, plan.run)
            _multiply_runs(transposed_design(tile, shift, length), plan, products, accumulate=turn > 0)
        used = min(plans.ceil(span.n, plan.run), plan.runs)
        run(gram_plans.add_runs(m), products, np.int32(used), m, total)
    return np.asarray(total[0].get())


def _multiply_runs(Zt: Array, plan: gram_plans.Wide, products: Array, accumulate: bool) -> None:
    """Put each run's ZᵀZ into the lower triangle of its matrix, or add it.

    `cupy.matmul` cannot add, and before CuPy 14.3 it copies a batch that is transposed or strided. A call of
    syrk takes no batch, so its sums would be as long as the tile.
    """
    from cupy_backends.cuda.libs import cublas  # the import loads the library

    m, length = Zt.shape
    alpha = np.array(1.0)
    beta = np.array(float(accumulate))
    for top in range(0, m, plan.height):
        bottom = min(top + plan.height, m)
        # To cuBLAS, which is column-major, Zt is Z, and this is C[:bottom, top:bottom] = AᵀB
        # for A = Z[run, :bottom] and B = Z[run, top:bottom].
        cublas.dgemmStridedBatched(
            cupy.cuda.get_cublas_handle(),
            *(cublas.CUBLAS_OP_T, cublas.CUBLAS_OP_N),
            *(bottom, bottom - top, plan.run),
            alpha.ctypes.data,
            *(Zt.data.ptr, length, plan.run),
            *(Zt[top:].data.ptr, length, plan.run),
            beta.ctypes.data,
            *(products[0, top:].data.ptr, m, m * m),
            length // plan.run,
        )
