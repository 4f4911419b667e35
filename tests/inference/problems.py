"""Generated problems, and what statsmodels and mpmath make of them."""

from dataclasses import dataclass

import mpmath
import numpy as np
import pytest
import scipy
import statsmodels.api as sm

exact_t = pytest.mark.skipif(
    np.lib.NumpyVersion(scipy.__version__) < "1.17.0",
    reason="this SciPy's t distribution lacks digits",
)

KINDS = ["HC0", "HC1", "HC2", "HC3", "cluster"]
LARGE = 30_000
"""Enough rows for the Gram kernel to be used in place of QR."""


@dataclass
class Problem:
    X: np.ndarray
    y: np.ndarray
    w: np.ndarray | None
    groups: np.ndarray

    def arguments(self, kind):
        return {"cluster": self.groups} if kind == "cluster" else {"cov": kind}

    def design(self, intercept=True):
        return sm.add_constant(self.X) if intercept else self.X

    def expected(self, kind="classical", intercept=True):
        model = sm.WLS(self.y, self.design(intercept), 1.0 if self.w is None else self.w)
        keywords = {"groups": self.groups} if kind == "cluster" else None
        return model.fit(cov_type=kind.replace("classical", "nonrobust"), cov_kwds=keywords, use_t=True)


def problem(n=240, weighted=False, seed=0):
    """Correlated columns and a slight curve, with errors that are skewed, clustered and of unequal size."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 3)) @ [[1, 0.6, 0], [0, 1, 0.5], [0, 0, 2]] + [3, -1, 0.5]
    groups = rng.integers(0, 17, n)
    noise = (rng.gamma(4, size=n) - 4) * np.exp(X[:, 0] / 4) + rng.standard_normal(17)[groups]
    y = 2 + X @ [1.5, -2, 0.01] + 0.05 * X[:, 1] ** 2 + noise
    return Problem(X, y, rng.uniform(0.2, 5, n) if weighted else None, groups)


def close(found, expected, rtol=1e-9):
    np.testing.assert_allclose(found, expected, rtol=rtol, atol=0, equal_nan=False)


def exact_stderr(X, y, kind, groups=None):
    """Return the robust standard errors of the slopes for the very values given, from 80 digits."""
    with mpmath.workdps(80):
        A = mpmath.matrix([[1, *row] for row in X.tolist()])
        n, q = A.rows, A.cols
        P = mpmath.inverse(A.T * A) * A.T
        r = mpmath.matrix(y.tolist()) - A * (P * mpmath.matrix(y.tolist()))
        power = {"HC2": 0.5, "HC3": 1}.get(kind, 0)
        scores = [P[:, i] * r[i] / (1 - (A[i, :] * P[:, i])[0]) ** power for i in range(n)]
        factor = n / (n - q) if kind == "HC1" else 1
        if kind == "cluster":
            members = [np.flatnonzero(groups == g) for g in np.unique(groups)]
            scores = [sum((scores[i] for i in rows), mpmath.zeros(q, 1)) for rows in members]
            factor = len(scores) / (len(scores) - 1) * (n - 1) / (n - q)
        return np.array([float(mpmath.sqrt(factor * sum(s[j] ** 2 for s in scores))) for j in range(1, q)])


class ExactInference:
    """Least squares on the very values given, with 120 digits. The intercept is the first parameter."""

    def __init__(self, X, y, kind="classical", groups=None, w=None, intercept=True):
        with mpmath.workdps(120):
            self._intercept = intercept
            A = self._design(X)
            w = _numbers(np.ones(len(A)) if w is None else w)
            y = _numbers(y)
            n, q = A.shape
            bread = _inverse((A.T * w) @ A)
            P = bread @ (A.T * w)
            self._coef = P @ y
            r = y - A @ self._coef
            self._variance = w @ r**2 / (n - q)
            self.rss = float(w @ r**2)
            self._covariance = bread * self._variance
            if kind != "classical":
                gaps = 1 - (A * P.T).sum(axis=1)
                scores = P * r / gaps ** {"HC2": mpmath.mpf(0.5), "HC3": 1}.get(kind, 0)
                factor = mpmath.mpf(n) / (n - q) if kind == "HC1" else 1
                if kind == "cluster":
                    labels = np.unique(groups)
                    scores = np.array([scores[:, groups == label].sum(axis=1) for label in labels]).T
                    factor = mpmath.mpf(len(labels)) / (len(labels) - 1) * (n - 1) / (n - q)
                self._covariance = scores @ scores.T * factor
            self.stderr = (self._covariance.diagonal() ** 0.5).astype(float)

    def _design(self, X):
        X = _numbers(np.reshape(X, (len(X), -1)))
        return np.c_[np.ones(len(X), dtype=object), X] if self._intercept else X

    def wald(self, tested):
        """Return F for the hypothesis that the parameters at some positions are zero."""
        with mpmath.workdps(120):
            b = self._coef[tested]
            return float(b @ _inverse(self._covariance[np.ix_(tested, tested)]) @ b / len(b))

    def at(self, X):
        """Return the fitted values at some rows, and their standard errors."""
        with mpmath.workdps(120):
            A = self._design(X)
            return (A @ self._coef).astype(float), ((A @ self._covariance * A).sum(axis=1) ** 0.5).astype(
                float
            )


def _numbers(values):
    values = np.asarray(values)
    return np.array([mpmath.mpf(v) for v in values.ravel().tolist()]).reshape(values.shape)


def _inverse(H):
    unit = H.diagonal() ** -0.5
    return (
        np.array(mpmath.inverse(mpmath.matrix((H * unit * unit[:, None]).tolist())).tolist())
        * unit
        * unit[:, None]
    )
