"""Robust covariances by their definitions: B·(Σ kᵢⱼ·sᵢᵀsⱼ)·B, for a kernel k over all pairs of rows."""

import numpy as np


def same(labels):
    labels = np.asarray(labels)
    return labels[:, None] == labels


def bartlett(periods, lags):
    return np.maximum(1 - np.abs(np.subtract.outer(periods, periods)) / (lags + 1), 0)


def sandwich(A, r, w, kernel, groups, parameters=None):
    """Return the covariance with the correction (n - 1)/(n - K)·G/(G - 1), for G groups."""
    w = np.ones(len(A)) if w is None else w
    n = len(A)
    influence = np.linalg.pinv(A * np.sqrt(w)[:, None]) * (np.sqrt(w) * r)
    parameters = np.linalg.matrix_rank(A) if parameters is None else parameters
    return influence @ kernel @ influence.T * ((n - 1) / (n - parameters) * groups / (groups - 1))


def stderr(case, kernel, groups):
    """Return the standard errors of the slopes of a `Problem`."""
    V = sandwich(case.design(), case.expected().resid, case.w, kernel, groups)
    return np.sqrt(V.diagonal()[1:])
