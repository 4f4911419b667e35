"""What each example prints agrees with the truth that it planted, or with another library."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib.image import imread
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split

EXAMPLES = Path(__file__).parents[1] / "examples"
FORMULA = "arr_delay ~ dep_delay + distance + air_time + C(carrier) + C(origin)"
NUMBER = r"-?\d[\d.]*(?:e[-+]\d+)?"
PRINTED = 1e-5  # a table has six digits


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run an example in an empty folder, and return what it prints."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    def printed(name, *arguments):
        if "\nimport dask" in (EXAMPLES / name).read_text(encoding="utf-8"):
            pytest.importorskip("dask")
        command = [sys.executable if name.endswith(".py") else "bash", EXAMPLES / name, *arguments]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return printed


@pytest.fixture(scope="module")
def sample():
    return pd.read_parquet(EXAMPLES / "data" / "flights_sample.parquet")


@pytest.fixture(scope="module")
def flights(sample):
    return sample.dropna(subset=["arr_delay", "dep_delay", "distance", "air_time"])


@pytest.fixture(scope="module")
def classical(flights):
    return smf.ols(FORMULA, flights).fit()


@pytest.fixture(scope="module")
def clustered(flights):
    groups = pd.factorize(flights["dest"])[0]
    return smf.ols(FORMULA, flights).fit(cov_type="cluster", cov_kwds={"groups": groups}, use_t=True)


def numbers(text, pattern):
    """Return the numbers in the first match of a pattern, in which # stands for each."""
    found = re.search(pattern.replace("#", f"({NUMBER})"), text)
    assert found, f"{pattern!r} is not in:\n{text}"
    return [float(each) for each in found.groups()]


def table(text):
    """Return the coefficients and the standard errors of a printed fit."""
    rows = text[text.index("\nIntercept ") :].split("\n\n")[0].strip().splitlines()
    rows = [row.replace(" - ", " nan ").split() for row in rows]
    cells = {name: (float(coef), float(stderr)) for name, coef, stderr, *_ in rows}
    return pd.DataFrame.from_dict(cells, "index", columns=["coef", "stderr"])


def prediction_intervals(fit, rows):
    """statsmodels' own limits do not take their degrees of freedom from the clusters."""
    predicted = fit.get_prediction(rows)
    half_width = stats.t.ppf(0.975, fit.df_resid_inference) * predicted.se_obs
    return predicted.predicted_mean[:, None] + np.outer(half_width, [0, -1, 1])


def assert_table_is(text, expected, untested=()):
    found = table(text)
    assert sorted(found.index) == sorted(expected.params.index)
    assert_allclose(found.coef, expected.params[found.index], rtol=PRINTED)
    assert_allclose(found.stderr, expected.bse[found.index].mask(found.index.isin(untested)), rtol=PRINTED)


def assert_recovers(text, planted, slope_stderr):
    """The standard errors are as theory says, and the estimates lie within four of them of the truth."""
    found = table(text)
    assert_allclose(found.stderr.iloc[1:], slope_stderr, rtol=0.03)
    assert (abs(found.coef - planted) < 4 * found.stderr).all()


def assert_is_drawn(path):
    colours = np.unique(imread(path)[::4, ::4].reshape(-1, 4), axis=0)
    assert len(colours) > 50


def test_every_example_has_a_test():
    names = [path.stem for path in EXAMPLES.glob("*.[ps][yh]")]
    assert names
    assert [name for name in names if f"test_{name}" not in globals()] == []


def test_checked_model(run, classical, clustered):
    text = run("checked_model.py", "--small")
    assert_table_is(text, classical)
    origin = "C(origin)[T.JFK] = 0, C(origin)[T.LGA] = 0"
    pvalues = [float(fit.f_test(origin).pvalue) for fit in (classical, clustered)]
    assert_allclose(numbers(text, "p = #; with clustered errors, p = #"), pvalues, rtol=0.05)
    flight = {"dep_delay": [30], "distance": [1085], "air_time": [150], "carrier": ["AA"], "origin": ["LGA"]}
    (limits,) = prediction_intervals(clustered, pd.DataFrame(flight))
    assert_allclose(numbers(text, "arrives # late, from # to #"), limits, atol=0.5)
    for name in ("flights", "selection", "large"):
        assert_is_drawn(f"plots/{name}.png")


def test_dask_cluster(run):
    text = run("dask_cluster.py", "--small")
    assert_recovers(text, [3, 2, -1, 0.5, 0], slope_stderr=200_000**-0.5)
    assert_allclose(numbers(text, "Mean absolute error: #"), np.sqrt(2 / np.pi), rtol=0.01)


