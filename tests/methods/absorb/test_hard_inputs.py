"""The inputs on which absorbing goes wrong, if it is done carelessly."""

import json

import numpy as np
import pandas as pd
import pytest

import lsq_scale as lsq
from lsq_scale._api.fit import record_of
from lsq_scale._methods.absorb.equations import Equations
from tests.methods.absorb.panels import KEYS, Dummies, panel

X = np.array([1.0, 2, 4, 7, 3, 5, 6, 9])
Y = np.array([2.0, 3, 7, 8, 1, 6, 5, 12])
A = np.array([0, 0, 1, 1, 2, 2, 3, 3])
G = A // 2


def ols(backend, x, y, *keys, **options):
    options = {name: backend.put(each) for name, each in options.items()}
    return lsq.ols(backend.put(x), backend.put(y), absorb=backend.put(np.column_stack(keys)), **options)


def test_singletons_are_dropped_repeatedly(backend):
    fit = ols(backend, X, Y, [0, 0, 0, 1, 1, 1, 2, 2], [1, 2, 3, 1, 2, 3, 3, 4])
    assert (fit.n_rows, fit.n_singletons, fit.df_resid) == (6, 2, 1)
    assert fit.coef[0] == pytest.approx(3 / 2, rel=1e-14)
    assert fit.effects["f1"].index.tolist() == [1, 2, 3]


def test_a_wild_singleton_leaves_no_trace(backend):
    x, y = np.append(X[:7], 1e15), np.append(Y[:7], -1e17)
    fit = ols(backend, x, y, [0, 0, 0, 1, 1, 1, 2, 1], [1, 2, 3, 1, 2, 3, 3, 4])
    assert fit.coef[0] == pytest.approx(3 / 2, rel=1e-13)
    assert fit.r2 == pytest.approx(1 - fit.rss / (6 * Y[:6].var()), rel=1e-13)


@pytest.mark.parametrize("weight", [1e2, 1e9, 1e20])
def test_a_heavy_singleton_leaves_no_trace(weight):
    frame = panel()
    expected = Dummies.of(frame, KEYS, weights="w")
    frame.loc[frame.index.difference(expected.rows.index)[0], "w"] = weight
    expected.check(lsq.ols("y ~ a + b | person + firm + year", frame, weights="w", cov="HC1"), cov="HC1")


def test_nothing_but_singletons_is_an_error():
    with pytest.raises(ValueError, match="after dropping the 8 singletons"):
        lsq.ols(X, Y, absorb=np.column_stack([A, [0, 1, 1, 2, 2, 3, 3, 4]]))


@pytest.mark.parametrize("keys", [(A, G), (G, A), (A, A + 1, G)])
def test_a_redundant_key_changes_nothing(backend, keys):
    fit = ols(backend, X, Y, *keys)
    assert fit.coef[0] == pytest.approx(35 / 23, rel=1e-14)
    assert fit.df_resid == 3
    assert "too many" not in str(fit)


def test_effects_nested_in_clusters(backend):
    assert ols(backend, X, Y, A, cluster=G).covariance[0, 0] == pytest.approx(310632 / 279841, rel=1e-13)


def chain(people=2000):
    person = np.repeat(np.arange(people), 3)
    firm = person + np.tile([0, 0, 1], people)
    x = firm + np.tile([0.0, 1, 0], people)
    return x, 2 * x + person**2 / people - firm, person, firm


def test_weak_links(backend):
    assert ols(backend, *chain()).coef[0] == pytest.approx(2, rel=1e-12)


