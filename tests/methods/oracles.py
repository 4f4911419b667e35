"""Independent answers: mpmath for the lasso and polynomials, and refits for the folds."""

import mpmath
import numpy as np


def _matrix(values):
    return mpmath.matrix(np.asarray(values).tolist())


def exact_lasso(
    X,
    y,
    signs,
    alpha,
    l1_ratio=1.0,
    weights=None,
    intercept=True,
    standardize=False,
    positive=False,
    kind=float,
):
    """Solve with 120 digits for the given signs, and check that the optimality conditions confirm them."""
    with mpmath.workdps(120):
        w = [mpmath.mpf(v) for v in (np.ones(len(y)) if weights is None else weights).tolist()]
        w = np.array(w) / mpmath.fsum(w)
        Z = np.array([[mpmath.mpf(v) for v in column] for column in [*X.T.tolist(), y.tolist()]]).T
        mean = w @ Z
        s = (w @ (Z - mean) ** 2)[:-1] ** 0.5 if standardize else np.ones(X.shape[1])
        Z = Z - mean * intercept
        used, b = np.flatnonzero(signs), np.zeros(X.shape[1], dtype=object)
        l1, l2 = s * mpmath.mpf(alpha) * l1_ratio, s * s * mpmath.mpf(alpha) * (1 - mpmath.mpf(l1_ratio))
        if len(used):
            weighted = Z[:, used].T * w
            H = weighted @ Z[:, used] + np.diag(l2[used])
            unit = H.diagonal() ** -0.5
            pull = (weighted @ Z[:, -1] - (l1 * signs)[used]) * unit
            b[used] = np.array(list(mpmath.lu_solve(_matrix(H * unit * unit[:, None]), _matrix(pull)))) * unit
        pull = (w * (Z[:, -1] - Z[:, :-1] @ b)) @ Z[:, :-1]
        assert (b * signs > 0)[used].all(), "a coefficient has the wrong sign"
        assert not (positive and (signs < 0).any()), "a coefficient is negative"
        steepness = pull if positive else np.abs(pull)
        assert (steepness <= l1 * (1 + 1e-12))[signs == 0].all(), "a coefficient should not be zero"
        return np.r_[(mean[-1] - mean[:-1] @ b) * intercept, b].astype(kind)


def exact_polynomial(x, y, degree, weights=None, intercept=True):
    """Return the plain coefficients, their covariance and the fitted values, with 400 digits."""
    with mpmath.workdps(400):
        w = np.array([mpmath.mpf(v) for v in (np.ones(len(y)) if weights is None else weights).tolist()])
        V = np.array([[mpmath.mpf(v) ** k for k in range(1 - intercept, degree + 1)] for v in x.tolist()])
        inverse = np.array(mpmath.inverse(_matrix((V.T * w) @ V)).tolist())
        y = np.array([mpmath.mpf(v) for v in y.tolist()])
        coef = inverse @ ((V.T * w) @ y)
        variance = w @ (y - V @ coef) ** 2 / (np.count_nonzero(w) - len(coef))
        return coef.astype(float), (inverse * variance).astype(float), (V @ coef).astype(float)


def fold_errors(predictor, X, y, splits, weights=None):
    """Refit on each training set: ``predictor(X, y, w)`` returns a function of new rows."""
    w = np.ones(len(y)) if weights is None else weights
    errors = []
    for train, test in splits:
        residuals = y[test] - predictor(X[train], y[train], w[train])(X[test])
        errors.append(np.average(residuals**2, axis=0, weights=w[test]).mean())
    return np.array(errors)


def splits_of(labels):
    return [(labels != label, labels == label) for label in np.unique(labels)]
