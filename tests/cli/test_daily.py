"""Filters, kept columns, residuals, text in CSV files and the plot of saved models."""

import io
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import lsq_scale as lsq
from lsq_scale.cli import _predictions


def read(text):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


def test_where(shell, table):
    facts = shell.json("fit", "y ~ a + c", "data.parquet", "--where", "isin(c, ['y', 'z'])")
    fit = lsq.ols("y ~ a + c", table[table.c != "x"])
    assert (facts["n_rows"], facts["n_dropped"]) == (fit.n_rows, fit.n_dropped)
    assert facts["terms"]["c[T.z]"]["coef"] == pytest.approx(fit.coef[0])
    assert "condition in --where" in shell.error("fit", "y ~ a", "data.parquet", "--where", "b < 0")


def test_where_with_groups_windows_and_a_plot(shell, table):
    some = table[table.b > 50]
    command = ("fit", "y ~ a", "data.parquet", "--where", "b > 50")
    assert_allclose(shell.json(*command, "--by", "c")["coef"], lsq.ols_by("y ~ a", some, by="c").coef)
    shell(*command, "--window", "30", "--min-rows", "9", "-o", "w.parquet")
    assert_allclose(
        pd.read_parquet("w.parquet").a, lsq.ols_rolling("y ~ a", some, window=30, min_rows=9).coef[:, 0]
    )
    shell(*command, "--by", "c", "--save", "g.lsq")
    assert (
        read(shell("predict", "g.lsq", "data.parquet", "--keep", "c").stdout).c.tolist() == table.c.tolist()
    )

    figures = pytest.importorskip("matplotlib.figure")
    from lsq_scale import plot

    ax = plot.qq(lsq.ols("y ~ a", some), table, ax=figures.Figure().add_subplot(), where="b > 50")
    assert max(len(line.get_xdata()) for line in ax.lines) == len(some.dropna())


def test_frequency(shell, table):
    facts = shell.json("fit", "y ~ a", "data.parquet", "--frequency", "g", "--cov", "HC1")
    fit = lsq.ols("y ~ a", table.loc[table.index.repeat(table.g)], cov="HC1")
    assert (facts["n_rows"], facts["n_dropped"]) == (fit.n_rows, fit.n_dropped)
    assert facts["terms"]["a"]["stderr"] == pytest.approx(fit.stderr[0])
    assert "--frequency holds" in shell.error("fit", "y ~ a", "data.parquet", "--frequency", "w")
    for flags in (["--folds", "3"], ["--by", "c"], ["--window", "9"], ["--plot", "p.png"]):
        assert "--frequency" in shell.error(
            "fit", "y ~ a", "data.parquet", "--frequency", "g", *flags, code=2
        )


def test_kept_cells_are_unchanged_and_never_run(shell, table):
    lsq.ols("y ~ a", table).save("m.lsq")
    Path("new.csv").write_text('=id,a\n007,1.50\nNA,\n,2\n"=1+1",3\n-5,4\n" @x, y",5\n-a,6\n')
    rows = read(shell("predict", "m.lsq", "new.csv", "--keep", "=id", "--keep", "a").stdout)
    assert list(rows) == ["'=id", "a", "prediction"]
    assert rows["'=id"].tolist() == ["007", "NA", "", "'=1+1", "-5", "' @x, y", "'-a"]
    assert rows.a.tolist() == ["1.50", "", "2", "3", "4", "5", "6"]
    assert (rows.prediction == "").tolist() == [False, True, *[False] * 5]
    shell("predict", "m.lsq", "new.csv", "--keep", "=id", "-o", "out.parquet")
    assert pd.read_parquet("out.parquet")["=id"][3] == "=1+1"
    assert "no column 'di'" in shell.error("predict", "m.lsq", "new.csv", "--keep", "di")


def test_kept_columns_follow_their_rows_across_files(shell, table, monkeypatch):
    monkeypatch.setattr(_predictions, "_VALUES", 30)
    table = table.assign(id=2**62 + np.arange(200), when=pd.date_range("2024-01-01", periods=200, tz="UTC"))
    table.to_parquet("parts", partition_cols=["c"], row_group_size=17)
    fit = lsq.ols("y ~ a + c", table)
    fit.save("m.lsq")
    shell(
        "predict",
        "m.lsq",
        "parts",
        "--keep",
        "id",
        "--keep",
        "when",
        "--keep",
        "c",
        "--residuals",
        "-o",
        "r.pq",
    )
    rows = pd.read_parquet("r.pq").sort_values("id")
    for name in ("id", "when", "c"):
        assert rows[name].tolist() == table[name].tolist()
    assert_allclose(rows.residual, table.y - fit.predict(table), atol=1e-12)