def test_flights(run, classical):
    text = run("flights.py")
    assert_table_is(text, classical)
    for backend in ("NumPy", "Dask"):
        assert numbers(text, f"{backend} +on cpu: largest relative difference #")[0] <= 1e-10


def test_gpu(run):
    assert_recovers(run("gpu.py", "--small"), np.arange(17), slope_stderr=50_000**-0.5)


def test_larger_than_memory(run):
    text = run("larger_than_memory.py", "--small")
    assert_recovers(text, np.r_[5, np.linspace(-3, 4, 15)], slope_stderr=2_000_000**-0.5)
    assert "reads of the data: 1." in text


def test_polynomial(run):
    text = run("polynomial.py", "--small")
    degree, mse = numbers(text, r"degree +#: held-out mse # +\(chosen\)")
    assert degree == 5
    assert mse == pytest.approx(1, abs=0.1)  # the variance of the noise
    # At the ends of the range, a quintic on 2,000 rows has a standard error of 6/√2000.
    assert numbers(text, "within # of the truth")[0] < 3 * 6 / np.sqrt(2000)
    assert_is_drawn("polynomial.png")


def test_rolling(run):
    text = run("rolling.py", "--small")
    rolled, alone = numbers(text, "has beta #; ols: #\\.\n")
    assert rolled == pytest.approx(alone, rel=1e-10)
    last, stderr = numbers(text, "last beta is # ± #,")
    assert stderr == pytest.approx(0.5 / np.sqrt(250), rel=0.2)
    assert abs(last - 0.8) < 3 * stderr
    assert_is_drawn("rolling.png")


def test_panel(run, flights):
    text = run("panel.py")
    columns = flights[["dep_delay", "air_time", "arr_delay"]].to_numpy(float)
    keys = [["origin", "dest"], ["month", "day"], ["carrier"]]
    codes = [flights.groupby(key, observed=True).ngroup().to_numpy() for key in keys]
    dummies = sparse.hstack([sparse.eye_array(each.max() + 1).tocsr()[each] for each in codes])
    effects = np.linalg.lstsq((dummies.T @ dummies).toarray(), dummies.T @ columns, rcond=1e-10)[0]
    within = columns - dummies @ effects
    assert f"air_time   {np.linalg.lstsq(within[:, :2], within[:, 2])[0][1]:.6f}" in text


def test_sklearn_pipeline(run, flights):
    text = run("sklearn_pipeline.py")
    train, test = train_test_split(flights, random_state=0)
    expected = smf.ols(FORMULA, train).fit()
    r2 = r2_score(test["arr_delay"], expected.predict(test))
    for name in ("LinearRegression", "RidgeCV", "LassoCV", "SGDRegressor"):
        assert_allclose(numbers(text, f"{name} +held-out R² #"), r2, atol=1e-4)
    assert numbers(text, "Ridge is within # minutes")[0] < 1e-9
    assert_allclose(table(text).coef["origin_JFK"], expected.params["C(origin)[T.JFK]"], rtol=PRINTED)


@pytest.mark.skipif(
    not shutil.which("lsq-scale", path=Path(sys.executable).parent), reason="needs the package installed"
)
def test_shell(run, sample, flights, classical, clustered):
    text = run("shell.sh")
    airports = flights.groupby("carrier", observed=True)["dest"].nunique()
    assert_table_is(text, clustered, [f"C(carrier)[T.{name}]" for name in airports.index[airports == 1]])
    printed = np.reshape(numbers(text, "prediction,lower,upper" + "\n#,#,#" * 3), (3, 3))
    assert_allclose(printed, prediction_intervals(clustered, sample[sample["month"] == 12][:3]), rtol=1e-8)
    lasso = json.loads("{" + text[text.index('"n_rows"') :].rstrip(",\n") + "}")
    assert lasso["n_rows"] == len(flights)
    assert lasso["alpha"] > 0
    assert classical.rsquared - 1e-3 < lasso["r2"] < classical.rsquared


@pytest.mark.skipif(not importlib.util.find_spec("asv"), reason="needs asv, which is in the dev extra")
@pytest.mark.slow
def test_track_regression(run):
    _, unchanged, rounded = run("track_regression.sh", "--small").split("\n== ")
    assert "LOSS" not in unchanged
    assert re.search("^LOSS.*track_digits_lost", rounded, re.M)
