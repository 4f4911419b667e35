"""Files that are not what they seem, or that change under a fit."""

import os

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lsq_scale as lsq
from lsq_scale._api.inputs import open_data
from lsq_scale._methods.direct import accurate_factor

FRAME = pd.DataFrame({"y": np.sin(np.arange(12)), "x": np.arange(12) % 5, "year": np.repeat([1, 2], 6)})


def test_an_array_of_weights_beside_csv_files_in_hive_folders(tmp_path):
    for year, rows in FRAME.groupby("year"):
        (tmp_path / f"year={year}").mkdir()
        rows[["y", "x"]].to_csv(tmp_path / f"year={year}" / "part.csv", index=False)
    w = np.arange(1.0, 13.0)
    fit = lsq.ols("y ~ x + year", tmp_path, weights=w)
    assert_allclose(fit.coef, lsq.ols(FRAME[["x", "year"]], FRAME.y, weights=w).coef, rtol=1e-13)


@pytest.mark.parametrize("rows", [0, 11])
def test_a_file_that_changes_after_its_rows_were_counted(tmp_path, rows):
    FRAME.to_csv(path := tmp_path / "a.csv", index=False)
    data = open_data("y ~ x", path, {"weights": np.ones(12)})
    FRAME[:rows].to_csv(path, index=False)
    with pytest.raises(ValueError, match="changed while it was being read"):
        accurate_factor(data, "auto")


def test_utf_16_without_a_mark(tmp_path):
    FRAME.to_csv(path := tmp_path / "a.csv", index=False, encoding="utf-16-le")
    with pytest.raises(ValueError, match="not text in the encoding utf-8"):
        lsq.ols("y ~ x", path)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="this needs named pipes")
def test_a_pipe_is_refused(tmp_path):
    os.mkfifo(tmp_path / "a.csv")
    with pytest.raises(ValueError, match="not a regular file"):
        lsq.ols("y ~ x", tmp_path / "a.csv")


def test_a_date_of_no_known_format(tmp_path):
    (path := tmp_path / "a.csv").write_text("y,t\n1,45/45/2013\n2,46/46/2013\n")
    with pytest.raises(ValueError, match=r"'45/45/2013' at line 2 .* not a date"):
        lsq.ols("y ~ t", path)