@pytest.mark.parametrize("means", ["bands", "matrix", "codes"])
@pytest.mark.parametrize("compiled", [False, True])
def test_every_means_solves_a_ring(means, compiled, monkeypatch, request):
    if compiled:
        request.getfixturevalue("kernels")
        monkeypatch.setattr("lsq_scale._backends.compiled.links._SLAB_ROWS", 64)
        monkeypatch.setattr("lsq_scale._backends.compiled.links._ROWS_PER_LEVEL", 1)
        monkeypatch.setattr("lsq_scale._backends.compiled.links._SLOTS_PER_LEVEL", 1)
        monkeypatch.setattr("lsq_scale._backends.compiled.links._ROWS_PER_CELL", 2 * (means == "codes"))
    if means != "bands":
        monkeypatch.setattr(Equations, "_band", lambda *_: None)
    if means == "codes":
        monkeypatch.setattr(Equations, "_upper_triangle", lambda *_: None)
    frame = panel(n=600)
    frame["person"] = np.arange(600) // 4
    frame["firm"] = (frame.person + frame.firm % 3) % 140
    Dummies.of(frame, KEYS, weights="w").check(
        lsq.ols("y ~ a + b | person + firm + year", frame, weights="w")
    )


def test_a_solve_that_does_not_converge_says_so(monkeypatch):
    monkeypatch.setattr(Equations, "_band", lambda *_: None)
    monkeypatch.setattr("lsq_scale._methods.absorb.equations.MAX_ITERATIONS", 40)
    x, y, *keys = chain(500)
    with pytest.warns(lsq.ConvergenceWarning, match="did not converge"):
        fit = lsq.ols(x, y, absorb=keys)
    assert fit.converged is False
    assert "NOT CONVERGED" in str(fit)


@pytest.mark.parametrize("size", [1e3, 1e8, 1e12])
def test_effects_that_explain_nearly_all(backend, size, monkeypatch):
    monkeypatch.setattr("lsq_scale._methods.absorb.passes.SMALL", 0)
    frame = panel()
    frame[["a", "b", "y"]] = np.round(frame[["a", "b", "y"]] * 64) / 64  # so that the sums below are exact
    effects = np.round(size * np.sin(frame.person)) + np.round(size * np.cos(frame.firm))
    X = np.column_stack([frame.a + effects, frame.b - 2 * effects])
    fit = ols(backend, X, frame.y + 3 * effects, frame.person, frame.firm, weights=frame.w)
    expected = Dummies.of(frame, KEYS[:2], weights="w")
    np.testing.assert_allclose(fit.coef, expected.coef, rtol=1e-12)
    np.testing.assert_allclose(fit.stderr, expected.stderr(), rtol=1e-12)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_units_and_origins_do_not_matter(unit):
    frame = panel().assign(b=lambda f: np.round(1000 * f.b).astype(np.int64))
    expected = Dummies.of(frame, KEYS, weights="w")
    moved = frame.assign(a=frame.a * unit, b=frame.b + 2**61, w=frame.w * 1e-30)
    fit = lsq.ols("y ~ a + b | person + firm + year", moved, weights="w")
    np.testing.assert_allclose(fit.coef * [unit, 1], expected.coef, rtol=1e-11)
    rows = moved.loc[expected.rows.index]
    np.testing.assert_allclose((rows.y - fit.predict(rows)) * expected.roots, expected.residuals, atol=1e-10)


@pytest.mark.parametrize("spanned", ["np.log(firm + 1) + 0.1 * year", "person * 7", "0 * a + 0.3"])
def test_a_spanned_regressor_is_named(spanned):
    frame = panel()
    frame["c"] = eval(spanned, {"np": np}, dict(frame))
    with pytest.warns(lsq.RankWarning, match="fixed effects span these columns, which get 0: 'c'"):
        fit = lsq.ols("y ~ a + b + c | person + firm + year", frame)
    expected = Dummies.of(frame, KEYS)
    np.testing.assert_allclose(fit.coef, [*expected.coef, 0], rtol=1e-11)
    np.testing.assert_allclose(fit.stderr, [*expected.stderr(), np.nan], rtol=1e-11)
    assert fit.df_resid == expected.df


