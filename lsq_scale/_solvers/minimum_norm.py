"""The solution of minimum norm where columns depend on each other, whatever their units."""

from dataclasses import dataclass

import numpy as np

from .._numerics.double import Double
from .._numerics.matmul import exact_matmul
from .._types import Floats, Ints

_LARGEST = 2  # log₂ of the entry of T, in the user's units, past which two columns are exchanged


@dataclass(frozen=True)
class Dependence:
    """X[:, dependent] = X[:, independent] @ combination."""

    independent: Ints
    dependent: Ints
    combination: Floats
    """An entry that is only noise must be zero: between columns of very different units it would decide the
    minimum norm."""


def minimum_norm(dependence: Dependence, exponent: Ints, solutions: Floats, tolerance: float) -> Floats:
    """Spread solutions, which have a row for each independent column, over all columns as the shortest ones.

    Column j is in units of ``2**exponent[j]``, and length is measured in the user's units. There, the
    solutions equivalent to β are the b with b[basic] + T·b[free] = β, and the shortest has
    b[free] = Tᵀb[basic]. That system is well conditioned once no entry of T is large, which elimination
    brings about. An entry that cancels to within ``tolerance`` of its terms becomes zero.
    """
    shortest = np.zeros((len(exponent), solutions.shape[1]))
    shortest[dependence.independent] = solutions
    tied = np.flatnonzero(dependence.combination.any(axis=1))
    if not len(tied):
        return shortest
    beta = solutions[tied]
    basis = _exchanged(dependence, tied, exponent, beta, tolerance)
    shortest[basis.independent], shortest[basis.dependent] = _shares(basis, exponent, beta)
    return shortest


def excess(dependence: Dependence, low: Floats, exponent: Ints, b: Double, tolerance: float) -> Floats:
    """Return by how much solutions differ from the shortest ones, if the combination has this low part.

    A share that is small beside the others is a difference of theirs. So the condition b[free] = Tᵀb[basic]
    is taken in double-double, and only what it misses by is solved for.
    """
    found = np.zeros(b.hi.shape)
    tied = np.flatnonzero(dependence.combination.any(axis=1))
    if not len(tied):
        return found
    given = Double(dependence.combination[tied], low[tied])
    if _largest(given.hi, dependence.independent[tied], dependence.dependent, exponent) is None:
        basis = Dependence(dependence.independent[tied], dependence.dependent, given.hi)
        T = given
    else:
        # With C = [I, given], the exchanged T solves C[:, basic]·T = C[:, free]. One step refines that.
        inverse = np.eye(len(tied))
        C = Double.joined(Double.of(np.eye(len(tied))), given.T).T
        places = np.zeros(len(exponent), dtype=np.int64)
        places[np.append(dependence.independent[tied], dependence.dependent)] = np.arange(C.hi.shape[1])
        basis = _exchanged(dependence, tied, exponent, inverse, tolerance)
        rough = basis.combination
        miss = C[:, places[basis.dependent]] - exact_matmul(C[:, places[basis.independent]], rough)
        T = Double.of(rough) + inverse @ miss.hi * (rough != 0)
    adjoint = T.ldexp(2 * (exponent[basis.dependent] - exponent[basis.independent, None])).T
    miss = b[basis.dependent] - exact_matmul(adjoint, b[basis.independent])
    found[basis.dependent] = miss.hi - _shares(basis, exponent, T.hi @ miss.hi)[1]
    found[basis.independent] = -T.hi @ found[basis.dependent]
    return found


def _exchanged(
    dependence: Dependence, tied: Ints, exponent: Ints, beta: Floats, tolerance: float
) -> Dependence:
    """Return the dependence of the tied columns with no large entry of T, and convert β to it in place."""
    basic = dependence.independent[tied]
    free = dependence.dependent.copy()
    T = dependence.combination[tied]
    while (entry := _largest(T, basic, free, exponent)) is not None:
        i, j = entry
        _exchange(T, beta, i, j, tolerance)
        basic[i], free[j] = free[j], basic[i]
    return Dependence(independent=basic, dependent=free, combination=T)


def _largest(T: Floats, basic: Ints, free: Ints, exponent: Ints) -> tuple[int, int] | None:
    """Return where the largest entry in the user's units stands, if it is too large."""
    with np.errstate(divide="ignore"):
        size = np.log2(np.abs(T)) + exponent[free] - exponent[basic, None]
    return divmod(int(size.argmax()), len(free)) if size.max() > _LARGEST else None


def _shares(basis: Dependence, exponent: Ints, beta: Floats) -> tuple[Floats, Floats]:
    """Return b[basic] and b[free]."""
    T = basis.combination
    # T is kept in the scaled units, where nothing overflows. There b[free] = adjoint·b[basic].
    adjoint = np.ldexp(T, 2 * (exponent[basis.dependent] - exponent[basis.independent, None])).T
    if len(T) <= len(adjoint):
        basic = np.asarray(np.linalg.solve(np.eye(len(T)) + T @ adjoint, beta))
        return basic, adjoint @ basic
    # The same equations, solved for the fewer unknowns.
    free = np.asarray(np.linalg.solve(np.eye(len(adjoint)) + adjoint @ T, adjoint @ beta))
    return beta - T @ free, free


def _exchange(T: Floats, beta: Floats, i: int, j: int, tolerance: float) -> None:
    """Solve equation i for free unknown j, and eliminate that from the others (Gauss-Jordan), in place."""
    pivot = T[i, j]
    column = T[:, j].copy()
    column[i] = 0.0
    T[:, j] = 0.0
    T[i, j] = 1.0
    T[i] /= pivot
    beta[i] /= pivot
    update = np.outer(column, T[i])
    T -= update
    T[np.abs(T) <= tolerance * np.abs(update)] = 0.0
    beta -= np.outer(column, beta[i])
