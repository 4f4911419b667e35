"""`where` gives the fit of the filtered table, and `data` names the table."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import lsq_scale as lsq
from lsq_scale._formula import opening


@pytest.fixture
def table(monkeypatch):
    monkeypatch.setattr(opening, "batch_rows", lambda columns: 64)
    rng = np.random.default_rng(0)
    n = 400
    table = pd.DataFrame({name: rng.normal(size=n) for name in "xzy"})
    table["day"] = 5 * rng.integers(0, 6, n)
    table.loc[100:250, "day"] = 20  # whole batches fail
    table["city"] = np.where(table.day < 15, rng.choice(["b", "c", "d"], n), "a")
    table["firm"] = rng.integers(0, 12, n)
    table["when"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(table.day, "D")
    table["d"] = table.z + rng.normal(size=n)
    table.loc[::17, "x"] = np.nan
    table.loc[110, "y"] = np.inf
    return table


def assert_same(ours, theirs):
    assert ours.names == theirs.names
    for name in ("coef", "stderr", "intercept", "r2", "n_rows", "n_dropped"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-10, err_msg=name)


@pytest.mark.parametrize(
    ("function", "formula", "options"),
    [
        (lsq.ols, "y ~ x + city + C(day)", {"cov": "HC1"}),
        (lsq.ols, "y ~ x", {"cov": "HAC"}),
        (lsq.ols, "y ~ x | firm", {"cluster": "day"}),
        (lsq.iv, "y ~ x | d ~ z", {}),
        (lsq.ridge, "y ~ x + city", {}),
        (lsq.lasso, "y ~ x + city", {"alpha": 0.01}),
        (lsq.polyfit, "y ~ x", {"degree": 2}),
        (lsq.ols_cv, "y ~ x + city", {}),
        (lsq.ols_cv, "y ~ x", {"split": "contiguous"}),
        (lsq.gradient_descent, "y ~ x + z", {"tol": 1e-13}),
        (lsq.ols_by, "y ~ x", {"by": "city"}),
        (lsq.ols_rolling, "y ~ z", {"window": 20}),
    ],
)
def test_where_equals_the_filtered_table(table, function, formula, options):
    ours = function(formula, data=table, where="day < 15", **options)
    theirs = function(formula, table[table.day < 15], **options)
    assert_same(ours, theirs)
    if function is lsq.ols_cv:
        assert_allclose(ours.cv.mse, theirs.cv.mse, rtol=1e-10)


@pytest.mark.parametrize("kind", ["csv", "parquet", "dask"])
def test_where_on_files_and_dask(table, tmp_path, kind):
    if kind == "dask":
        data = pytest.importorskip("dask.dataframe").from_pandas(table, npartitions=5)
    else:
        data = tmp_path / f"rows.{kind}"
        getattr(table, f"to_{kind}")(data, index=False)
    some = table[table.day < 15]
    ours = lsq.ols_cv("y ~ x + city + C(day)", data, where="(day < 15) & (when < '2024-02-01')")
    theirs = lsq.ols_cv("y ~ x + city + C(day)", some)
    assert_same(ours, theirs)
    assert_allclose(ours.cv.mse, theirs.cv.mse, rtol=1e-10)
    assert_allclose(ours.predict(some), theirs.predict(some), rtol=1e-9)
    rolling = lsq.ols_rolling("y ~ z", data, where="day < 15", window=20).compute()
    assert_same(rolling, lsq.ols_rolling("y ~ z", some, window=20))


def test_arrays_beside_the_table_cover_all_its_rows(table):
    w = np.where(table.day < 15, 1.0 + table.firm, -1.0)
    keep = table.day < 15
    ours = lsq.ols("y ~ x", table, where="day < 15", weights=w, cluster=table.firm.to_numpy())
    assert_same(ours, lsq.ols("y ~ x", table[keep], weights=w[keep], cluster="firm"))


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("a != 1", [1, 3]),
        ("~(a == 1)", [1, 3]),
        ("(a == 1) | (t == 'u')", [0, 2]),
        ("~((a == 1) & (t == 'v'))", [0, 1, 2, 3]),
        ("isin(t, ['u', 'w'])", [0, 2, 3]),
        ("~t.isin(['u'])", [3, 4]),
        ("~isin(a, [2, -5])", [0, 3]),
        (f"isin(big, [{2**60 + 1}, {2**60 + 4}])", [1, 4]),
        ("isin(when, ['2024-01-02', '2024-01-04 00:00:00.000000001'])", [1]),
        ("flag", [0, 4]),
        ("t == s", [2, 4]),
        ("t != s", [0]),
    ],
)
def test_a_missing_value_is_unknown_and_drops_no_row(where, kept):
    table = pd.DataFrame(
        {
            "y": 2.0 ** np.arange(5),
            "a": [1, 2, np.nan, 3, np.nan],
            "t": ["u", None, "u", "w", "v"],
            "s": pd.Categorical(["v", "u", "u", None, "v"]),
            "big": 2**60 + np.arange(5),
            "when": pd.date_range("2024-01-01", periods=5, unit="s"),
            "flag": pd.array([True, False, None, False, True]),
        }
    )
    summary = lsq.summarize("y ~ 1", table, where=where, missing="raise")
    assert (summary.n_rows, summary.n_dropped) == (len(kept), 0)
    assert summary.mean[-1] == pytest.approx(table.y[kept].mean())


@pytest.mark.parametrize("kind", [pa.float32(), pa.decimal128(9, 2), pa.decimal128(30, 18)])
def test_a_fraction_is_compared_as_its_column_holds_it(kind):
    texts = [f"{cents / 100:.2f}" for cents in range(1, 2000, 37)]
    table = pa.table({"price": pa.array(texts).cast(kind), "y": range(len(texts))})
    assert lsq.summarize("y ~ 1", table, where=f"isin(price, [{', '.join(texts)}])").n_rows == len(texts)
    for count in (2, 3, 4):
        assert lsq.summarize("y ~ 1", table, where=f"price <= {texts[count - 1]}").n_rows == count
        assert lsq.summarize("y ~ 1", table, where=f"{texts[count]} > price").n_rows == count


def test_cells_that_look_like_numbers_compare_with_text(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("id,y\n7,1\n7,2\n12,4\n12,9\n30,16\n30,32\n")
    fit = lsq.ols("y ~ 1", path, where="id != '30'", cluster="id")
    assert (fit.intercept, fit.n_clusters) == (4, 2)
    path.write_text("id,y\n007,1\n007,2\n7,4\n7,9\n30,16\n")
    assert lsq.ols("y ~ C(id)", path, where="id != '30'").names == ["C(id)[T.7]"]


@pytest.mark.parametrize(
    ("codes", "where"),
    [
        (["02134", "02135", "10001", "90210"], "id < 50000"),
        (["250.1", "250.10", "99.20", "401.9"], "id < 300"),
        ([f"{10**20 + i}" for i in range(3)] + ["-1"], "id > 0"),
        ([f"{2**60 + i}" for i in range(4)], f"id != {2**60 + 3}"),
    ],
)
@pytest.mark.parametrize("formula", ["y ~ z + C(id)", "y ~ z | id"])
def test_a_condition_on_codes_in_csv_keeps_their_spelling(table, tmp_path, codes, where, formula):
    rows = table.drop(110).assign(id=lambda t: np.array([*codes, ""])[t.firm % 5])
    rows.to_csv(tmp_path / "all.csv", index=False)
    rows[rows.firm % 5 < 3].to_csv(tmp_path / "some.csv", index=False)
    ours = lsq.ols(formula, tmp_path / "all.csv", where=where, cluster="day")
    theirs = lsq.ols(formula, tmp_path / "some.csv", cluster="day")
    assert_same(ours, theirs)
    assert_allclose(ours.predict(tmp_path / "some.csv"), theirs.predict(tmp_path / "some.csv"))


def test_a_code_that_is_no_number_is_named(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("id,y\n7,1\n7,2\n12,4\n12,9\nother,16\n")
    with pytest.raises(ValueError, match="'id' holds 'other'"):
        lsq.ols("y ~ C(id)", path, where="id > 1")


@pytest.mark.parametrize("where", ["when < '2024-01-16'", "rank < 15", "day < 15"])
def test_a_condition_leaves_the_levels_of_its_columns_as_they_are(table, where):
    table["rank"] = pd.Categorical(table.day, categories=[10, 0, 5, 15, 20, 25])
    column = where.split()[0]
    for formula in (f"y ~ x + C({column})", f"y ~ x | {column}", "y ~ x + rank"):
        ours = lsq.ols(formula, table, where=where)
        theirs = lsq.ols(formula, table[table.day < 15])
        assert_same(ours, theirs)
        assert_allclose(ours.predict(table, unseen="nan"), theirs.predict(table, unseen="nan"))


def test_two_columns_of_text_are_compared_in_a_term(table, tmp_path):
    some = table[table.day < 15].assign(home=lambda t: t.city.to_numpy()[::-1])
    some.to_csv(tmp_path / "rows.csv", index=False)
    expected = lsq.ols("y ~ same", some.assign(same=some.city == some.home))
    for data in (some, tmp_path / "rows.csv"):
        fit = lsq.ols("y ~ I(city == home)", data)
        assert_allclose(fit.coef, expected.coef)
        assert_allclose(
            fit.predict(data), expected.intercept + expected.coef * (some.city == some.home).values
        )


def test_isin_is_a_term(table):
    some = table[table.day < 15].assign(listed=lambda t: t.city.isin(["b", "d"]))
    fit = lsq.ols("y ~ isin(city, ['b', 'd'])", some)
    assert fit.names == ["isin(city, ['b', 'd'])[T.True]"]
    assert_allclose(fit.predict(some), lsq.ols("y ~ listed", some).predict(some))


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("day < 0", "No row of the data meets"),
        ("day", "not true or false"),
        ("dya < 3", "no column 'dya'"),
        ("day < 3 AND x > 0", "small letters"),
        ("day < 3 and x", "on numbers"),
        ("when >= 2024-01-03", "date in quotes"),
        ("x > 0 and when in [2024]", "date in quotes"),
        ("x.notna()", "nearest is x == x"),
        ("day == 5 == x", "chains comparisons"),
        ("city in 'a'", "needs a list"),
        (" or ".join(["x > 0"] * 200), "operations deep"),
        ("day = 3", "write =="),
        ("", "not a valid expression"),
        ("isin(city, ['a', 1])", "both text and numbers"),
        ("isin(day, ['a'])", "where condition compares text"),
        (np.ones(400, bool), "condition as text"),
    ],
)
def test_a_bad_condition_is_named(table, where, message):
    with pytest.raises((ValueError, TypeError), match=message):
        lsq.ols("y ~ x + city", table, where=where)


@pytest.mark.parametrize(
    "where",
    [
        "day < 15 and z > 0 or day == 25 and not z > 1",
        "not (day == 20 or z < -1) and city != 'c'",
        "city in ['b', 'd']",
        "day not in (20, 5) and -1 < z <= 0.5",
        "'2024-01-03' <= when < '2024-01-17'",
        "day < 15 & z > 0 | day == 25",
        "(day < 15) & flag == False",
        "not flag & (day < 15)",
    ],
)
def test_the_words_of_a_pandas_query_choose_the_same_rows(table, where):
    table["flag"] = table.z > 0
    assert_same(lsq.ols("y ~ x", table, where=where), lsq.ols("y ~ x", table.query(where)))


@pytest.mark.parametrize("where", ["where(z > 0, z, gaps) < 1", "gaps ** 0 * z < 1"])
def test_nan_and_null_choose_the_same_rows(table, where):
    table = table[table.day < 15].assign(gaps=lambda t: t.z.where(t.firm > 3))
    expected = lsq.ols("y ~ x", table[table.gaps < 1])
    for data in (table, pa.Table.from_pandas(table)):
        assert_same(lsq.ols("y ~ x", data, where=where), expected)


def test_those_words_may_still_name_columns(table):
    renamed = table.rename(columns={"x": "in", "day": "or"})
    fit = lsq.ols("y ~ in", renamed, where="`or` < 15")
    assert_allclose(fit.coef, lsq.ols("y ~ x", table[table.day < 15]).coef)


def test_data_and_where_need_a_formula(table):
    with pytest.raises(TypeError, match="where needs a formula"):
        lsq.ols(table.z, table.d, where="z > 0")
    with pytest.raises(TypeError, match="table of a formula"):
        lsq.ols(table.z, data=table)
    with pytest.raises(TypeError, match="table once"):
        lsq.ols("y ~ x", table, data=table)


@pytest.mark.parametrize("source", ["CSV", "Hive", "Hive with decimal commas"])
def test_labels_with_three_decimals_compare_as_the_reader_reads_them(source, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"y": rng.normal(size=12), "k": np.repeat([1.125, 1.375, 2.625], 4)})
    options = {"sep": ";", "decimal": ","} if "commas" in source else {}
    if source == "CSV":
        frame.to_csv(tmp_path / "a.csv", index=False)
    else:
        for k, rows in frame.groupby("k"):
            (tmp_path / f"k={k}").mkdir()
            rows[["y"]].to_csv(tmp_path / f"k={k}" / "a.csv", index=False, **options)
    fit = lsq.ols("y ~ C(k)", tmp_path, where="k > 1.2", read_options=options)
    np.testing.assert_allclose(fit.coef, lsq.ols("y ~ C(k)", frame[4:]).coef)
