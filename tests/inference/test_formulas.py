"""Inference with formulas and files, and on the flights."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import lsq_scale as lsq
from tests.inference.problems import close, problem


@pytest.fixture(scope="module")
def table():
    case = problem(600, weighted=True)
    frame = pd.DataFrame(case.X, columns=["a", "b", "c"]).assign(y=case.y, w=case.w)
    rows = np.arange(600)
    return frame.assign(
        g=[f"g{v}" for v in case.groups],
        kind=np.array(["x", "y[1]:z", "z"])[rows % 3],
        side=np.array(["l", "r"])[rows // 7 % 2],
    )


def test_clusters_span_files(table, tmp_path):
    table = table.assign(g=table.g.mask(table.index == 5))
    for i, start in enumerate(range(0, 600, 250)):
        table[start : start + 250].to_parquet(tmp_path / f"{i}.parquet")
    fit = lsq.ols("y ~ a + C(kind)", tmp_path, weights="w", cluster="g", diagnostics=True)
    kept = table.dropna()
    keywords = {"groups": pd.factorize(kept.g)[0]}
    expected = smf.wls("y ~ a + C(kind)", kept, weights=kept.w).fit(cov_type="cluster", cov_kwds=keywords)
    close(fit.stderr, expected.bse[fit.names])
    close(fit.diagnostics.durbin_watson, np.sum(np.diff(expected.wresid) ** 2) / expected.ssr)
    assert (fit.n_dropped, fit.n_clusters) == (1, 17)


@pytest.mark.parametrize("formula", ["y ~ C(kind) * a + side", "y ~ C(kind):side + b", "y ~ kind + a - 1"])
def test_wald_by_term_agrees_with_statsmodels(table, formula):
    fit = lsq.ols(formula, table, cov="HC1")
    expected = smf.ols(formula, table).fit(cov_type="HC1", use_t=True).wald_test_terms(scalar=True).table
    for term, row in expected.iterrows():
        for spelling in (term, " : ".join(reversed(term.split(":")))):
            test = fit.wald_test(spelling)
            close([test.statistic, test.pvalue, test.df], [row.statistic, row.pvalue, row.df_constraint])


def test_a_misspelt_term_gets_the_nearest(table):
    with pytest.raises(ValueError, match=r"The nearest are 'C\(kind\)'"):
        lsq.ols("y ~ C(kind) + a", table).wald_test("kind")


def test_intervals_with_a_column_of_weights(table):
    fit = lsq.ols("y ~ a + kind", table, weights="w")
    new = table[:6].assign(a=[np.nan, *table.a[1:6]])
    expected = (
        smf.wls("y ~ a + kind", table, weights=table.w).fit().get_prediction(new[1:], weights=new.w[1:])
    )
    for weights in ("w", new.w.to_numpy()):
        found = fit.predict(new, "prediction", weights=weights)
        assert np.isnan(found[0]).all()
        close(found[1:, 1:], expected.conf_int(obs=True))


@pytest.mark.parametrize("kind", ["classical", "HC0", "HC1", "HC2", "HC3"])
def test_the_flights(reference_data, kind):
    expected = json.loads((reference_data / "flights_reference.json").read_text())
    path = reference_data / "flights.parquet"
    fit = lsq.ols(expected["formula"], path, cov=kind, diagnostics=kind == "classical")
    stderr = expected["stderr"][kind]
    close([fit.intercept_stderr, *fit.stderr], [stderr[name] for name in ["Intercept", *fit.names]])
    assert fit.passes == 2
    if found := fit.diagnostics:
        close(fit.fvalue, expected["fvalue"])
        close(found.vif, [expected["vif"][name] for name in fit.names])
        close(found.durbin_watson, expected["durbin_watson"])
        close(found.breusch_pagan.statistic, expected["breusch_pagan_koenker"])


def test_the_flights_by_destination(reference_data):
    """Three carriers fly to one destination each."""
    expected = json.loads((reference_data / "flights_reference.json").read_text())
    lone = ["C(carrier)[T.AS]", "C(carrier)[T.F9]", "C(carrier)[T.HA]"]
    with pytest.warns(lsq.RankWarning, match="One cluster alone determines each"):
        fit = lsq.ols(expected["formula"], reference_data / "flights.parquet", cluster="dest")
    stderr = pd.Series([fit.intercept_stderr, *fit.stderr], ["Intercept", *fit.names])
    assert stderr.index[stderr.isna()].tolist() == lone
    close(stderr.drop(lone), [expected["stderr"]["cluster_dest"][name] for name in stderr.drop(lone).index])