def test_residuals_of_a_model_without_a_formula(shell, table):
    fit = lsq.ols(table[["b"]], table.y)
    fit.save("m.lsq")
    rows = read(shell("predict", "m.lsq", "data.parquet", "--residuals").stdout)
    assert_allclose(rows.residual.astype(float), table.y - fit.predict(table), atol=1e-12)


def test_levels_of_effects_never_run(shell, table):
    table.assign(c=table.c.map({"x": "=A1", "y": "+b", "z": "c"})).to_parquet("data.parquet")
    shell("fit", "y ~ a | c", "data.parquet", "--effects", "e.csv")
    assert sorted(read(Path("e.csv").read_text()).level) == ["'+b", "'=A1", "c"]


def test_a_comparison_never_runs(table):
    fits = {"=one": lsq.ols(table[["b"]].rename(columns={"b": "@b"}), -table.b - table.w)}
    rows = read(lsq.compare(fits).to_csv(columns=["=one"]))
    assert rows.columns[1] == "'=one"
    assert rows.iloc[1].tolist() == ["'@b", "'" + lsq.compare(fits).iloc[1, 0]]
    assert "'" not in lsq.compare(fits).to_csv(escape=False)


def test_several_fits_are_plotted(shell, table):
    figures = pytest.importorskip("matplotlib.figure")
    from lsq_scale import plot

    fits = {"_short": lsq.ols("y ~ a", table), "$long$": lsq.ols("y ~ b + a", table, cov="HC1")}
    ax = plot.coefficients(fits, figures.Figure().add_subplot(), level=0.9)
    assert [text.get_text() for text in ax.get_yticklabels()] == ["a", "b"]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list(fits)
    bars = np.array(ax.collections[1].get_segments())
    assert_allclose(bars[:, :, 0], fits["$long$"].conf_int(0.9)[::-1])
    assert_allclose(ax.lines[2].get_xdata(), fits["$long$"].coef[::-1])
    ax = plot.coefficients(list(fits.values()), figures.Figure().add_subplot(), max_terms=1)
    assert ax.get_title() == "The 1 most significant of 2 terms"

    for name, fit in zip("ab", fits.values(), strict=True):
        fit.save(f"{name}.lsq")
    shell("show", "a.lsq", "b.lsq", "--plot", "both.svg")
    assert "b.lsq" in Path("both.svg").read_text()


def test_kept_periods_and_uuids_are_spelt_out(shell, table):
    lsq.ols("y ~ a", table).save("model.lsq")
    ids = [UUID(int=7), None, UUID(int=7)]
    quarters = pd.PeriodIndex(["2020Q4", "2021Q1", None], freq="Q")
    keyed = pa.table(table[:3].assign(quarter=quarters))
    pq.write_table(
        keyed.append_column("id", pa.array([i and i.bytes for i in ids], pa.uuid())), "keyed.parquet"
    )
    rows = read(shell("predict", "model.lsq", "keyed.parquet", "--keep", "quarter", "--keep", "id").stdout)
    assert rows.quarter.tolist() == ["2020Q4", "2021Q1", ""]
    assert rows.id.tolist() == [str(each or "") for each in ids]


def test_a_kept_duration_has_its_unit(shell, table):
    lsq.ols("y ~ a", table).save("model.lsq")
    waits = pa.array([1500, None, 0], pa.duration("ms"))
    pq.write_table(pa.table(table[:3]).append_column("wait", waits), "timed.parquet")
    rows = read(shell("predict", "model.lsq", "timed.parquet", "--keep", "wait").stdout)
    assert rows.wait.tolist() == ["1500ms", "", "0ms"]


def test_kept_bytes_are_refused_by_name(shell, table):
    lsq.ols("y ~ a", table).save("model.lsq")
    table.assign(digest=b"\xff").to_parquet("hashed.parquet")
    result = shell("predict", "model.lsq", "hashed.parquet", "--keep", "digest", code=1)
    assert "Column 'digest' holds bytes" in result.stderr
