"""Files that a release has written must load in every later one. Add to them, but never write them again."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lsq_scale as lsq
from lsq_scale._storage.layout import VERSION
from tests.storage.models import FORMULA, RECORDS, TABLE, X, unpack

KEPT = Path(__file__).with_name("kept")
FILES = sorted(KEPT.glob("v*/*.lsq"))


def _at(value, path):
    for name in path.split("."):
        value = getattr(value, name)
    return value


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_kept_file_gives_its_values(path):
    expected = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
    loaded, rows, predictions = lsq.load(path), expected.pop("rows"), expected.pop("predictions")
    for name, value in expected.items():
        if np.asarray(value).dtype.kind == "f":
            np.testing.assert_allclose(_at(loaded, name), value, rtol=1e-11, strict=True, err_msg=name)
        else:
            np.testing.assert_equal(_at(loaded, name), value, name)
    if isinstance(rows, dict):
        rows = pd.DataFrame(rows).astype({"day": "datetime64[s]"})
    if predictions is None:  # Rolling fits make none.
        return
    fit = loaded.ols() if isinstance(loaded, lsq.Summary) else loaded
    np.testing.assert_allclose(fit.predict(rows), predictions, rtol=1e-10)


def test_a_kept_summary_merges_with_a_new_one():
    assert (lsq.load(KEPT / "v1" / "summary_formula.lsq") + lsq.summarize(FORMULA, TABLE)).n_rows == 78


def _keys(tree):
    for key, item in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield key
        if isinstance(item, dict | list):
            yield from _keys(item)


def test_every_key_and_version_is_in_a_kept_file():
    headers = [unpack(path)[0] for path in FILES]
    assert {header["version"] for header in headers} == set(range(1, VERSION + 1))
    assert {key for record in RECORDS for key in record.keys} <= set(_keys(headers))


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_kept_fit_knows_which_rows_break_its_dependence(version):
    rows = np.vstack([X[:, [0, 0, 1]], X[:1, [0, 2, 1]]])
    limits = lsq.load(KEPT / version / "deficient.lsq").predict(rows, "confidence")
    assert np.flatnonzero(np.isnan(limits[:, 1])).tolist() == [len(X)]
