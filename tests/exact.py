"""Exact answers by mpmath, and problems with a chosen condition number."""

from dataclasses import dataclass
from fractions import Fraction

import mpmath
import numpy as np


@dataclass
class Exact:
    coef: np.ndarray
    intercept: float
    stderr: np.ndarray
    rss: float

    @property
    def parameters(self):
        return np.r_[self.intercept, self.coef]


def exact_fit(X, y, weights=None, intercept=True, alpha=0.0):
    """Solve the normal equations with 150 digits, for the very values given."""
    X = np.asarray(X).reshape(len(y), -1)
    with mpmath.workdps(150):
        w = [mpmath.mpf(v) for v in (np.ones(len(y)) if weights is None else weights).tolist()]
        columns = [[mpmath.mpf(v) for v in column] for column in [*X.T.tolist(), np.asarray(y).tolist()]]
        means = [mpmath.fdot(w, column) / mpmath.fsum(w) * intercept for column in columns]
        columns = [[v - mean for v in column] for column, mean in zip(columns, means, strict=True)]
        weighted = [[a * b for a, b in zip(w, column, strict=True)] for column in columns]
        G = mpmath.matrix([[mpmath.fdot(a, b) for b in columns] for a in weighted])
        p = X.shape[1]
        A = G[:p, :p] + alpha * mpmath.eye(p)
        D = mpmath.diag([1 / mpmath.sqrt(A[j, j]) for j in range(p)])
        inverse = D * mpmath.inverse(D * A * D) * D
        b = inverse * G[:p, p]
        rss = max(G[p, p] - 2 * (b.T * G[:p, p])[0] + (b.T * G[:p, :p] * b)[0], 0)
        df = sum(v > 0 for v in w) - p - intercept
        return Exact(
            np.array([float(v) for v in b]),
            float(means[p] - mpmath.fdot(means[:p], list(b))),
            np.array([float(mpmath.sqrt(rss / df * inverse[j, j])) if df > 0 else np.nan for j in range(p)]),
            float(rss),
        )


def digits(found, expected):
    """Return the fewest correct digits among the entries, up to 16; absolute ones where 0 is expected."""
    found, expected = np.asarray(found, dtype=float), np.asarray(expected, dtype=float)
    error = np.max(np.abs(found - expected) / np.where(expected == 0, 1.0, np.abs(expected)))
    return -np.log10(np.maximum(error, 1e-16))


def parameters(fit):
    return np.r_[fit.intercept, fit.coef]


def conditioned(rng, n, p, condition):
    """Return n × p values of size about 1, with singular values spread evenly over the given ratio."""
    U, V = (np.linalg.qr(rng.standard_normal(shape))[0] for shape in ((n, p), (p, p)))
    return U * np.geomspace(1, 1 / condition, p) @ V * np.sqrt(n)


def noisy(seed, n=400, p=3):
    """Return an ordinary problem: X off centre, slopes 1 to p, intercept 5, noise of deviation 1."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) + 3
    return X, 5 + X @ np.arange(1, p + 1) + rng.standard_normal(n)


def repeated(rows, *arrays):
    """Repeat a problem to at least so many rows, which leaves its coefficients as they are."""
    times = -(-rows // len(arrays[0]))
    return [None if a is None else np.concatenate([a] * times) for a in arrays]


def rational(values):
    """Return an array of fractions, for numbers of any type."""
    return np.frompyfunc(lambda value: Fraction(*value.as_integer_ratio()), 1, 1)(
        np.array(values, dtype=object)
    )


@dataclass
class RationalFit:
    coef: np.ndarray
    stderr: np.ndarray
    rss: float
    fitted: np.ndarray
    residuals: np.ndarray


def rational_fit(columns, y):
    """Fit with an intercept in fractions, by Gauss-Jordan elimination."""
    A = np.column_stack([rational([1] * len(y)), *map(rational, columns)])
    y = rational(y)
    q = A.shape[1]
    work = np.column_stack([A.T @ A, A.T @ y, np.eye(q, dtype=int).astype(object)])
    for j in range(q):
        row = work[j] / work[j, j]
        work -= np.outer(work[:, j], row)
        work[j] = row
    fitted = A @ work[:, q]
    rss = ((y - fitted) ** 2).sum()
    return RationalFit(
        coef=work[1:, q].astype(float),
        stderr=np.sqrt((work[:, q + 1 :].diagonal()[1:] * rss / (len(y) - q)).astype(float)),
        rss=float(rss),
        fitted=fitted.astype(float),
        residuals=(y - fitted).astype(float),
    )
