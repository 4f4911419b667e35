"""The solution of minimum norm where columns depend on each other, whatever their units."""

from dataclasses import dataclass

import numpy as np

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
    basic = dependence.independent[tied]
    free = dependence.dependent.copy()
    T = dependence.combination[tied]
    beta = solutions[tied]
    while True:
        with np.errstate(divide="ignore"):
            size = np.log2(np.abs(T)) + exponent[free] - exponent[basic, None]
        i, j = divmod(int(size.argmax()), len(free))
        if size[i, j] <= _LARGEST:
            break
        _exchange(T, beta, i, j, tolerance)
        basic[i], free[j] = free[j], basic[i]

    # T is kept in the scaled units, where nothing overflows. There b[free] = adjoint·b[basic].
    adjoint = np.ldexp(T, 2 * (exponent[free] - exponent[basic, None])).T
    if len(basic) <= len(free):
        shortest[basic] = np.linalg.solve(np.eye(len(basic)) + T @ adjoint, beta)
        shortest[free] = adjoint @ shortest[basic]
    else:  # The same equations, solved for the fewer unknowns.
        shortest[free] = np.linalg.solve(np.eye(len(free)) + adjoint @ T, adjoint @ beta)
        shortest[basic] = beta - T @ shortest[free]
    return shortest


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
