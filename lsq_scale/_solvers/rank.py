"""Numerical rank, and the minimum-norm solution where it is deficient.

Each column is divided by the error that rounding may have left in it. The singular values above 1
then count, whatever the units and however the rows were cut into blocks.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from .._numerics.lapack import triangular
from .._numerics.norms import norms
from .._types import EPS, Bools, Floats, Ints

_LARGE = 600  # columns, past which a few Lanczos steps are much cheaper than all the singular values


@dataclass(frozen=True)
class Rank:
    independent: Ints
    dependent: Ints
    """Combinations of the independent columns: X[:, dependent] = X[:, independent] @ combination."""
    combination: Floats
    uncertainty: Floats
    """How far rounding may have moved each entry of ``combination``."""
    constant: Ints
    condition: float
    """Of the unit-scaled columns that are not constant."""
    least: float
    """Their least singular value."""

    def identified(self, p: int) -> Bools:
        known = np.zeros(p, dtype=bool)
        known[self.independent] = ~self.combination.any(axis=1)
        return known


def find_rank(R: Floats, noise: Floats) -> Rank:
    """Sort the columns of a triangular factor into independent, dependent and constant ones."""
    size = norms(R, 0)
    varies = size > noise
    live, constant = varies.nonzero()[0], (~varies).nonzero()[0]
    R = (triangular(R[:, live]) if len(constant) else R)[: len(live)]
    least, most = _extreme_singular_values(R / size[live])
    rank = len(live)
    if rank and least <= (noise[live] / size[live]).max():
        scaled = R / noise[live]
        rank = int(np.count_nonzero(scipy.linalg.svdvals(scaled) > 1))
    if rank == len(live):
        empty = np.zeros((rank, 0))
        return Rank(live, live[:0], empty, empty, constant, most / least, least)

    U, order = scipy.linalg.qr(scaled, mode="r", pivoting=True)
    inverse = invert(U[:rank, :rank])
    T = scipy.linalg.solve_triangular(U[:rank, :rank], U[:rank, rank:])
    # In these units a column is good to within 1, which bounds the error of T. An entry below that bound is
    # noise, and must go: between columns of very different units it would decide the minimum norm.
    bound = np.outer(norms(inverse, 1), np.hypot(1.0, norms(T, 0)))
    pruned = np.where(np.abs(T) > bound, T, 0.0)
    for j in np.flatnonzero(norms(U[:rank, :rank] @ (T - pruned), 0) > 4 * np.hypot(1.0, norms(T, 0))):
        pruned[:, j] = _refit(U[:rank, :rank], T[:, j], pruned[:, j] != 0)
    first, second = np.argsort(order[:rank]), np.argsort(order[rank:])
    independent, dependent = live[order[:rank][first]], live[order[rank:][second]]
    units = noise[dependent] / noise[independent, None]
    at = np.ix_(first, second)
    return Rank(independent, dependent, pruned[at] * units, bound[at] * units, constant, np.inf, least)


def _refit(U: Floats, t: Floats, used: Bools) -> Floats:
    """Express U·t by the used columns alone, or keep t if they cannot. Beside an ill-conditioned U, the
    errors of t cancel in U·t, so pruning some of them leaves the others to be corrected."""
    refit = np.zeros_like(t)
    if used.any():
        Q, S = np.linalg.qr(U[:, used])
        refit[used] = scipy.linalg.solve_triangular(S, Q.T @ (U @ t))
    return refit if np.linalg.norm(U @ (t - refit)) <= 4 * np.hypot(1.0, np.linalg.norm(t)) else t


def invert(U: Floats) -> Floats:
    """Invert an upper triangular matrix."""
    return np.asarray(scipy.linalg.lapack.dtrtri(U)[0]) if len(U) else U


def _extreme_singular_values(U: Floats) -> tuple[float, float]:
    rows, p = U.shape
    if p == 0:
        return 1.0, 1.0
    if rows < p or np.abs(U.diagonal()).min() < EPS:
        return 0.0, 1.0
    if p <= _LARGE:
        values = np.linalg.svd(U, compute_uv=False)
        return float(values[-1]), float(values[0])
    inverse, start = invert(U), np.random.default_rng(0).standard_normal(p)
    if not np.abs(inverse).max() < 1 / EPS:
        return 0.0, 1.0
    most, inverse_most = (
        float(scipy.sparse.linalg.svds(M, k=1, tol=1e-3, v0=start, return_singular_vectors=False)[0])
        for M in (U, inverse)
    )
    return 1 / inverse_most, most


def minimum_norm_map(rank: Rank, exponent: Ints) -> Floats:
    """Return the matrix that takes a solution on the independent columns to the shortest equivalent one.

    Column j is in units of ``2**exponent[j]``, and length is measured in the user's units. There, the
    solutions are the b with b[basic] + T·b[free] = β. Columns are exchanged until no entry of T is large;
    the shortest b then has b[basic] = (I + TTᵀ)⁻¹β and b[free] = Tᵀb[basic], which is well conditioned.
    """
    r = len(rank.independent)
    P = np.zeros((len(exponent), r))
    P[rank.independent, np.arange(r)] = 1.0
    tied = np.flatnonzero(rank.combination.any(axis=1))
    if not len(tied):
        return P
    basic, free = rank.independent[tied], rank.dependent.copy()
    T, beta = rank.combination[tied], np.eye(len(tied))
    while True:
        with np.errstate(divide="ignore"):
            size = np.log2(np.abs(T)) + exponent[free] - exponent[basic, None]
        i, j = np.unravel_index(size.argmax(), size.shape)
        if size[i, j] <= 2:
            break
        pivot, column = T[i, j], T[:, j].copy()
        T[:, j], T[i, j], column[i] = 0.0, 1.0, 0.0
        T[i], beta[i] = T[i] / pivot, beta[i] / pivot
        update = np.outer(column, T[i])
        T = np.where(np.abs(T - update) > 512 * EPS * np.abs(update), T - update, 0.0)
        beta -= np.outer(column, beta[i])
        basic[i], free[j] = free[j], basic[i]
    # The same equations in the scaled units, with the ratios of units, which T makes small, kept together.
    back = np.ldexp(T, 2 * (exponent[free] - exponent[basic, None])).T
    top = np.linalg.solve(np.eye(len(tied)) + T @ back, beta)
    P[:, tied] = 0.0
    P[np.ix_(basic, tied)], P[np.ix_(free, tied)] = top, back @ top
    return P
