"""Instruments, several clusters and errors over time, with absorbed effects."""

import json

import numpy as np
import pandas as pd
import pytest

import lsq_scale as lsq
from lsq_scale._api.fit import record_of
from tests.inference.problems import close
from tests.inference.sandwiches import bartlett, same, sandwich
from tests.methods.absorb.panels import Dummies, panel
from tests.optional import optional

KEYS = ["person", "firm"]


def instrumented(islands=1):
    """u and v instrument a. No person has two rows on one day."""
    frame = panel(islands=islands)
    rng = np.random.default_rng(1)
    day = frame.groupby("person").cumcount() * 3 + rng.integers(0, 3, len(frame))
    return frame.assign(u=frame.a + rng.normal(size=400), v=np.sin(frame.a) + rng.normal(size=400), day=day)


def covariances(rows):
    """Return the arguments of each covariance, its kernel, its groups, and the parameters that it ignores."""
    days = rows.day.to_numpy()
    near = bartlett(days, 2)
    people = rows.person.nunique()
    periods = rows.day.nunique()
    return {
        "HC1": ({"cov": "HC1"}, np.eye(len(rows)), len(rows), 0),
        "cluster": ({"cluster": "person"}, same(rows.person), people, people - 1),
        "two-way": ({"cluster": ["day", "person"]}, same(rows.person) | same(days), periods, people - 1),
        "HAC": (
            {"cov": "HAC", "time": "day", "unit": "person", "lags": 2},
            near * same(rows.person),
            periods,
            0,
        ),
        "DK": ({"cov": "DK", "time": "day", "lags": 2}, near, periods, 0),
    }


@pytest.mark.parametrize("kind", ["HC1", "cluster", "two-way", "HAC", "DK"])
def test_every_covariance_agrees_with_dummies(kind, tmp_path):
    frame = instrumented(islands=2)
    for i in range(3):
        frame[150 * i : 150 * i + 150].to_parquet(tmp_path / f"{i}.parquet", index=False)
    within = Dummies.of(frame, KEYS, columns=("b", "a", "u", "v"), weights="w")
    keywords, kernel, groups, nested = covariances(within.rows)[kind]

    def covariance(A, r):
        return sandwich(A, r, None, kernel, groups, parameters=A.shape[1] + within.rank - nested)

    A = within.X[:, :2]
    fit = lsq.ols("y ~ b + a | person + firm", tmp_path, weights="w", **keywords)
    close(fit.covariance, covariance(A, within.y - A @ fit.coef), 1e-10)

    W = within.X[:, [0, 2, 3]]
    first = np.linalg.lstsq(W, A)[0]
    coef = np.linalg.lstsq(W @ first, within.y)[0]
    fit = lsq.iv("y ~ b | person + firm | a ~ u + v", tmp_path, weights="w", **keywords)
    close(fit.coef, coef, 1e-10)
    close(fit.covariance, covariance(W @ first, within.y - A @ coef), 1e-10)
    V = covariance(W, (A - W @ first)[:, 1])[1:, 1:]
    close(fit.first_stage["a"].statistic, first[1:, 1] @ np.linalg.solve(V, first[1:, 1]) / 2)
    assert (fit.n_rows, fit.df_resid) == (len(A), len(A) - 2 - within.rank)


def test_arrays_agree_with_categories(backend):
    rows = Dummies.of(instrumented(), KEYS).rows
    expected = lsq.iv("y ~ b + C(person) + C(firm) | a ~ u + v", rows)
    X, y, D, Z, keys = (backend.put(rows[each].to_numpy()) for each in ("b", "y", "a", ["u", "v"], KEYS))
    fit = lsq.iv(X, y, endog=D, instruments=Z, absorb=keys)
    close([*fit.coef, *fit.stderr, fit.r2], [*expected.coef[-2:], *expected.stderr[-2:], expected.r2], 1e-10)
    close(fit.first_stage["d0"].statistic, expected.first_stage["a"].statistic)
    close(fit.sargan.statistic, expected.sargan.statistic)
    close(
        fit.predict(rows[["b", "a"]].to_numpy(), absorb=rows[KEYS].to_numpy()), expected.predict(rows), 1e-10
    )


