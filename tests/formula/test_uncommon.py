"""Columns of uncommon types, and the formulas that few people write."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import lsq_scale as lsq
from tests.optional import optional

dask = optional("dask")
dd = optional("dask.dataframe")
pl = optional("polars")

FRAME = pd.DataFrame(
    {
        "y": np.sin(np.arange(30)),
        "x": np.arange(30) % 4,
        "c": list("pqr") * 10,
        "t": pd.date_range("2013-01-01", periods=30),
        "Intercept": np.cos(np.arange(30)),
    }
)


def as_objects():
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_pandas(FRAME.astype({"c": object}), npartitions=3)


def as_views():
    return pa.table({"y": FRAME.y, "c": pa.array(list(FRAME.c), pa.string_view())})


def with_unused_levels():
    return FRAME.assign(c=pd.Categorical(FRAME.c, [*"pqr", *map(str, range(300))]))


@pytest.mark.parametrize("table", [as_objects, as_views, with_unused_levels])
def test_uncommon_ways_to_store_text(table):
    fit, expected = lsq.ols("y ~ c", table()), lsq.ols("y ~ c", FRAME)
    assert fit.names == expected.names
    assert_allclose(fit.coef, expected.coef, rtol=1e-13)


def test_a_baseline_may_be_a_number_in_quotes():
    names = lsq.ols("y ~ C(x, Treatment('2'))", FRAME).names
    assert [name[-5:] for name in names] == ["[T.0]", "[T.1]", "[T.3]"]


@pytest.mark.parametrize(
    ("right", "error", "message"),
    [
        ("Intercept", ValueError, "both be named 'Intercept'"),
        ("I(t > '31.01.2013')", TypeError, "Write the date as"),
        ("I(t > '2013-13-01')", TypeError, "Write the date as"),
        ("C(c, levels=[x])", ValueError, "a plain number, or text in quotes"),
        (r"I(c == '\x')", ValueError, "no valid escape"),
        ("log(C(c))", ValueError, "must come outermost"),
        ("C(c, x(1)(2))", ValueError, "a coding that there is not"),
        ("x:(-c)", ValueError, "with no term before it"),
    ],
)
def test_refused_formulas(right, error, message):
    with pytest.raises(error, match=message):
        lsq.ols(f"y ~ {right}", FRAME)


@pytest.mark.parametrize(
    ("right", "message"),
    [
        (".:.", "too many terms"),
        ("a0:a1:a2:a3:a4:a5:.:(a6 + a7 + a8)", "too many interactions of categories"),
    ],
)
def test_expansions_are_bounded(right, message):
    table = pa.table({"y": [1.0, 2.0], **{f"a{j}": [True, False] for j in range(330)}})
    with pytest.raises(ValueError, match=message):
        lsq.ols(f"y ~ {right}", table)


def test_refused_tables():
    with pytest.raises(ValueError, match="no rows"):
        lsq.ols("y ~ c", pa.table(FRAME)[:0])
    with pytest.raises(ValueError, match="CSV files only, but the data is a DataFrame"):
        lsq.ols("y ~ x", FRAME, read_options={"sep": ";"})
    with pytest.raises(TypeError, match="'c' is of type Object"):
        lsq.ols("y ~ c", pl.DataFrame({"y": [1.0], "c": pl.Series([object()], dtype=pl.Object)}))


def test_a_dask_frame_that_changes_between_reads():
    skips = list(range(30))
    table = dd.from_pandas(FRAME, npartitions=1).map_partitions(
        lambda rows: rows[skips.pop(0) :], meta=FRAME[:0].astype({"c": "string"})
    )
    with dask.config.set(scheduler="sync"), pytest.raises(ValueError, match="same rows each time"):
        lsq.ols("y ~ x", table, weights=np.ones(30))
