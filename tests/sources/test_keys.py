"""Labels of every type and library become the same codes."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import lsq_scale as lsq
from tests.optional import optional

pl = optional("polars")

X = np.random.default_rng(0).integers(-9, 10, (40, 2)).astype(float)
Y = X @ [2.0, -1.0] + np.sin(np.arange(40))
GROUPS = np.arange(40) % 8


@pytest.mark.parametrize(
    "labels",
    [pl.Series([None, *GROUPS[1:].tolist()]), np.ma.array(GROUPS, mask=np.arange(40) == 0)],
    ids=["polars", "masked"],
)
def test_a_missing_label_drops_its_row(labels):
    fit = lsq.ols(X, Y, cluster=labels, missing="drop")
    assert fit.n_dropped == 1
    assert_allclose(fit.stderr, lsq.ols(X[1:], Y[1:], cluster=GROUPS[1:]).stderr, rtol=1e-12)


DAYS = pd.Timestamp("2024-01-01") + pd.to_timedelta(GROUPS, "D")
SPELLINGS = {
    "int8 across its range": lambda: (GROUPS * 36 - 128).astype(np.int8),
    "far apart": lambda: GROUPS * 10**17,
    "past 2⁶³": lambda: GROUPS.astype(np.uint64) + np.uint64(2**64 - 9),
    "a list past 2⁶⁴": lambda: [10**20 + int(label) for label in GROUPS],
    "big-endian": lambda: (GROUPS / 3).astype(">f8"),
    "text": lambda: GROUPS.astype(str),
    "categorical": lambda: pd.Categorical(GROUPS.astype(str), categories=list("9876543210")),
    "nullable": lambda: pd.array(GROUPS, dtype="Int16"),
    "with a zone": lambda: pd.Series(DAYS.tz_localize("Asia/Tokyo")),
    "durations": lambda: GROUPS.astype("m8[s]"),
    "Arrow chunks": lambda: pa.chunked_array([GROUPS[:11].astype(str), GROUPS[11:].astype(str)]),
    "a dictionary with repeats": lambda: pa.DictionaryArray.from_arrays(np.arange(40), GROUPS.astype(str)),
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
@pytest.mark.parametrize("rows", [40, 7])
def test_any_spelling_gives_the_same_clusters(spell, rows):
    fit = lsq.ols(X if rows == 40 else optional("dask.array").from_array(X, (rows, 2)), Y, cluster=spell())
    assert fit.n_clusters == 8
    assert_allclose(fit.stderr, lsq.ols(X, Y, cluster=GROUPS).stderr, rtol=1e-12)
