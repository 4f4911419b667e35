"""Fixed effects from the shell."""

import io

import numpy as np
import pandas as pd
import pytest

import lsq_scale as lsq


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_effects_are_written_and_used(shell, table, suffix):
    formula = "y ~ a | c:g + c"
    facts = shell.json("fit", formula, "data.parquet", "--effects", f"out.{suffix}", "--save", "fit.lsq")
    fit = lsq.ols(formula, table)
    assert facts["terms"].keys() == {"a"}
    assert (facts["effects"]["c"], facts["n_singletons"]) == (3, fit.n_singletons)
    assert facts["r2_within"] == pytest.approx(fit.r2_within)
    written = getattr(pd, f"read_{suffix}")(f"out.{suffix}")
    assert written.columns.tolist() == ["key", "level", "effect"]
    assert written.iloc[[0, -1], :2].to_numpy().tolist() == [["c:g", "x:0"], ["c", "z"]]
    np.testing.assert_allclose(written.effect, np.concatenate(list(fit.effects.values())), atol=1e-14)

    table.assign(g=table.g.replace(9, 77)).to_csv("new.csv", index=False)
    assert "--unseen nan" in shell("predict", "fit.lsq", "new.csv", code=1).stderr
    predicted = pd.read_csv(io.StringIO(shell("predict", "fit.lsq", "new.csv", "--unseen", "nan").stdout))
    expected = np.where(table.g == 9, np.nan, fit.predict(table, unseen="nan"))
    np.testing.assert_allclose(predicted.prediction, expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["y ~ a", "--effects", "out.csv"], "needs a formula with fixed effects"),
        (["y ~ a | g", "--effects", "out.xlsx"], "must end in .csv or .parquet"),
        (["y ~ a | g", "--effects", "data.parquet"], "is an input"),
        (["y ~ a | g", "--plot", "fit.png"], "does not go with fixed effects"),
    ],
)
def test_refusals(shell, table, arguments, words):
    assert words in shell.error("fit", *arguments, "data.parquet", code=2)
