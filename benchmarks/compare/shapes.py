"""Many columns, wide data and many targets, beside scikit-learn."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn import linear_model

import lsq_scale as lsq

from ..suite.problems import is_small
from .race import Entry, Findings, no_slower, race


def _problem(n: int, p: int, k: int | None = None) -> tuple[str, Any, Any]:
    """Return a title, and random, noisy data that is not centred."""
    if is_small():
        n, p, k = n // 25, p // 20, k and k // 20
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p)) + rng.uniform(-3, 3, p)
    Y = X @ rng.standard_normal((p, k or 1)) / np.sqrt(p) + rng.standard_normal((n, k or 1))
    return f"{n:,} × {p:,}" + (f", {k:,} targets" if k else ""), X, Y if k else Y[:, 0]


def _versus(
    size: tuple[int, ...], name: str, fit: Callable[..., lsq.Fit], peer: Any, target: float
) -> Findings:
    title, X, y = _problem(*size)
    ours = Entry(name, lambda: fit(X, y).coef)
    theirs = Entry(f"sklearn {type(peer).__name__}", lambda: peer.fit(X, y).coef_.T)
    yield race(f"{title}, {name}", [ours, theirs])
    yield no_slower(title, ours, theirs, target)


def _exact_fit(X: Any, y: Any) -> lsq.Fit:
    with warnings.catch_warnings(action="ignore", category=lsq.RankWarning):
        return lsq.ols(X, y)


def shapes() -> Findings:
    """ols and ridge on many columns, on wide data and on many targets."""
    ridge = linear_model.Ridge()
    yield from _versus((20_000, 2_000), "lsq.ridge", lsq.ridge, ridge, 0.9)
    for size in (500, 3_000), (1_000, 1_100), (1_000, 50_000):
        yield from _versus(size, "lsq.ridge", lsq.ridge, ridge, 1.2)
    yield from _versus((500, 3_000), "lsq.ols", _exact_fit, linear_model.LinearRegression(), 0.5)
    yield from _versus((20_000, 100, 3_000), "lsq.ols", lsq.ols, ridge, 0.5)


def ridge_cv() -> Findings:
    """ridge_cv with 20 alphas, by five folds and leaving one out, beside a peer that leaves one out."""
    alphas = np.geomspace(1e-1, 1e7, 20)
    for size in (5_000, 1_000, 100), (500, 3_000):
        title, X, y = _problem(*size)
        ours = [
            Entry(f"lsq.ridge_cv(folds={folds!r})", partial(lsq.ridge_cv, X, y, alphas, folds=folds))
            for folds in (5, "loo")
        ]
        peer = Entry("sklearn RidgeCV", partial(linear_model.RidgeCV(alphas).fit, X, y))
        yield race(f"{title}, 20 alphas", [*ours, peer])
        yield from (no_slower(title, each, peer, 0.5) for each in ours)
