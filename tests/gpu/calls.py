"""The calls that have a budget. Each takes `Data` that is on the card already."""

import warnings

import numpy as np

import lsq_scale as lsq

CLUSTERS = 50


class Data:
    def __init__(self, cupy, n, p):
        rng = np.random.default_rng(0)
        X = rng.normal(size=(n, p)) + 2 * rng.normal(size=(n, 1))
        w = rng.uniform(0.5, 2, n)
        labels = np.arange(n) % CLUSTERS
        some = np.arange(n) % 20 == 1
        self.host_y = X.sum(axis=1) + 10 * rng.normal(size=n)
        self.host_labels = labels
        self.X = cupy.asarray(X)
        self.y = cupy.asarray(self.host_y)
        self.nearly_exact = cupy.asarray(X.sum(axis=1) + 1e-7 * rng.normal(size=n))
        self.w = cupy.asarray(w)
        self.some_zero = cupy.asarray(np.where(some, 0.0, w))
        self.gapped = cupy.asarray(np.where(some[:, None], np.nan, X))
        self.whole = cupy.asarray((1000 * X).astype(np.int64))
        self.huge = self.whole + 2**60
        self.labels = cupy.asarray(labels)
        self.far_labels = self.labels * 10**12
        self.folds = cupy.asarray(labels % 3)
        self.fit = lsq.ols(X, self.host_y)
        self.robust_fit = lsq.ols(X, self.host_y, cov="HC1")
        self.many_targets = lsq.ols(X[:100], rng.normal(size=(100, 20)))


def _quietly(function, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lsq.ConvergenceWarning)
        return function(*arguments, **options)


def _folds(X, y, **options):
    return _quietly(lsq.ridge_cv, X, y, **options)


def _epochs(X, y, **options):
    return _quietly(lsq.gradient_descent, X, y, max_epochs=3, **options)


CALLS = {
    "ols": lambda d: lsq.ols(d.X, d.y),
    "refined": lambda d: lsq.ols(d.X, d.y, refine=True),
    "weights": lambda d: lsq.ols(d.X, d.y, weights=d.w),
    "zero weights": lambda d: lsq.ols(d.X, d.y, weights=d.some_zero),
    "dropped rows": lambda d: lsq.ols(d.gapped, d.y, missing="drop"),
    "y on the host": lambda d: lsq.ols(d.X, d.host_y),
    "int64": lambda d: lsq.ols(d.whole, d.y),
    "int64 past 2^53": lambda d: lsq.ols(d.huge, d.y),
    "HC0": lambda d: lsq.ols(d.X, d.y, cov="HC0"),
    "HC1": lambda d: lsq.ols(d.X, d.y, cov="HC1"),
    "HC1, nearly exact": lambda d: lsq.ols(d.X, d.nearly_exact, cov="HC1"),
    "HC1, dropped rows": lambda d: lsq.ols(d.gapped, d.y, missing="drop", cov="HC1"),
    "HC2, weights": lambda d: lsq.ols(d.X, d.y, weights=d.w, cov="HC2"),
    "HC3": lambda d: lsq.ols(d.X, d.y, cov="HC3"),
    "clusters": lambda d: lsq.ols(d.X, d.y, cluster=d.labels),
    "clusters far apart": lambda d: lsq.ols(d.X, d.y, cluster=d.far_labels),
    "clusters on the host": lambda d: lsq.ols(d.X, d.y, cluster=d.host_labels),
    "diagnostics": lambda d: lsq.ols(d.X, d.y, diagnostics=True),
    "shuffled folds": lambda d: _folds(d.X, d.y, folds=3),
    "contiguous folds": lambda d: _folds(d.X, d.y, folds=3, split="contiguous"),
    "folds by label": lambda d: _folds(d.X, d.y, folds=d.folds),
    "predict": lambda d: d.fit.predict(d.X),
    "predict 20 targets": lambda d: d.many_targets.predict(d.X),
    "intervals": lambda d: d.fit.predict(d.X, interval="confidence"),
    "robust intervals": lambda d: d.robust_fit.predict(d.X, interval="prediction", weights=d.w),
    "descent, no batches": lambda d: _epochs(d.X, d.y, batch_size=None),
    "descent": lambda d: _epochs(d.X, d.y, weights=d.w),
}