def test_a_spanned_combination_is_named():
    frame = panel().assign(c=lambda f: f.a + 1e6 * np.sin(f.person) + np.cos(f.firm))
    with pytest.warns(lsq.RankWarning, match="given the fixed effects: 'a', 'c'"):
        fit = lsq.ols("y ~ a + b + c | person + firm", frame)
    expected = Dummies.of(frame, KEYS[:2])
    assert fit.coef[1] == pytest.approx(expected.coef[1], rel=1e-8)
    assert (fit.df_resid, np.isnan(fit.stderr).tolist()) == (expected.df, [True, False, True])


def test_a_third_key_may_count_too_much():
    frame = panel(n=600).assign(age=lambda f: f.year - f.firm)  # age, period and cohort
    fit = lsq.ols("y ~ a + b | firm + year + age", frame)
    expected = Dummies.of(frame, ["firm", "year", "age"])
    np.testing.assert_allclose(fit.coef, expected.coef, rtol=1e-11)
    assert fit.df_resid == expected.df - 1
    assert "may be too many" in str(fit)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda f: lsq.ols("y ~ a | firm", f, cov="HC3"), ValueError, "leverage on the fixed effects"),
        (lambda f: lsq.ols("y ~ a | firm", f, diagnostics=True), ValueError, "absorbed effects"),
        (lambda f: lsq.ols("y ~ a | I(firm > 3)", f), ValueError, "no plain column"),
        (lambda f: lsq.ols("y ~ a | frim", f), ValueError, "Did you mean 'firm'"),
        (lambda f: lsq.ols(f.a, f.y, absorb="firm"), TypeError, "need a formula"),
        (lambda f: lsq.ols(f.a, f.y, absorb=3), TypeError, "a label for each row"),
        (lambda f: lsq.ols(f.a, f.y, absorb=f.firm.values[:9]), ValueError, "absorbed f0 has 9"),
        (lambda f: lsq.ols(f.a, f.y, absorb=f.firm.where(f.firm > 0)), ValueError, "absorbed firm label"),
        (lambda f: lsq.ols(iter([(f.a, f.y)]), absorb=f.firm), TypeError, "iterator"),
        (lambda f: lsq.summarize("y ~ a | firm", f), ValueError, "does not take"),
        (lambda f: lsq.ridge_cv("y ~ a | firm", f), ValueError, "does not take"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call(panel())


@pytest.mark.parametrize("name", ["effects", "weighted"])
def test_the_flights_agree_with_fixest(name, reference_data):
    model = json.loads((reference_data / "flights_effects.json").read_text())[name]
    flights = pd.read_parquet(reference_data / "flights.parquet")
    for kind, expected in model["errors"].items():
        cov, *clusters = kind.split()
        options = {"cluster": clusters} if clusters else {"cov": cov}
        fit = lsq.ols(model["formula"], flights, weights=model.get("weights"), **options)
        assert (fit.n_rows, record_of(fit).covariance.df) == (model["n_rows"], expected["df"])
        assert clusters or fit.n_rows - fit.df_resid == expected["K"]
        assert fit.r2_within == pytest.approx(model["r2_within"], rel=1e-9)
        np.testing.assert_allclose(fit.coef, [model["coef"][each] for each in fit.names], rtol=1e-8)
        # One parameter more or less in K would change these by 1.5e-6.
        np.testing.assert_allclose(fit.stderr, [expected["stderr"][each] for each in fit.names], rtol=5e-7)


def test_products_of_weights_and_values_that_underflow_are_refused():
    frame = panel()
    X, y = (np.ldexp(frame[each].to_numpy(), -400) for each in (["a", "b"], "y"))
    with pytest.raises(ValueError, match="too small for fixed effects"):
        lsq.ols(X, y, absorb=frame.firm, weights=np.full(len(y), 2.0**-700))
    fit = lsq.ols(X, y, absorb=frame.firm, weights=np.full(len(y), 2.0**-500))
    np.testing.assert_allclose(fit.coef, lsq.ols("y ~ a + b | firm", frame).coef, rtol=1e-13)
