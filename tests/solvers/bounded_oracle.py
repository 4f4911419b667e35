"""The exact solution within bounds, by mpmath: solve on a given active set, and prove that it is optimal."""

import itertools

import mpmath
import numpy as np


def exact_bounded(X, y, found, low, high, A=None, b=None, weights=None, intercept=True, l2=0.0, l1=0.0):
    """Minimise ½Σw·r² + ½·l2·‖x‖² + l1·‖x‖₁. Return the intercept and the coefficients.

    ``found`` only suggests which coefficients are held. The conditions of Karush, Kuhn and Tucker decide.
    """
    p = X.shape[1]
    low, high = np.broadcast_to(low, p), np.broadcast_to(high, p)
    A = np.zeros((0, p)) if A is None else np.atleast_2d(A).astype(float)
    b = np.broadcast_to(0.0 if b is None else b, len(A)).astype(float)
    held = (found == low) | (found == high) | ((found == 0) & (l1 > 0))
    with mpmath.workdps(200):
        G, means = centred_products(X, y, weights, intercept)
        H = G[:p, :p] + mpmath.eye(p) * mpmath.mpf(l2)
        # At a vertex, the equalities need some coefficients to count as free though they are at a bound.
        for count in range(len(A) + 1):
            for extra in itertools.combinations(np.flatnonzero(held), count):
                free = sorted([*np.flatnonzero(~held), *extra])
                x = proved(H, G[:p, p], A, b, l1, low, high, found, free)
                if x is not None:
                    return np.array([float(means[p] - mpmath.fdot(means[:p], x)), *map(float, x)])
    raise AssertionError(f"{found} holds the wrong coefficients")


def centred_products(X, y, weights, intercept):
    w = [mpmath.mpf(v) for v in (np.ones(len(y)) if weights is None else weights).tolist()]
    columns = [[mpmath.mpf(v) for v in column] for column in [*X.T.tolist(), y.tolist()]]
    means = [mpmath.fdot(w, column) / mpmath.fsum(w) * intercept for column in columns]
    columns = [[v - mean for v in column] for column, mean in zip(columns, means, strict=True)]
    weighted = [[a * b for a, b in zip(w, column, strict=True)] for column in columns]
    return mpmath.matrix([[mpmath.fdot(a, b) for b in columns] for a in weighted]), means


def proved(H, g, A, b, l1, low, high, found, free):
    p, m = len(found), len(A)
    K = mpmath.zeros(p + m)
    right = mpmath.matrix([*found.tolist(), *b.tolist()])
    for j in range(p):
        if j in free:
            for i, value in enumerate([*H[j, :], *A[:, j].tolist()]):
                K[j, i] = value
            right[j] = g[j] - l1 * int(np.sign(found[j]))
        else:
            K[j, j] = 1
        for i in range(m):
            K[p + i, j] = A[i, j]
    try:
        solution = list(mpmath.lu_solve(K, right))
    except (ZeroDivisionError, TypeError):
        return None
    x, multipliers = solution[:p], solution[p:]
    tiny = mpmath.mpf(10) ** -120
    for j in range(p):
        descent = g[j] - mpmath.fdot(list(H[j, :]), x) - mpmath.fdot(A[:, j].tolist(), multipliers)
        if not low[j] - tiny <= x[j] <= high[j] + tiny:
            return None
        if x[j] < high[j] - tiny and descent > (l1 if x[j] > -tiny else -l1) + tiny:
            return None
        if x[j] > low[j] + tiny and descent < (-l1 if x[j] < tiny else l1) - tiny:
            return None
    return [value if abs(value) > tiny else 0 for value in x]
