"""Clustering in several ways."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import lsq_scale as lsq
from tests.inference.problems import close, problem
from tests.inference.sandwiches import same, sandwich, stderr
from tests.optional import optional

pl = optional("polars")


def ways(case, count=2):
    rng = np.random.default_rng(1)
    return np.column_stack([case.groups, *(rng.integers(0, size, len(case.y)) for size in (40, 90))])[
        :, :count
    ]


def shared(labels):
    return np.any([same(column) for column in labels.T], axis=0)


def table(case):
    frame = pd.DataFrame(case.X, columns=["a", "b", "c"]).assign(y=case.y, firm=case.groups)
    return frame.assign(day=[f"d{label}" for label in ways(case)[:, 1]])


@pytest.mark.parametrize(("count", "weighted"), [(2, False), (3, True)])
def test_rows_that_share_any_cluster_may_be_correlated(backend, count, weighted):
    case = problem(weighted=weighted)
    labels = ways(case, count)
    put = backend.put
    fit = lsq.ols(put(case.X), put(case.y), weights=put(case.w), cluster=put(labels))
    close(fit.stderr, stderr(case, shared(labels), 17))
    assert (fit.cov_type, fit.n_clusters) == ("cluster", 17)


def test_every_way_to_give_the_keys_and_to_cut_the_rows(tmp_path):
    case = problem()
    frame = table(case)
    expected = stderr(case, shared(ways(case)), 17)
    keys = frame[["firm", "day"]]
    for given in (
        keys,
        keys.to_numpy(),
        pa.table(keys),
        pl.from_pandas(keys),
        [frame.firm, frame.day.values],
    ):
        close(lsq.ols(case.X, case.y, cluster=given).stderr, expected)
    for given in (["firm", "day"], ("day", case.groups), keys):
        close(lsq.ols("y ~ a + b + c", frame, cluster=given).stderr, expected)
    for i in range(8):
        frame[i::8].to_parquet(tmp_path / f"{i}.parquet")
    fit = lsq.ols("y ~ a + b + c", tmp_path, cluster=["firm", "day"])
    close(fit.stderr, expected)
    assert "by 17 clusters of 'firm' and 40 clusters of 'day'" in fit.text()
    fit.save(tmp_path / "fit.lsq")
    assert lsq.load(tmp_path / "fit.lsq").text() == fit.text()


def test_a_list_of_one_name_or_of_labels_is_one_key():
    frame = table(problem())
    expected = lsq.ols("y ~ a", frame, cluster="day").stderr
    for given in (["day"], frame.day.tolist(), frame[["day"]]):
        close(lsq.ols("y ~ a", frame, cluster=given).stderr, expected)


def test_cells_that_recur_in_many_chunks():
    da = pytest.importorskip("dask.array")
    case = problem(600)
    labels = np.column_stack([case.groups % 6, np.arange(600) % 5])
    fit = lsq.ols(da.from_array(case.X[:, :1], (50, 1)), case.y, cluster=labels, cov="HC0", intercept=False)
    r = case.y - fit.predict(case.X[:, :1])
    close(fit.covariance, sandwich(case.X[:, :1], r, None, shared(labels), 5) * 4 / 5)


@pytest.mark.parametrize("repeated", [0, 5])
@pytest.mark.parametrize("first", [-3, 2**31 - 20])
def test_a_panel_whose_cells_hardly_ever_recur(monkeypatch, repeated, first):
    monkeypatch.setattr("lsq_scale._reductions.levels._WAITING", 0)
    case = problem(600)
    cells = np.arange(600) % (600 - repeated)
    labels = np.column_stack(np.divmod(cells, 15)) + first
    da = pytest.importorskip("dask.array")
    fit = lsq.ols(da.from_array(case.X, (10, 3)), case.y, cluster=labels)
    close(fit.stderr, stderr(case, shared(labels), 15))


def test_a_key_within_another_adds_nothing():
    case = problem()
    coarse = lsq.ols(case.X, case.y, cluster=case.groups // 2).stderr
    for finer in (case.groups, case.groups // 2, np.arange(240)):
        close(lsq.ols(case.X, case.y, cluster=[finer, case.groups // 2]).stderr, coarse, 1e-12)


def test_a_negative_sum_is_no_variance(backend):
    labels = np.array([[0, 0, 1, 1], [1, 2, 1, 2]]).T
    with pytest.warns(lsq.RankWarning, match="negative eigenvalues.*'Intercept' are NaN"):
        fit = lsq.ols(
            backend.put(np.empty((4, 0))), backend.put([1.0, -1, -1, 1]), cluster=backend.put(labels)
        )
    assert np.isnan(fit.intercept_stderr)


def test_a_repair_does_not_depend_on_origin_or_unit():
    case = problem()
    X = np.round(case.X * 1024)
    labels = np.column_stack([np.arange(240) % 3, np.arange(240) % 4])
    with pytest.warns(lsq.RankWarning, match="negative eigenvalues"):
        fit, moved = (lsq.ols(each, case.y, cluster=labels) for each in (X, X * [1, 1e-9, 1] + [1e12, 0, 0]))
    close(moved.stderr * [1, 1e-9, 1], fit.stderr)
    A = np.column_stack([np.ones(240), X])
    R = np.linalg.qr(A).R
    values, vectors = np.linalg.eigh(R @ sandwich(A, case.y - fit.predict(X), None, shared(labels), 3) @ R.T)
    close(fit.stderr, np.linalg.norm(np.linalg.solve(R, vectors * np.sqrt(values.clip(0))), axis=1)[1:])
    assert "were set to zero" in fit.text()


def test_dummies_for_a_key_stay_as_controls():
    case = problem()
    labels = ways(case)
    X = np.column_stack([case.X, case.groups[:, None] == np.arange(1, 17)])
    centred = X - pd.DataFrame(X).groupby(case.groups).transform("mean").to_numpy()
    plain = lsq.ols(X, case.y)
    V = sandwich(centred[:, :3], case.y - plain.predict(X), None, shared(labels), 17, parameters=20)
    with pytest.warns(lsq.RankWarning, match="One cluster alone"):
        fit = lsq.ols(X, case.y, cluster=labels)
    close(fit.stderr[:3], np.sqrt(V.diagonal()))


def test_an_exact_fit_needs_no_repair():
    case = problem()
    fit = lsq.ols(case.X, case.X @ [0.1, 0.2, 0.3], cluster=np.c_[np.arange(240) % 3, np.arange(240) % 4])
    assert (fit.stderr < 1e-15).all()


def test_several_targets():
    case = problem()
    Y = np.column_stack([case.y, 1e200 * case.y * case.X[:, 0]])
    fit = lsq.ols(case.X, Y, cluster=ways(case))
    close(fit.stderr.T, [lsq.ols(case.X, y, cluster=ways(case)).stderr for y in Y.T])


def test_bad_keys_are_refused():
    case = problem()
    labels = ways(case).astype(float)
    for given, message in [
        (labels * [1, 0], "cluster 2 has the one label 0.0"),
        (labels.T, "240 columns, and at most 8"),
        (labels[:, :0], "no columns"),
        (np.where(labels == 39, np.nan, labels), "The cluster 2 label has a missing value"),
    ]:
        with pytest.raises(ValueError, match=message):
            lsq.ols(case.X, case.y, cluster=given)