def test_a_cluster_gives_the_same_fit(client):
    frame = instrumented()
    lazy = optional("dask.dataframe").from_pandas(frame, npartitions=3)
    formula = "y ~ b | person + firm | a ~ u + v"
    fit, expected = (lsq.iv(formula, each, cov="HAC", time="day", unit="person") for each in (lazy, frame))
    close([*fit.coef, *fit.stderr], [*expected.coef, *expected.stderr], 1e-11)


def test_a_small_example_is_exact():
    table = {"x": [1, 2, 4, 7, 3, 5, 6, 9], "y": [2, 3, 7, 8, 1, 6, 5, 12], "z": [0, 1, 1, 2, 0, 2, 1, 3]}
    fit = lsq.iv("y ~ 1 | g | x ~ z", {**table, "g": list("AAAABBBB")})
    close(fit.first_stage["x"].statistic, 4205 / 272, 1e-13)


def test_what_the_effects_span_is_named():
    frame = instrumented().assign(born=lambda frame: np.sin(frame.person))
    expected = lsq.iv("y ~ b | person | a ~ u", frame)
    with pytest.raises(ValueError, match="too few instruments for 'a': 'born' can be left out"):
        lsq.iv("y ~ b | person | a ~ born", frame)
    with pytest.warns(lsq.RankWarning, match="left out: 'born'"):
        close(lsq.iv("y ~ b | person | a ~ born + u", frame).stderr, expected.stderr)
    with pytest.warns(lsq.RankWarning, match="The fixed effects span these columns, which get 0: 'born'"):
        close(lsq.iv("y ~ born + b | person | a ~ u", frame).stderr[1:], expected.stderr)
    with pytest.raises(ValueError, match="leverage"):
        lsq.iv("y ~ b | person | a ~ u", frame, cov="HC3")


def test_the_fit_is_saved_and_compared(tmp_path):
    frame = instrumented()
    fit = lsq.iv("y ~ b | firm | a ~ u + v", frame, cov="DK", time="day")
    fit.save(tmp_path / "fit.lsq")
    loaded = lsq.load(tmp_path / "fit.lsq")
    assert loaded.text() == fit.text()
    close(
        loaded.predict(frame[["a", "b", "firm"]]),
        frame[["b", "a"]] @ fit.coef + fit.effects["firm"][frame.firm].values,
    )
    table = lsq.compare([lsq.ols("y ~ a", frame), loaded])
    assert table.loc["Fixed effects"].tolist() == ["", "firm"]
    assert table.loc["Within R-squared"].tolist() == ["", f"{fit.r2_within:.4f}"]


def test_the_flights_agree_with_fixest(reference_data):
    model = json.loads((reference_data / "flights_effects.json").read_text())["iv"]
    flights = pd.read_parquet(reference_data / "flights.parquet")
    for kind, expected in model["errors"].items():
        cov, *clusters = kind.split()
        fit = lsq.iv(model["formula"], flights, **({"cluster": clusters} if clusters else {"cov": cov}))
        assert (fit.n_rows, record_of(fit).covariance.df) == (model["n_rows"], expected["df"])
        assert clusters or fit.n_rows - fit.df_resid == expected["K"]
        close(fit.coef, [model["coef"][each] for each in fit.names], 1e-8)
        # One parameter more or less in K would change these by 1.5e-6.
        close(fit.stderr, [expected["stderr"][each] for each in fit.names], 5e-7)
        close(fit.sargan.statistic, model["sargan"], 1e-7)
        if kind == "classical":
            close(fit.first_stage["dep_delay"].statistic, model["classical_first_stage_f"], 1e-7)


@pytest.mark.parametrize("keys", ["firm + year + firm:year + person", "person + year + firm:year + firm"])
def test_keys_that_a_later_one_spans_count_for_nothing(keys):
    fit = lsq.ols(f"y ~ a + b | {keys}", panel())
    Dummies.of(panel(), ["person", ["firm", "year"]]).check(fit)
    assert "may be too many" not in fit.text()


