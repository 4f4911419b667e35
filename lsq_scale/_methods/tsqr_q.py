"""Tall-skinny QR that also gives Q, in two passes (Demmel, Grigori, Hoemmen and Langou's TSQR).

The first pass factors each block, Xᵢ = QᵢRᵢ, and keeps Rᵢ. The stack of those is factored in turn,
Rᵢ = SᵢR. The second pass factors each block again, and its rows of Q are QᵢSᵢ. A product of Householder
factors is orthonormal whatever the condition and the rank of X, which X·R⁻¹ is not.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from .._backends import Block, backend_of
from .._execution.devices import placed
from .._numerics.blas_threads import serial_blas
from .._numerics.norms import norms
from .._types import Array, Floats

Leaves = tuple[tuple[int, Floats], ...]
"""The row count and the Rᵢ of some consecutive blocks."""

_AGREEMENT = 2.0**-40  # of a column's norm; rounding leaves about 2⁻⁵⁰


def leaf_of(block: Block) -> Leaves:
    """Factor a block, and keep its Rᵢ."""
    return ((block.n, _r_of(block)),)


def finite_leaf_of(block: Block) -> Leaves | None:
    """Like `leaf_of`, but None if the block has a value that is not finite."""
    leaves = leaf_of(block)
    return leaves if np.isfinite(leaves[0][1]).all() else None


def signs(R: Floats) -> Floats:
    """Return the column of ±1 by which to multiply the rows of R for a non-negative diagonal."""
    return np.where(np.signbit(R.diagonal()), -1.0, 1.0)[:, None]


@dataclass(frozen=True)
class Tree:
    """R, and the Sᵢ of each block by the position of its first row."""

    R: Floats
    shares: dict[int, Floats]
    device: str

    @staticmethod
    def of(leaves: Leaves, device: str) -> Tree:
        counts, factors = zip(*leaves, strict=True)
        S, R = np.linalg.qr(np.concatenate(factors))
        S *= signs(R).T
        shares = np.split(S, list(accumulate(map(len, factors[:-1]))))
        by_row = dict(zip(accumulate(counts, initial=0), shares, strict=False))
        return Tree(R=np.triu(signs(R) * R), shares=by_row, device=device)

    def q_of(self, block: Block) -> Array:
        """Return a block's rows of Q, on the block's own device."""
        home = backend_of(block)
        out = home.xp.empty((block.n, len(self.R)), dtype=home.xp.float64, device=block.y.device)
        start = 0
        with closing(placed(block, self.device)) as parts:
            for part in parts:
                backend = backend_of(part)
                if backend.device == home.device:
                    self._fill(out, start, part, block.offset + start)
                else:
                    Q = backend.xp.empty(
                        (part.n, len(self.R)), dtype=backend.xp.float64, device=part.y.device
                    )
                    self._fill(Q, 0, part, block.offset + start)
                    out[start : start + part.n, :] = home.from_host(backend.to_host(Q), out)
                start += part.n
        return out

    def _fill(self, out: Array, start: int, block: Block, offset: int) -> None:
        """Write QᵢSᵢ over the rows of ``out`` from ``start`` on."""
        S, R = _factored(block, out, start)
        share = self.shares.get(offset)
        # Qᵢ fits Sᵢ only if this factorisation is the first pass's, so that Rᵢ = SᵢR.
        slack = _AGREEMENT * norms(self.R, 0) + np.finfo(float).tiny
        if share is None or len(share) != len(R) or not (np.abs(share @ self.R - R) <= slack).all():
            raise ValueError(
                f"The rows of X from {offset:,} on do not factor as they did when R was computed. Either X "
                "has changed since, or it is ill-conditioned and this machine rounds differently from the "
                "first. Call tsqr again, on data that stays the same and on machines of one kind."
            )
        S = S @ backend_of(block).from_host(share, out)
        top = 0
        for tile in _tiles(block):
            rows = slice(start, start + tile.n)
            size = min(tile.n, tile.p)
            out[rows, :] = out[rows, :size] @ S[top : top + size, :]
            start += tile.n
            top += size


def _tiles(block: Block) -> Iterator[Block]:
    """Cut a block so that the factors of its tiles are at most a sixteenth of it."""
    return block.split(max(backend_of(block).tile_values // block.p, 16 * block.p))


def _values(tile: Block) -> Array:
    backend = backend_of(tile)
    X = backend.as_float64(tile.X)
    return X if tile.origin is None else X + backend.from_host(tile.origin, X)


def _r_of(block: Block) -> Floats:
    """Return the R of `_factored`. Their bits must agree, wherever and whenever that runs."""
    backend = backend_of(block)
    with serial_blas():
        factors = [backend.r_of_qr(_values(tile)) for tile in _tiles(block)]
        return np.asarray(backend.to_host(backend.r_of_qr(backend.xp.concat(factors))))


def _factored(block: Block, out: Array, start: int) -> tuple[Array, Floats]:
    """Factor each tile, then the stack of their factors; return that stack's Q, and its R on the host.

    The Q of each tile is written to ``out``, from row ``start`` on.
    """
    backend = backend_of(block)
    qr = backend.xp.linalg.qr
    factors = []
    with serial_blas():
        for tile in _tiles(block):
            Q, R = qr(_values(tile))
            factors.append(R)
            out[start : start + tile.n, : Q.shape[1]] = Q
            start += tile.n
        S, R = qr(backend.xp.concat(factors))
    return S, np.asarray(backend.to_host(R))


def q_of_no_columns(block: Block) -> Array:
    return backend_of(block).as_float64(block.X)
