"""What a Fit and a Summary report, against statsmodels and scikit-learn."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

import lsq_scale as lsq
from tests.exact import conditioned, digits, exact_fit, noisy, parameters


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_classical_inference(backend, intercept, weighted):
    X, y = noisy(0, n=40)
    w = np.linspace(0.5, 3, 40) if weighted else None
    fit = lsq.ols(backend.put(X), backend.put(y), weights=backend.put(w), intercept=intercept)
    peer = sm.WLS(y, sm.add_constant(X) if intercept else X, 1.0 if w is None else w).fit()
    for ours, theirs in [
        (fit.coef, peer.params[-3:]),
        (fit.stderr, peer.bse[-3:]),
        (fit.tvalues, peer.tvalues[-3:]),
        (fit.pvalues, peer.pvalues[-3:]),
        (fit.covariance, peer.cov_params()[-3:, -3:]),
        (fit.conf_int(0.9), peer.conf_int(0.1)[-3:]),
        (fit.table().to_numpy()[:, :4], np.c_[peer.params, peer.bse, peer.tvalues, peer.pvalues]),
        ([fit.rss, fit.r2, fit.adj_r2], [peer.ssr, peer.rsquared, peer.rsquared_adj]),
        ([fit.aic, fit.bic, fit.df_resid], [peer.aic, peer.bic, peer.df_resid]),
        (fit.mse, peer.ssr / (40 if w is None else w.sum())),
    ]:
        assert_allclose(ours, theirs, rtol=1e-10)
    expected = [peer.params[0], peer.bse[0], peer.pvalues[0]] if intercept else [0, np.nan, np.nan]
    assert_allclose([fit.intercept, fit.intercept_stderr, fit.intercept_pvalue], expected, rtol=1e-10)


@pytest.mark.parametrize("k", [1, 2, 5])
@pytest.mark.parametrize("function", [lsq.ols, lsq.ridge])
def test_several_targets(backend, function, k):
    X, y = noisy(0)
    Y = np.column_stack([np.roll(y, t) * 1e6**t for t in range(k)])
    fit = function(backend.put(X), backend.put(Y))
    predicted = backend.get(fit.predict(backend.put(X)))
    for t in range(k):
        alone = function(X, Y[:, t])
        for name in ("coef", "intercept", "stderr", "covariance", "rss", "aic"):
            assert_allclose(getattr(fit, name)[..., t], getattr(alone, name), rtol=1e-11)
        assert_allclose(predicted[:, t], alone.predict(X), rtol=1e-12)


def test_predict_returns_the_kind_that_it_is_given(backend):
    X, y = noisy(0)
    fit, given = lsq.ols(X, y), backend.put(X)
    predicted = fit.predict(given)
    assert type(predicted) is type(given)
    assert_allclose(backend.get(predicted), fit.intercept + X @ fit.coef, rtol=1e-14)
    assert backend.get(fit.predict(backend.put(X[:0]))).shape == (0,)
    with pytest.raises(ValueError, match="2 columns, but the model was fitted on 3"):
        fit.predict(backend.put(X[:, :2]))


def test_predict_matches_columns_by_name():
    X, y = noisy(0)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    fit = lsq.ols(frame, y)
    assert_allclose(fit.predict(frame.assign(note="x")[["c", "note", "a", "b"]]), fit.predict(X), rtol=1e-14)
    with pytest.raises(ValueError, match="lacks the columns 'b'"):
        fit.predict(frame.rename(columns={"b": "B"}))


def test_no_columns_gives_the_mean(backend):
    X, y = noisy(0)
    fit = lsq.ols(backend.put(X[:, :0]), backend.put(y))
    assert_allclose([fit.intercept, fit.intercept_stderr], [y.mean(), y.std(ddof=1) / 20], rtol=1e-14)


def test_a_constant_target(backend):
    X, _ = noisy(0)
    fit = lsq.ols(backend.put(X), backend.put(np.full(400, 0.1)))
    assert (fit.intercept, fit.rss, fit.coef.tolist()) == (0.1, 0.0, [0, 0, 0])
    assert np.isnan(fit.r2)


def test_a_fit_is_immutable_and_small():
    fit = lsq.ols(*noisy(0, n=50_000))
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.coef = None
    with pytest.raises(ValueError, match="read-only"):
        fit.coef[0] = 0
    saved = pickle.dumps(fit)
    assert len(saved) < 5000
    assert repr(pickle.loads(saved)) == repr(fit)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("shape", [(200, 4), (10, 30)])
def test_ridge_equals_scikit_learn(backend, intercept, standardize, shape):
    X, y = noisy(0, *shape)
    X[:, 0] *= 100
    X[:, 1], X[:, 2] = X[:, 3], 0.0
    w = np.linspace(0, 2, len(y))
    scale = StandardScaler().fit(X, sample_weight=w).scale_ if standardize else 1.0
    peer = Ridge(3.0, fit_intercept=intercept, solver="svd").fit(X / scale, y, w)
    X, y, w = map(backend.put, (X, y, w))
    fit = lsq.ridge(X, y, 3.0, weights=w, intercept=intercept, standardize=standardize)
    assert_allclose(parameters(fit), np.r_[peer.intercept_, peer.coef_ / scale], rtol=1e-9, atol=1e-12)
    assert fit.alpha == 3.0
    assert np.isnan(fit.stderr).all()


def test_ridge_reads_dependent_columns_once():
    X, y = noisy(0, n=50_000)
    fit = lsq.ridge(np.c_[X, X[:, 0]], y, 100.0)
    assert (fit.method, fit.passes, fit.rank) == ("gram", 1, None)
    assert digits(fit.coef[0], fit.coef[3]) >= 11


@pytest.mark.parametrize("alpha", [-1, np.nan, np.inf])
def test_ridge_refuses_a_bad_alpha(alpha):
    with pytest.raises(ValueError, match="alpha must be"):
        lsq.ridge(*noisy(0), alpha)


@pytest.mark.parametrize("intercept", [True, False])
def test_summaries_merge_into_the_fit_of_all_rows(backend, intercept):
    X, y = noisy(0)
    X[:, 0] = 1.7e9 * intercept + np.sort(X[:, 0])
    w, spans = np.linspace(0.5, 2, 400), [slice(0, 1), slice(1, 3), slice(3, 250), slice(250, 400)]
    total = sum(
        lsq.summarize(backend.put(X[s]), backend.put(y[s]), weights=backend.put(w[s]), intercept=intercept)
        for s in spans
    )
    assert (total.n_rows, total.weight_sum) == (400, pytest.approx(w.sum(), rel=1e-14))
    exact = exact_fit(X, y, w, intercept)
    assert digits(total.ols().coef, exact.coef) >= 12
    assert digits(total.ols().stderr, exact.stderr) >= 12
    assert digits(total.ridge(5.0).coef, exact_fit(X, y, w, intercept, 5.0).coef) >= 12


def test_summarize_takes_qr_where_the_gram_matrix_loses_digits(backend):
    rng = np.random.default_rng(0)
    X = conditioned(rng, 300, 4, 1500)
    y = X.sum(axis=1) + 1e-3 * rng.standard_normal(300)
    summary = lsq.summarize(backend.put(X), backend.put(y))
    assert (summary.method, summary.passes) == ("tsqr", 2)
    assert digits(summary.ols().coef, exact_fit(X, y).coef) >= 11


def test_summaries_that_are_sound_apart_and_nearly_singular_together():
    rng = np.random.default_rng(0)
    parts = [(rng.standard_normal((50, 2)) + centre, rng.standard_normal(50)) for centre in (0, 4e3)]
    total = lsq.summarize(*parts[0]) + lsq.summarize(*parts[1])
    exact = exact_fit(*map(np.concatenate, zip(*parts, strict=True)))
    with pytest.warns(lsq.AccuracyWarning, match=r"coefficients may have only 10 correct digits \(cond"):
        fit = total.ols()
    assert (total.method, fit.condition_number > 2000) == ("gram", True)
    assert digits(fit.stderr, exact.stderr) >= 11


def test_summaries_of_one_group_each_merge_into_dependent_dummies():
    X, y = noisy(0)
    X = np.c_[X, np.repeat(np.eye(2), 200, axis=0)]
    total = lsq.summarize(X[:200], y[:200]) + lsq.summarize(X[200:], y[200:])
    with pytest.warns(lsq.RankWarning, match="'x3', 'x4'"):
        assert digits(total.ols().coef, lsq.ols(X, y).coef) >= 11


def test_summaries_of_different_models_do_not_merge():
    X, y = noisy(0)
    with pytest.raises(ValueError, match="different columns"):
        lsq.summarize(X, y) + lsq.summarize(X[:, :2], y)
    with pytest.raises(ValueError, match="intercept"):
        lsq.summarize(X, y) + lsq.summarize(X, y, intercept=False)


def test_repeated_names_are_not_matched_by_name():
    values = np.random.default_rng(0).standard_normal((20, 4))
    X = pd.DataFrame(values[:, :3], columns=["a", "a", "b"])
    fit = lsq.ols(X, values[:, 3])
    np.testing.assert_allclose(fit.predict(X), fit.intercept + values[:, :3] @ fit.coef)
    with pytest.raises(ValueError, match="Several columns are named 'a'"):
        fit.predict(X.iloc[:, ::-1])