@pytest.mark.parametrize("nested", [["firm", "region"], ["firm", ["region", "year"]]])
def test_what_nested_keys_share_comes_off_once(nested):
    """Each region is a connected group of the two keys, so together they count for less than their levels."""
    frame = panel().assign(month=np.arange(400) % 12)
    names = [key if isinstance(key, str) else ":".join(key) for key in nested]
    fit = lsq.ols("y ~ a + b", frame, absorb=[*names, "month"], cluster="region")
    together = Dummies.of(frame, nested).rank
    Dummies.of(frame, [*nested, "month"]).check(fit, cluster="region", nested=together - 1)


def one_treated():
    """Firm 3 alone is treated, from 2003 on; firms 3 and 11 share another treatment."""
    frame = instrumented().sort_values("firm", ignore_index=True)
    late = frame.year > 2002
    return frame.assign(one=1.0 * (late & (frame.firm == 3)), two=1.0 * (late & frame.firm.isin([3, 11])))


def test_one_treated_cluster_has_no_standard_error(backend, monkeypatch):
    monkeypatch.setattr("lsq_scale._sources.arrays.ArraySource._host_rows", lambda *_: 90)
    frame = one_treated()
    X, y, keys, firm = (
        backend.put(frame[each].to_numpy()) for each in (["a", "one"], "y", ["firm", "year"], "firm")
    )
    with pytest.warns(lsq.RankWarning, match="of 'x1' are NaN. One cluster alone"):
        fit = lsq.ols(X, y, absorb=keys, cluster=firm)
    expected = Dummies.of(frame, ["firm", "year"], columns=("a", "one")).stderr(cluster="firm", nested=11)
    close(fit.stderr[0], expected[0], 1e-10)
    assert np.isnan([fit.stderr[1], fit.fvalue]).all()

    fit = lsq.ols(backend.put(frame[["a", "two"]].to_numpy()), y, absorb=keys, cluster=firm)
    Dummies.of(frame, ["firm", "year"], columns=("a", "two")).check(fit, cluster="firm", nested=11)


@pytest.mark.parametrize("order", ["firm", "year", "one", "a"])
@pytest.mark.parametrize("rows", [7, 400])
def test_one_treated_cluster_under_any_coding(order, rows, monkeypatch):
    monkeypatch.setattr("lsq_scale._sources.arrays.ArraySource._host_rows", lambda *_: rows)
    frame = one_treated().sort_values(order, ascending=False)
    frame["dose"] = 5 + frame.one * frame.u
    frame["step"] = np.where(frame.firm < 6, 2, 1) + frame.one * frame.a  # two values outside
    X = frame[["one", "dose", "two", "step"]].to_numpy() + 1
    with pytest.warns(lsq.RankWarning, match="One cluster alone"):
        fit = lsq.ols(X, frame.y.to_numpy(), absorb=frame.year.to_numpy(), cluster=frame.firm.to_numpy())
    with pytest.warns(lsq.RankWarning):
        dummies = lsq.ols("y ~ one + dose + two + step + C(year)", frame, cluster="firm").table().stderr
    # "two" less "one" lies within firm 11.
    assert np.isnan(fit.stderr).tolist() == [True, True, True, False]
    assert dummies[["one", "dose", "two", "step"]].isna().tolist() == [True, True, True, False]


@pytest.mark.parametrize("errors", [{"cluster": ["person", "firm"]}, {"cov": "DK", "time": "firm"}])
def test_one_treated_group_under_other_covariances(errors, tmp_path):
    with pytest.warns(lsq.RankWarning, match="of 'one' are NaN"):
        lsq.ols("y ~ one | year", one_treated(), **errors).save(tmp_path / "fit.lsq")
    assert np.isnan(lsq.load(tmp_path / "fit.lsq").stderr).all()


