"""``fit --lower``, ``--upper`` and ``--constraint``."""

import pytest

import lsq_scale as lsq

FIT = ("fit", "y ~ a + b + c", "data.parquet")


@pytest.mark.parametrize(
    ("flags", "function", "keywords"),
    [
        ("--lower -0.01 --upper 0.5", lsq.ols, {"bounds": (-0.01, 0.5)}),
        ("--lower a=3 --lower b=-1 --upper 4", lsq.ols, {"bounds": ({"a": 3, "b": -1}, 4)}),
        ("--upper c[T.z]=0.25", lsq.ols, {"bounds": (None, {"c[T.z]": 0.25})}),
        ("--constraint a+b=1 --constraint b=0.5", lsq.ols, {"constraints": ["a + b = 1", "b = 0.5"]}),
        ("--upper 1 --penalty ridge", lsq.ridge, {"bounds": (None, 1)}),
        ("--lower 0.5 --penalty lasso", lsq.lasso, {"bounds": (0.5, None)}),
    ],
)
def test_flags_give_the_fit_of_the_library(shell, table, flags, function, keywords):
    expected = function(*FIT[1:], **keywords)
    assert expected.coef.tolist() != function(*FIT[1:]).coef.tolist()
    printed = shell.json(*FIT, *flags.split())
    assert [printed["terms"][name]["coef"] for name in expected.names] == expected.coef.tolist()
    assert list(printed["at_bound"].values()) == expected.at_bound.tolist()


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        ("--lower a", 2, "--lower takes a number, or NAME=NUMBER"),
        ("--upper a=nan", 2, "--upper takes a number"),
        ("--lower a=1 --lower a=2", 2, "twice for a"),
        ("--lower 0 --lower a=2", 2, "not both"),
        ("--lower 0 --folds 3", 2, "--lower does not go with --folds"),
        ("--upper 0 --method descent", 2, "--upper does not go with --method descent"),
        ("--constraint a=1 --by g", 2, "--constraint does not go with --by"),
        ("--lower 0 --window 9", 2, "--lower does not go with --window"),
        ("--lower 1 --upper b=0", 1, "--lower/--upper leave no value for"),
        ("--lower d=1", 1, "--lower/--upper names"),
        ("--lower 1 --constraint a+b=1", 1, "a+b=1"),
    ],
)
def test_bad_bounds_are_refused(shell, table, flags, code, message):
    assert message in shell.error(*FIT, *flags.split(), code=code)
