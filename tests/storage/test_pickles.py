"""Pickles outlive the package's private names: today's, and those that release 0.1.0 wrote.

kept/pickles-0.1.0 was written by that release, from the data of models.py. Never write it again.
"""

import copy
import gzip
import io
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lsq_scale as lsq
from lsq_scale._storage.pickles import DOCUMENT
from tests.storage.models import KINDS, TABLE, X, bits, model, seen, w, y

OLD = Path(__file__).with_name("kept") / "pickles-0.1.0"


def old(name):
    data = (OLD / name).read_bytes()
    return pickle.loads(gzip.decompress(data) if name.endswith(".gz") else data)


class PublicNamesOnly(pickle.Unpickler):
    def find_class(self, module, name):
        if module.startswith("lsq_scale"):
            assert module in ("lsq_scale", "lsq_scale.sklearn")
            assert not name.startswith("_")
        return super().find_class(module, name)


def repickled(value):
    return PublicNamesOnly(io.BytesIO(pickle.dumps(value))).load()


def online(*settings):
    """Return a model with one dropped row, 20 rows in its factor, and 10 weighted ones in its buffer."""
    result = lsq.RecursiveLeastSquares(*settings)
    result.update(np.r_[X[:20], [[np.nan] * 3]], np.r_[y[:20], 0], missing="drop")
    for i in range(20, 30):
        result.update(X[i], y[i], w[i])
    return result


def finished(recursive):
    return recursive.update(X[30:], y[30:]).result()


SETTINGS = {"plain": (), "forgetting": (0.9,), "penalised": (0.95, 2.0, False)}


@pytest.mark.parametrize("kind", KINDS)
def test_every_bit_survives(kind):
    value, rows = model(kind), KINDS[kind][1]
    assert bits(seen(repickled(value), rows)) == bits(seen(value, rows))
    for other in (repickled(value), copy.deepcopy(value), copy.copy(value)):
        assert bits(other) == bits(value)


@pytest.mark.parametrize("duplicate", [repickled, copy.deepcopy, copy.copy])
@pytest.mark.parametrize("name", SETTINGS)
def test_a_recursive_model_and_its_copy_go_on_apart(name, duplicate):
    first = online(*SETTINGS[name])
    first.sensor = "north"
    second = duplicate(first)
    expected = finished(first)
    assert (second.n_rows, second.sensor) == (30, "north")
    assert bits(finished(second)) == bits(expected)


def test_result_types_stay_read_only():
    fit = model("targets")
    for value in (fit.diagnostics, fit.diagnostics.findings[0], fit.wald_test("x0"), model("lasso_cv").cv):
        assert bits(repickled(value)) == bits(value)
    for duplicate in (repickled, copy.deepcopy):
        assert not duplicate(fit.diagnostics).reset.pvalue.flags.writeable
        assert not duplicate(model("descent")).history.flags.writeable


def test_a_pickle_from_a_later_release_says_so(monkeypatch):
    state = model("ols").__getstate__()
    state[DOCUMENT][0]["version"] += 1
    monkeypatch.setattr(lsq.Fit, "__getstate__", lambda self: state)
    with pytest.raises(ValueError, match=r"This pickle is in version \d+ .* Install a later release"):
        repickled(model("ols"))


@pytest.mark.parametrize("path", sorted(OLD.glob("saved_*")), ids=lambda path: path.stem)
def test_an_old_pickle_holds_what_the_file_of_the_same_object_does(path, tmp_path):
    both = old(path.name)
    (tmp_path / "same.lsq").write_bytes(both["file"])
    assert bits(both["value"]) == bits(lsq.load(tmp_path / "same.lsq"))
    assert bits(repickled(both["value"])) == bits(both["value"])


@pytest.mark.parametrize("name", SETTINGS)
def test_an_old_recursive_model_goes_on(name):
    kept, fresh = old("recursive.pickle.gz")[name], online(*SETTINGS[name])
    assert repr(repickled(kept)) == repr(fresh)
    result, expected = finished(kept), finished(fresh)
    for attribute in ("coef", "intercept", "stderr", "rss", "df_resid", "n_rows", "n_dropped"):
        assert_allclose(getattr(result, attribute), getattr(expected, attribute), rtol=1e-10)


def test_an_old_recursive_model_does_not_recall_what_rounding_had_swamped():
    rows = np.c_[np.sin(np.arange(400)), np.arange(400) < 50]
    state = lsq.RecursiveLeastSquares(0.9).update(rows, np.cos(np.arange(400))).__getstate__()
    state[DOCUMENT][0]["version"] = 1
    model = lsq.RecursiveLeastSquares()
    model.__setstate__(state)
    with pytest.warns(lsq.RankWarning, match="get 0: 'x1'"):
        assert model.result().coef[1] == 0


def test_an_old_recursive_model_without_rows():
    kept = old("recursive.pickle.gz")["empty"]
    assert bits(finished(kept)) == bits(finished(lsq.RecursiveLeastSquares(0.9)))


def test_old_result_types():
    fit = old("saved_diagnostics.pickle")["value"]
    cv, diagnostics, test, finding = old("results.pickle")
    assert bits(cv) == bits(old("saved_lasso_cv.pickle")["value"].cv)
    assert bits(diagnostics) == bits(fit.diagnostics)
    assert finding == fit.diagnostics.findings[0]
    assert isinstance(test, lsq.HypothesisTest)
    assert test.statistic == pytest.approx(fit.tvalues[0] ** 2, rel=1e-10)


def test_an_old_pickle_opens_before_the_package_is_imported():
    code = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb'))[0].candidates)"
    result = subprocess.run([sys.executable, "-c", code, OLD / "results.pickle"], capture_output=True)
    assert result.stdout.split() == [b"[0.001", b"0.1", b"1.", b"]"], result.stderr


def test_old_estimators_predict_and_clone():
    from sklearn.base import clone

    rows = TABLE[["a", "size"]]
    kept = old("estimators.pickle")
    assert len(kept) == 7
    for estimator, predictions in kept:
        for each in (estimator, repickled(estimator), copy.deepcopy(estimator)):
            assert_allclose(each.predict(rows[:4]), predictions, rtol=1e-13)
        unfitted = clone(estimator)
        assert not hasattr(unfitted, "result_")
        assert unfitted.get_params() == estimator.get_params()
        assert_allclose(rows[:4] @ estimator.coef_ + estimator.intercept_, predictions, rtol=1e-12)
        assert getattr(estimator, "alpha_", estimator.result_.alpha) == estimator.result_.alpha
        assert repickled(unfitted.fit(rows, y)).coef_.shape == (2,)


@pytest.mark.parametrize("mmap_mode", [None, "r"])
def test_joblib(mmap_mode, tmp_path):
    import joblib

    _, predictions = old("estimators.pickle")[-2]
    estimator = joblib.load(OLD / "ridge_cv.joblib", mmap_mode)
    joblib.dump((estimator, online(0.9)), tmp_path / "new.joblib")
    again, recursive = joblib.load(tmp_path / "new.joblib", mmap_mode)
    for each in (estimator, again):
        assert_allclose(each.predict(TABLE[["a", "size"]][:4]), predictions, rtol=1e-13)
    assert bits(finished(recursive)) == bits(finished(online(0.9)))
