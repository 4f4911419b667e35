"""`Fits`: its keys, tables, predictions and files."""

import datetime
import json
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lsq_scale as lsq
from tests.optional import optional


@pytest.fixture(scope="module")
def sales():
    rng = np.random.default_rng(0)
    n = 240
    frame = pd.DataFrame(
        {
            "x": rng.standard_normal(n),
            "kind": rng.choice(["p", "q"], n),
            "store": rng.choice(["b", "a", "c"], n),
            "year": rng.choice([10, 9], n),
            "day": pd.to_datetime("2024-01-01") + pd.to_timedelta(rng.integers(0, 2, n), "D"),
        }
    )
    frame["y"] = frame.x * frame.year + (frame.kind == "p") + rng.standard_normal(n)
    frame.loc[3, "x"] = np.nan
    frame.loc[5, "store"] = None
    return frame


def as_source(kind, frame, folder):
    if kind == "dask":
        return optional("dask.dataframe").from_pandas(frame, npartitions=3)
    if kind == "polars":
        return optional("polars").from_pandas(frame)
    if kind == "pandas":
        return frame
    for i, start in enumerate(range(0, len(frame), 100)):
        getattr(frame[start : start + 100], f"to_{kind}")(folder / f"{i}.{kind}", index=False)
    return folder


@pytest.mark.parametrize(
    ("kind", "by"),
    [
        *(("pandas", "store"), ("polars", "day"), ("dask", "store"), ("parquet", ["store", "day"])),
        *(("csv", "day"), ("csv", ["store", "year"])),
    ],
    ids=str,
)
def test_a_formula_on_every_source(sales, tmp_path, kind, by):
    source = as_source(kind, sales, tmp_path)
    fits = lsq.ols_by("y ~ x + C(kind)", source, by=by)
    groups = sales.groupby(by)
    assert list(fits.table().index) == [key for key, _ in groups]
    expected = np.full(len(sales), np.nan)
    for i, (key, rows) in enumerate(groups):
        alone = lsq.ols("y ~ x + C(kind)", rows)
        assert_allclose(
            [fits.coef[i], fits[key].coef, fits.stderr[i]], [alone.coef] * 2 + [alone.stderr], rtol=1e-11
        )
        expected[rows.index] = alone.predict(rows)
    assert fits.names == alone.names
    assert_allclose(np.asarray(fits.predict(source)), expected, rtol=1e-11)
    assert_allclose(fits.predict(sales), expected, rtol=1e-11)


def test_several_keys_as_arrays(sales):
    rows = sales.dropna()
    by_name = lsq.ols_by("y ~ x", rows, by=["store", "year"])
    assert by_name.keys[:3].tolist() == [("a", 9), ("a", 10), ("b", 9)]
    for by in (rows[["store", "year"]], rows[["store", "year"]].to_numpy(), [rows.store, rows.year]):
        for fits in (lsq.ols_by(rows[["x"]], rows.y, by=by), lsq.ols_by("y ~ x", rows, by=by)):
            assert fits.keys.tolist() == by_name.keys.tolist()
            assert_allclose(fits.coef, by_name.coef, rtol=1e-14)


def test_the_table(sales):
    fits = lsq.ols_by("y ~ r2", sales.rename(columns={"x": "r2"}), by="store")
    table = fits.table()
    assert list(table) == ["Intercept", "r2", "Intercept_stderr", "r2_stderr", "r2_", "n_rows"]
    assert (table.index.name, list(table.index)) == ("store", ["a", "b", "c"])
    arrays = [fits.intercept, fits.coef, fits.intercept_stderr, fits.stderr, fits.r2, fits.n_rows]
    assert_array_equal(table, np.column_stack(arrays))
    both = lsq.ols_by("y + year ~ x - 1", sales, by="store")
    assert list(both.table())[2:] == ["y:r2", "year:x", "year:x_stderr", "year:r2", "n_rows"]
    assert_array_equal(both.table()["year:x"], both.coef[:, 0, 1])