def test_one_treated_cluster_beside_instruments():
    frame = one_treated()
    with pytest.warns(lsq.RankWarning, match="of 'one' are NaN"):
        fit = lsq.iv("y ~ one | firm + year | a ~ u", frame, cluster="firm")
    assert np.isfinite([fit.stderr[1], fit.first_stage["a"].statistic]).all()
    for formula in "y ~ 1 | firm + year | a ~ one", "y ~ C(firm) + C(year) | a ~ one":
        with pytest.warns(lsq.RankWarning, match="One cluster alone"):
            fit = lsq.iv(formula, frame, cluster="firm")
        assert np.isnan([fit.stderr[-1], fit.first_stage["a"].statistic]).all()


def test_a_repair_of_the_first_stage_is_told():
    table = {"y": [1, 2, 2, 5, 3, 1, 4, 9], "z": [1, 1, 1, 1, 2, 2, 2, 2], "d": [2, 0, 0, 2, 3, 1, 1, 3]}
    table |= {"g": list("aabbaabb"), "h": list("12121212")}
    with pytest.warns(lsq.RankWarning) as told:
        lsq.iv("y ~ 1 | d ~ z", table, cluster=["g", "h"])
    assert any("of the first stage has negative eigenvalues" in str(each.message) for each in told)


def states():
    """The wage differs by state, and leaves its trend in state 4. ``both`` is ``trend`` but in state 7."""
    rng = np.random.default_rng(0)
    state, year = np.divmod(np.arange(240), 12)
    frame = pd.DataFrame({"state": state, "year": year, "w": rng.integers(1, 4, 240)})
    frame[["x", "trend", "z", "y"]] = rng.standard_normal((240, 4))
    frame["wage"] = 5 + np.sin(state) + 0.3 * year + (state == 4) * (year > 5)
    frame["both"] = frame.trend + (state == 7) * rng.standard_normal(240)
    frame["event"] = (frame.index == 30) * 1.0
    frame["d"] = frame.z + rng.standard_normal(240)
    return frame.drop(index=[3, 50, 51])


@pytest.mark.parametrize(
    ("terms", "errors"),
    [
        ("wage", {"cluster": "state"}),
        ("wage", {"cluster": "state", "weights": "w"}),
        ("wage", {"cluster": "state", "frequency": "w"}),
        ("trend + both", {"cluster": "state"}),
        ("event", {"cov": "HC1"}),
        ("event", {"cov": "HAC", "time": "year", "unit": "state"}),
    ],
)
def test_what_one_cluster_determines_behind_the_effects(terms, errors):
    """The fit with dummies is the judge."""
    with pytest.warns(lsq.RankWarning):
        dummies = lsq.ols(f"y ~ x + {terms} + C(state) + C(year)", states(), **errors).table().stderr
    with pytest.warns(lsq.RankWarning, match=terms.split()[0]):
        fit = lsq.ols(f"y ~ x + {terms} | state + year", states(), **errors)
    assert dummies[fit.names[1:]].isna().all()
    assert np.isnan(fit.stderr[1:]).all()
    assert np.isfinite(fit.stderr[0])


def test_a_cluster_that_outweighs_the_others_and_alone_determines_a_coefficient():
    frame = states().assign(w=lambda rows: np.where(rows.state == 4, 200, 1))
    with pytest.warns(lsq.RankWarning, match="'wage'"):
        fit = lsq.ols("y ~ x + wage | state + year", frame, cluster="state", weights="w")
    assert np.isnan(fit.stderr).tolist() == [False, True]


def test_a_row_that_outweighs_the_others_and_alone_determines_a_coefficient():
    frame = states().assign(w=lambda rows: 1 + 5000 * rows.event)
    with pytest.warns(lsq.RankWarning, match="'event'"):
        fit = lsq.ols("y ~ x + event | state + year", frame, cov="HC1", weights="w")
    assert np.isnan(fit.stderr).tolist() == [False, True]


