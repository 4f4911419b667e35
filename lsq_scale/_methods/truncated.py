"""Least squares among the leading right singular vectors, refined by the data's own products.

The SVD of the factor gives those vectors B to within about eps·σ₁/gap, for the gap between the last singular
value that is kept and the next. With H = XᵀX, what H·B has outside their span shows that error: along a
vector of eigenvalue μ that is cut off, a kept one of eigenvalue λ is off by that part over λ - μ. One read
corrects both B and the solution in it, and leaves the same share of their errors again.
"""

import numpy as np

from .._errors import AccuracyWarning, correct_digits, warn
from .._messages import Keyword, Message
from .._numerics.double import Double, exponent_of
from .._numerics.matmul import exact_matmul
from .._numerics.norms import norms
from .._reductions.residual_products import Directions, residual_pass
from .._solvers.accuracy import CONTRACTION_MARGIN, GOAL, PASS_ROUNDOFF
from .._solvers.solution import AssessedSolution
from .._sources.dataset import Dataset
from .._types import EPS, Floats, Ints
from .direct import SMALL

_MAX_STEPS = 8
_MAX_CONTRACTION = 0.1
_SMALL_ENTRY = 1e-3  # of a solution's norm; the errors are estimated in that norm


def truncated_solution(data: Dataset, solution: AssessedSolution, R: Floats, rank: int) -> Floats:
    """Keep so many singular values of the factor R of ``[X y]``, which ``solution`` has solved in full."""
    p = solution.factor.p
    exponent = exponent_of(np.append(np.full(p, norms(R[:, :p], 0).max()), norms(R[:, p:], 0)))
    R = np.ldexp(R, -exponent)
    U, values, Vt = np.linalg.svd(R[:p, :p], full_matrices=False)
    z = U[:, :rank].T @ R[:p, p:] / values[:rank, None]
    x = Vt[:rank].T @ z
    # With more singular values than the rank, some are rounding, and the caller has said so.
    if 0 < rank <= len(solution.system.rank.independent):
        last = values[rank - 1]
        noise = CONTRACTION_MARGIN * (EPS * values[0] + solution.accuracy.gram_contraction * last)
        contraction = noise / max(last - np.append(values, 0.0)[rank], noise)
        residual = norms(R[:, p:] - R[:, :p] @ x, 0)
        error = contraction * (1 + _beside(residual / last, x))
        is_small = solution.factor.moments.n * R.shape[1] <= SMALL
        can_refine = data.source.rereadable and contraction <= _MAX_CONTRACTION
        if can_refine and (is_small or error > _SMALL_ENTRY * GOAL):
            x, error = _refined(data, exponent, values**2, Vt.T, z, contraction)
        if error > GOAL:
            _warn(error, data.source.rereadable)
    return np.asarray(np.ldexp(x, exponent[p:] - exponent[0]))


def _beside(lengths: Floats, x: Floats) -> float:
    """Return the largest ratio of a length to that of its target's solution, unless that is zero."""
    size = norms(x, 0)
    return float(np.divide(lengths, size, out=np.zeros_like(size), where=size > 0).max())


def _refined(
    data: Dataset, exponent: Ints, eigenvalues: Floats, V: Floats, start: Floats, contraction: float
) -> tuple[Floats, float]:
    """Return the solution and its relative error, from its coordinates along the first columns of V."""
    rank = len(start)
    kept = eigenvalues[:rank]
    cut = V[:, rank:]
    slices = len(PASS_ROUNDOFF) - 1
    B = Double.of(V[:, :rank])
    z = Double.of(start)
    x = exact_matmul(B, z)
    error = np.inf
    for _ in range(_MAX_STEPS):
        directions = Directions(_without_constant(B), slices)
        found = residual_pass(
            data, exponent, np.zeros(len(exponent)), _without_constant(x), slices, directions
        )
        assert found.images is not None
        images = found.images.products[1:]
        miss = (images - exact_matmul(B, exact_matmul(B.T, images))).hi
        miss -= B.hi @ np.linalg.solve(B.hi.T @ B.hi, B.hi.T @ miss)  # a turned B is no longer orthonormal
        # V has no columns for the eigenvalues 0 of wide data.
        turn = cut @ (cut.T @ miss / (kept - eigenvalues[rank:, None])) + (miss - V @ (V.T @ miss)) / kept
        B += turn
        gradient = exact_matmul(B.T, found.products[1:]).hi - images.hi.T @ (turn @ z.hi)
        z += gradient / kept[:, None]
        x = exact_matmul(B, z)
        # An error along a strong direction reaches the weakest one in proportion to their singular values.
        change = norms(turn @ z.hi, 0) + norms(gradient / np.sqrt(kept[:, None] * kept[-1]), 0)
        error = contraction * _beside(change, x.hi)
        if error <= EPS * _SMALL_ENTRY:
            break
    return x.hi, error


def _without_constant(coef: Double) -> Double:
    return Double.joined(Double.of(np.zeros((1, coef.hi.shape[1]))), coef)


def _warn(error: float, rereadable: bool) -> None:
    remedy = Message(
        "The last singular value that is kept differs from the next by little more than rounding. Change ",
        Keyword("rcond"),
        ".",
    )
    if not rereadable:
        remedy = Message("Refinement has to read the rows again: fit them as arrays, tables or files.")
    warn(
        Message(f"The solution may have only {correct_digits(error)} correct digits. ", remedy),
        AccuracyWarning,
    )