def test_finding_a_group(sales):
    fits = lsq.ols_by("y ~ x", sales, by="day")
    for key in ("2024-01-02", datetime.date(2024, 1, 2), pd.Timestamp("2024-01-02"), list(fits)[1]):
        assert fits[key].n_rows == fits.n_rows[1]
    assert "2024-01-03" not in fits
    with pytest.raises(KeyError):
        fits[0]
    with pytest.raises(ValueError, match="read-only"):
        fits.coef[0] = 1


def test_a_label_without_a_fit(sales):
    fits = lsq.ols_by("y ~ x", sales, by="store")
    new = pd.DataFrame({"x": [1.0, 1.0, 1.0], "store": ["a", "z", None]})
    with pytest.raises(ValueError, match="no fit for the group 'z'"):
        fits.predict(new)
    assert_array_equal(np.isnan(fits.predict(new, unseen="nan")), [False, True, True])
    with pytest.raises(TypeError, match="by is missing"):
        lsq.ols_by([1, 2, 3], [1, 2, 4], by=[0, 0, 0]).predict([1])


def test_labels_stay_text_in_print():
    fits = lsq.ols_by([1, 2, 3], [1, 2, 4], by=["<b>\x1b[2J"] * 3)
    assert "<b>\\x1b[2J" in repr(fits)
    assert "&lt;b&gt;" in fits._repr_html_()


@pytest.mark.parametrize(
    "keywords", [{"by": ["store", "year"], "cov": "HC1"}, {"by": "day", "alpha": 1}], ids=str
)
def test_saved_and_pickled_fits_are_the_same(sales, tmp_path, keywords):
    fits = lsq.ols_by("y ~ x + C(kind)", sales, **keywords)
    fits.save(tmp_path / "fits.lsq")
    key = fits.keys[1]
    for again in (lsq.load(tmp_path / "fits.lsq"), pickle.loads(pickle.dumps(fits))):
        pd.testing.assert_frame_equal(again.table(), fits.table(), check_exact=True)
        assert (repr(again), repr(again[key])) == (repr(fits), repr(fits[key]))
        assert_array_equal(again.predict(sales), fits.predict(sales))
    fits[key].save(tmp_path / "one.lsq")
    assert_array_equal(lsq.load(tmp_path / "one.lsq").stderr, fits[key].stderr)


def test_labels_that_cannot_be_saved(tmp_path):
    fits = lsq.ols_by([1, 2, 3], [1, 2, 4], by=pd.Series([b"a"] * 3))
    with pytest.raises(TypeError, match="type bytes cannot be saved"):
        fits.save(tmp_path / "fits.lsq")
    assert pickle.loads(pickle.dumps(fits)).keys.tolist() == [b"a"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda fits: fits["groups"]["labels"][0].pop(),
        lambda fits: fits.update(cov_type="HC1"),
        lambda fits: fits["by"].append("year"),
    ],
)
def test_a_damaged_file_is_refused(sales, tmp_path, damage):
    lsq.ols_by("y ~ x", sales, by="store").save(tmp_path / "good.lsq")
    with zipfile.ZipFile(tmp_path / "good.lsq") as good, zipfile.ZipFile(tmp_path / "bad.lsq", "w") as bad:
        header = json.loads(good.read("lsq_scale.json"))
        damage(header["fits"])
        for name in good.namelist():
            bad.writestr(name, json.dumps(header) if name == "lsq_scale.json" else good.read(name))
    with pytest.raises(ValueError, match="is damaged"):
        lsq.load(tmp_path / "bad.lsq")


def test_print_names_the_weights(sales):
    table = sales.dropna().assign(w=2.0)
    assert "weights 'w'" in repr(lsq.ols_by("y ~ x", table, by="store", weights="w"))
    assert "weighted" in repr(lsq.ols_rolling(table.x, table.y, window=9, weights=np.full(len(table), 2)))
    assert "weight" not in repr(lsq.ols_by("y ~ x", table, by="store"))