def test_two_clusters_that_each_determine_a_coefficient():
    """Each holds little of the combination that is orthogonal to the other's."""
    state, year = np.divmod(np.arange(9), 3)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"state": state, "year": year, "y": rng.standard_normal(9)})
    frame["a"] = year + (state == 0) * (year == 2)
    frame["b"] = year + (state == 1) * (year == 2)
    frame["x"] = (state - 1) * (year == 0) - (state - 1) * (year == 1)
    with pytest.warns(lsq.RankWarning):
        dummies = lsq.ols("y ~ x + a + b + C(state) + C(year)", frame, cluster="state").table().stderr
    with pytest.warns(lsq.RankWarning):
        fit = lsq.ols("y ~ x + a + b | state + year", frame, cluster="state")
    assert np.isnan(fit.stderr).tolist() == dummies[fit.names].isna().tolist() == [False, True, True]


def test_one_changing_cluster_on_each_backend(backend):
    frame = states()
    X, y, keys = (backend.put(frame[names].to_numpy()) for names in (["x", "wage"], "y", ["state", "year"]))
    with pytest.warns(lsq.RankWarning, match="x1"):
        fit = lsq.ols(X, y, absorb=keys, cluster=backend.put(frame.state))
    assert np.isnan(fit.stderr).tolist() == [False, True]


def test_one_changing_cluster_beside_instruments():
    with pytest.warns(lsq.RankWarning):
        fit = lsq.iv("y ~ wage | state + year | d ~ z", states(), cluster="state")
    assert np.isnan(fit.stderr).tolist() == [True, False]


def test_a_cluster_that_merely_dominates_keeps_its_standard_error():
    frame = states()
    frame["wage"] += 0.01 * (frame.state == 9) * (frame.year > 2)
    assert np.isfinite(lsq.ols("y ~ x + wage | state + year", frame, cluster="state").stderr).all()
    assert lsq.ols("y ~ x + trend | state + year", frame, cluster="state", refine=False).passes == 3


def stayers():
    """Forty people spend nine years in state 0, and the tenth each in another. The others never move."""
    rng = np.random.default_rng(0)
    person, year = np.divmod(np.arange(1200), 10)
    state = np.where(person < 40, np.where(year == person % 10, 1 + person, 0), 1 + person % 40)
    frame = pd.DataFrame({"person": person, "year": year, "state": state})
    frame[["x", "y"]] = rng.standard_normal((1200, 2))
    frame["law"] = (state == 0) + np.sin(person)
    return frame


@pytest.mark.parametrize("keys", [["person"], ["person", "year"]])
def test_a_cluster_that_holds_little_of_what_it_alone_determines(keys, backend):
    frame = stayers()
    terms = " + ".join(f"C({key})" for key in keys)
    with pytest.warns(lsq.RankWarning):
        dummies = lsq.ols(f"y ~ x + law + {terms}", frame, cluster="state").table().stderr
    X, y, absorb, state = (
        backend.put(frame[names].to_numpy()) for names in (["x", "law"], "y", keys, "state")
    )
    with pytest.warns(lsq.RankWarning, match="One cluster alone"):
        fit = lsq.ols(X, y, absorb=absorb, cluster=state)
    assert np.isnan(fit.stderr).tolist() == dummies[["x", "law"]].isna().tolist() == [False, True]


@pytest.mark.parametrize("length", [6, 400])
def test_a_coefficient_that_rests_on_one_long_cycle(length):
    """Two keys link the rows in a ring, which any missing row breaks. Beside it, x does not vary."""
    rng = np.random.default_rng(0)
    row = np.arange(length)
    first = np.r_[row // 2, [length] * 4]
    second = np.r_[(row + 1) % length // 2, [length] * 4]
    x = np.r_[rng.standard_normal(length), np.zeros(4)]
    with pytest.warns(lsq.RankWarning, match="are NaN"):
        fit = lsq.ols(x, rng.standard_normal(len(x)), absorb=[first, second], cluster=np.arange(len(x)))
    assert np.isnan(fit.stderr).all()


def test_heavy_tails_in_few_clusters_are_cleared_by_a_sample():
    rng = np.random.default_rng(0)
    person, state = rng.integers(400, size=2000), rng.integers(8, size=2000)
    X = np.exp(2 * rng.standard_normal((2000, 3)))
    fit = lsq.ols(X, rng.standard_normal(2000), absorb=[person, state], cluster=state, refine=False)
    assert np.isfinite(fit.stderr).all()
    assert fit.passes == 4
