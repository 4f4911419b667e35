"""The R of Z on a GPU: by a Householder TSQR kernel, or by cuSOLVER on tiles where Z is wide."""

import cupy
import numpy as np

from ..._numerics.double import exponent_of
from ..._numerics.lapack import triangular
from ..._types import Array, Floats
from ..block import Block
from . import plans
from .device import floats_up, layout_of, parameters, run, transposed_design

_SAFE = 1e100  # see householder.cu
_TILE_VALUES = 6 * 2**20
_CHAIN = 64  # tiles that cuSOLVER folds into one factor


def r_factor(card: plans.Card, block: Block, shift: Array) -> Floats:
    m = 1 + block.p + block.k
    if m > plans.HOUSEHOLDER:
        rows = max(_TILE_VALUES // m, m)
        factors = (_wide(span, shift, rows) for span in block.split(_CHAIN * rows))
    elif block.n < m:
        return triangular(transposed_design(block, shift).get().T)  # Z is smaller than its square factor
    else:
        factors = (_narrow(card, span, shift) for span in block.split(plans.householder_rows(card, m)))
    pending: list[Floats] = []
    for factor in factors:
        pending = [triangular(*pending), factor] if len(pending) == 16 else [*pending, factor]
    return triangular(*pending) if len(pending) > 1 else pending[0]


def _narrow(card: plans.Card, span: Block, shift: Array) -> Floats:
    m = 1 + span.p + span.k
    exponent = np.zeros(m, dtype=np.int64)
    stack, tops = _fold(card, span, shift, floats_up(np.ones(m)))
    top = tops.max(axis=0).get()
    if np.isfinite(top).all() and ((top > _SAFE) | ((top > 0) & (top < 1 / _SAFE))).any():
        del stack
        exponent = exponent_of(top).clip(-1000, 1000)
        stack, _ = _fold(card, span, shift, floats_up(np.ldexp(1.0, -exponent)))
    while len(stack) > m:
        stack, _ = _fold(card, Block(stack, stack[:, :0]), shift, None)
    return np.asarray(np.ldexp(stack.get(), exponent))


def _fold(card: plans.Card, block: Block, shift: Array, scale: Array | None) -> tuple[Array, Array]:
    """Return stacked factors of Z·diag(scale), and the greatest magnitudes in Z; without a scale, of X."""
    plain = scale is None
    m = block.p if plain else 1 + block.p + block.k
    launch, tiles = plans.householder(card, layout_of(block), block.n, plain)
    stack, tops = cupy.zeros((launch.parts * m, m)), cupy.empty((launch.parts, m))
    counts = np.int32(launch.parts), np.int32(tiles)
    run(launch, *parameters(block, shift), shift if plain else scale, *counts, stack, tops)
    return stack, tops


def _wide(span: Block, shift: Array, rows: int) -> Floats:
    R = cupy.empty((0, 1 + span.p + span.k))
    for tile in span.split(rows):
        Zt = cupy.concatenate([R.T, transposed_design(tile, shift)], axis=1)
        cupy.cuda.get_current_stream().synchronize()  # a long queue would keep Ctrl-C waiting
        # cuSOLVER does not promise to guard its squares, so each column is brought near 1.
        exponent = cupy.frexp(cupy.maximum(Zt.max(axis=1), -Zt.min(axis=1)))[1]
        cupy.ldexp(Zt, -exponent[:, None], out=Zt)
        R = cupy.ldexp(cupy.linalg.qr(Zt.T, mode="r"), exponent)
        del Zt  # so that the next tile takes its place
    return np.asarray(R.get())
