"""Fits that read their rows once keep the digits of rss where y is fitted almost exactly, or say so."""

import pickle

import numpy as np
import pandas as pd
import pytest

import lsq_scale as lsq
from tests.exact import digits, exact_fit

PARTS = [slice(0, 1), slice(1, 70), slice(70, 130), slice(130, 200)]


def close_fit(noise, offset=0.0):
    """The last column is a dummy that is constant within each of the `PARTS`."""
    rng = np.random.default_rng(0)
    X = np.c_[rng.standard_normal((200, 2)) + offset, np.arange(200) >= 130]
    return X, X @ [0.3, -2.1, 0.7] + noise * rng.standard_normal(200), rng.random(200) + 0.5


def by_iterator(blocks, intercept):
    return lsq.ols(iter(blocks), intercept=intercept)


def by_summaries(blocks, intercept):
    summaries = (lsq.summarize(X, y, weights=w, intercept=intercept) for X, y, w in blocks)
    return sum(pickle.loads(pickle.dumps(each)) for each in summaries).ols()


def by_updates(blocks, intercept):
    model = lsq.RecursiveLeastSquares(intercept=intercept)
    for block in blocks:
        model = pickle.loads(pickle.dumps(model.update(*block)))
    return model.result()


@pytest.mark.parametrize("way", [by_iterator, by_summaries, by_updates])
@pytest.mark.parametrize("noise", [1e-9, 1e-14, 0.0])
@pytest.mark.parametrize(("intercept", "offset"), [(True, 0.0), (True, 100.0), (False, 1.0)])
def test_rss_and_standard_errors(way, noise, intercept, offset):
    X, y, w = close_fit(noise, offset)
    y += 5 * intercept
    fit = way([(X[rows], y[rows], w[rows]) for rows in PARTS], intercept)
    exact = exact_fit(X, y, w, intercept)
    assert digits([fit.rss, *fit.stderr], [exact.rss, *exact.stderr]) > 9


def test_each_backend_with_a_second_target_that_is_noisy(backend, tmp_path):
    X, y, w = close_fit(1e-14)
    lsq.summarize(backend.put(X, 50), backend.put(np.c_[y, w], 50)).save(tmp_path / "summary.lsq")
    fit = lsq.load(tmp_path / "summary.lsq").ols()
    assert digits(fit.rss, [exact_fit(X, y).rss, exact_fit(X, w).rss]) > 9


def test_two_clocks_that_agree_to_a_microsecond_for_a_year():
    rng = np.random.default_rng(0)
    ours = 1_700_000_000_000_000_000 + np.sort(rng.integers(3 * 10**16, size=200))
    frame = pd.DataFrame({"ours": ours, "theirs": ours + rng.integers(1000, size=200)})
    fit = lsq.ols("theirs ~ ours", iter([frame[:90], frame[90:]]))
    assert digits(fit.rss, exact_fit(frame.ours, frame.theirs).rss) > 9


def test_dependent_columns():
    X, y, _ = close_fit(1e-13)
    with pytest.warns(lsq.RankWarning):
        fit = lsq.summarize(np.c_[X[:, 2], 1 - X[:, 2], X[:, :2]], y).ols()
    assert digits(fit.rss, exact_fit(X, y).rss) > 9


@pytest.mark.parametrize("noise", [1e-9, 1e-13])
def test_a_real_residual_that_lacks_digits_is_warned_of(noise):
    X, y, _ = close_fit(noise)
    with pytest.warns(lsq.AccuracyWarning, match="rss may have only"):
        lsq.ols(iter([(X[at : at + 2], y[at : at + 2]) for at in range(0, 200, 2)]))
    with pytest.warns(lsq.AccuracyWarning, match="rss may have only"):
        lsq.RecursiveLeastSquares(0.999).update(X, y).result()


@pytest.mark.parametrize(("slope", "level"), [(2.0, 1.0), (0.1, 1000.3)])
def test_an_exact_fit_is_quiet(slope, level):
    x = np.arange(50.0)
    y = slope * x + level
    fits = [
        lsq.summarize(x, y).ols(),
        lsq.ols(iter([(x[at : at + 2], y[at : at + 2]) for at in range(0, 50, 2)])),
        lsq.RecursiveLeastSquares(0.9).update(x, y).result(),
    ]
    assert all(fit.rss < 1e-24 and digits(fit.coef, slope) > 11 for fit in fits)
