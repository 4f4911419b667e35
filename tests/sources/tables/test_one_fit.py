"""One table gives one fit, through every source, however it is split and its rows are ordered."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf

import lsq_scale as lsq
from tests.optional import optional
from tests.samples import sample

dd = optional("dask.dataframe")
pl = optional("polars")

FORMULA = "y ~ x * a + log(z) + C(i)"
FIRMS = ["1", "01", "1.1", "1.10", "São Paulo", "x, y", *(f"7001002003004005000{k}" for k in range(9))]
ENDINGS = {"csv": "to_csv", "csv.xz": "to_csv", "parquet": "to_parquet", "feather": "to_feather"}


def as_polars(parts, folder):
    return pl.from_arrow(as_arrow(parts, folder), rechunk=False)


def as_arrow(parts, folder):
    return pa.concat_tables(map(pa.Table.from_pandas, parts), promote_options="permissive")


def as_dask(parts, folder):
    return dd.concat([dd.from_pandas(part, npartitions=1) for part in parts])


def as_files(ending):
    def save(parts, folder):
        for number, part in enumerate(parts):
            getattr(part, ENDINGS[ending])(folder / f"{number}.{ending}")
        return folder

    return save


def as_stata(parts, folder):
    for number, part in enumerate(parts):
        part.fillna({"a": ""}).to_stata(folder / f"{number}.dta", version=118)
    return folder


def as_hive(parts, folder):
    for part in parts:
        part.to_parquet(folder, partition_cols=["firm"])
    return folder


SOURCES = {
    "pandas": lambda parts, folder: pd.concat(parts),
    "dict": lambda parts, folder: pd.concat(parts).to_dict("list"),
    "polars": as_polars,
    "arrow": as_arrow,
    "dask": as_dask,
    "stata": as_stata,
    "hive": as_hive,
    **{ending: as_files(ending) for ending in ENDINGS},
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("source", SOURCES)
def test_one_table_gives_one_fit(source, seed, tmp_path):
    rng = np.random.default_rng([seed, list(SOURCES).index(source)])
    frame = sample(200, seed, gaps=True)
    firms = rng.integers(len(FIRMS), size=len(frame))
    frame["firm"] = np.array(FIRMS)[firms]
    complete = frame.notna().all(axis=1)
    expected = smf.wls(FORMULA.replace("log", "np.log"), frame[complete], weights=frame.w[complete])
    expected = expected.fit(cov_type="cluster", cov_kwds={"groups": firms[complete]})

    # Sorted rows leave some parts without some levels.
    frame = frame.sample(frac=1, random_state=rng).sort_values(["x", "a", "firm"][seed], kind="stable")
    cuts = np.sort(rng.choice(np.arange(1, len(frame)), rng.integers(1, 6), replace=False))
    parts = [frame.iloc[rows].reset_index(drop=True) for rows in np.split(np.arange(len(frame)), cuts)]
    data = SOURCES[source](parts, tmp_path)
    fit = lsq.ols(FORMULA, data, weights="w", cluster="firm", threads=seed + 1)

    assert (fit.n_rows, fit.n_dropped, fit.n_clusters) == (complete.sum(), (~complete).sum(), len(FIRMS))
    assert [name.replace("log", "np.log") for name in fit.names] == list(expected.params.index[1:])
    np.testing.assert_allclose([fit.intercept, *fit.coef], expected.params, rtol=1e-9)
    np.testing.assert_allclose(fit.stderr, expected.bse[1:], rtol=1e-9)
