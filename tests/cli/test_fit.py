"""``lsq-scale fit`` and ``show``."""

import json
import os
import socket
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from pyarrow import csv

import lsq_scale as lsq
from lsq_scale.cli import _cluster as connection

FORMULA = "y ~ a + b + C(c)"
FIT = ("fit", FORMULA, "data.parquet")


def column(printed, key):
    return {name: term[key] for name, term in printed["terms"].items()}


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_the_flights(shell, reference_data, tmp_path, kind):
    expected, path = json.loads((reference_data / "flights_reference.json").read_text()), "flights.parquet"
    path, flags, errors = reference_data / path, ["--cov", "HC1", "--diagnostics"], "HC1"
    if kind == "csv":
        csv.write_csv(pq.read_table(path), path := tmp_path / "flights.csv")
        flags, errors = [], "classical"
    printed = shell.json("fit", expected["formula"], path, *flags)
    assert (printed["n_rows"], printed["n_dropped"]) == (expected["nobs"], 336_776 - expected["nobs"])
    assert column(printed, "coef") == pytest.approx(expected["coef"], rel=1e-8, abs=0)
    assert column(printed, "stderr") == pytest.approx(expected["stderr"][errors], rel=1e-8, abs=0)
    for name in ("r2", "adj_r2", "aic", "bic", "df_resid"):
        assert printed[name] == pytest.approx(expected[name], rel=1e-8)
    if flags:
        assert printed["diagnostics"]["vif"] == pytest.approx(expected["vif"], rel=1e-8)


@pytest.mark.parametrize(
    ("flags", "function", "keywords"),
    [
        ("", lsq.ols, {}),
        ("--method tsqr --no-refine", lsq.ols, {"method": "tsqr", "refine": False}),
        ("--method gram --weights w --threads 1 --device cpu", lsq.ols, {"method": "gram", "weights": "w"}),
        ("--cov HC3 --diagnostics", lsq.ols, {"cov": "HC3", "diagnostics": True}),
        ("--cluster g --cov HC0", lsq.ols, {"cov": "HC0", "cluster": "g"}),
        ("--cluster g --cluster w", lsq.ols, {"cluster": ["g", "w"]}),
        (
            "--cov HAC --time b --unit c --lags 9",
            lsq.ols,
            {"cov": "HAC", "time": "b", "unit": "c", "lags": 9},
        ),
        ("--penalty ridge", lsq.ridge, {}),
        ("--penalty ridge --alpha 30 --standardize", lsq.ridge, {"alpha": 30, "standardize": True}),
        ("--penalty lasso --alpha 0.1", lsq.lasso, {"alpha": 0.1}),
        ("--penalty elastic-net --alpha 0", lsq.lasso, {"alpha": 0, "l1_ratio": 0.5}),
        ("--folds 3 --seed 4 --cov HC1", lsq.ols_cv, {"folds": 3, "seed": 4, "cov": "HC1"}),
        ("--folds g --split forward", lsq.ols_cv, {"folds": "g", "split": "forward"}),
        (
            "--folds 4 --penalty ridge --alpha 0,1 --alpha 99",
            lsq.ridge_cv,
            {"folds": 4, "alphas": [0, 1, 99]},
        ),
        ("--folds 2 --penalty elastic-net --l1-ratio 0.9", lsq.lasso_cv, {"folds": 2, "l1_ratio": 0.9}),
        (
            "--method descent --batch-size all --tol 1e-3",
            lsq.gradient_descent,
            {"batch_size": None, "tol": 1e-3},
        ),
        (
            "--method descent --penalty ridge --batch-size 50 --learning-rate 0.3 --seed 2 --tol 1e-2",
            lsq.gradient_descent,
            {"alpha": 1, "batch_size": 50, "learning_rate": 0.3, "seed": 2, "tol": 1e-2},
        ),
    ],
)
def test_the_flags_give_the_fit_of_the_library(shell, table, flags, function, keywords):
    function(FORMULA, "data.parquet", **keywords).save("expected.lsq")
    result = shell(*FIT, *flags.split(), "--save", "model.lsq")
    assert Path("model.lsq").read_bytes() == Path("expected.lsq").read_bytes()
    assert (result.stdout, result.stderr) == (shell("show", "model.lsq").stdout, "")
    assert shell.json("show", "model.lsq")["r2"] == lsq.load("model.lsq").r2


def test_the_table_has_every_term(shell, table):
    formula = "y ~ C(g) * C(c) * a"
    assert shell("fit", formula, "data.parquet").stdout == lsq.ols(formula, "data.parquet").text() + "\n"


def test_json(shell, table):
    printed, fit = shell.json(*FIT), lsq.ols(FORMULA, "data.parquet")
    assert (printed["n_rows"], printed["n_dropped"], printed["target"]) == (196, 4, "y")
    assert printed["terms"] == fit.table()[["coef", "stderr", "pvalue"]].to_dict("index")
    assert next(iter(printed["terms"])) == "Intercept"
    assert list(shell.json("fit", "y ~ a - 1", "data.parquet")["terms"]) == ["a"]
    both = shell.json("fit", "y + w ~ a + b + C(c)", "data.parquet")
    assert both["target"] == ["y", "w"]
    assert both["terms"]["a"]["coef"][0] == pytest.approx(printed["terms"]["a"]["coef"], rel=1e-12)


@pytest.mark.filterwarnings("default::lsq_scale.RankWarning")
def test_json_has_null_for_what_is_not_finite_and_a_warning_is_one_line(shell, table):
    arguments = ("fit", "y ~ a + I(2 * a)", "data.parquet")
    printed = shell.json(*arguments)
    assert (printed["terms"]["a"]["stderr"], printed["condition_number"]) == (None, None)
    (line,) = shell(*arguments).stderr.splitlines()
    assert line.startswith("Warning: X has rank 1 for 2 columns.")


def test_json_loses_no_term_to_a_repeated_name(shell, table):
    fit = lsq.ols(table[["b"]].rename(columns={"b": "Intercept"}), table.y)
    fit.save("model.lsq")
    expected = {"Intercept": fit.intercept, "Intercept_": fit.coef[0]}
    assert column(shell.json("show", "model.lsq"), "coef") == expected


def test_show_a_summary(shell, table):
    lsq.summarize("y ~ a", table).save("summary.lsq")
    printed, means = shell.json("show", "summary.lsq"), table.dropna()[["a", "y"]].mean()
    assert (printed["kind"], printed["n_rows"], printed["n_dropped"]) == ("summary", 196, 4)
    assert printed["mean"] == pytest.approx(means.to_dict(), rel=1e-12)
    lines = shell("show", "summary.lsq").stdout.splitlines()
    assert "196 rows" in lines[0]
    assert float(lines[-1].split()[1]) == pytest.approx(means.y, rel=1e-5)


def test_csv_options(shell, table):
    rows = ["größe\twhen\ty", "1.200\t01/02/2020\t1,5", "2.500\t03/02/2020\t2", "?\t04/02/2020\t9"]
    rows += ["1.000\t07/02/2020\t4,25", "3.100\t08/02/2020\t3"]
    Path("odd.csv").write_text("\n".join(rows), encoding="cp1252")
    arguments = ["fit", "y ~ größe + when", "odd.csv", "--sep", "tab"]
    # Each message names the flag that gets past it.
    for flag, value in [("--encoding", "cp1252"), ("--na-values", "?"), ("--date-format", "%d/%m/%Y")]:
        assert flag in shell.error(*arguments, "--decimal", ",")
        arguments += [flag, value]
    printed = shell.json(*arguments, "--thousands", ".")
    expected = lsq.ols([[1200, 1], [2500, 3], [1000, 7], [3100, 8]], [1.5, 2, 4.25, 3])
    assert printed["n_dropped"] == 1
    assert printed["terms"]["größe"]["coef"] == pytest.approx(expected.coef[0], rel=1e-11)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--alpha 1", "--alpha needs --penalty"),
        ("--standardize", "--standardize needs --penalty"),
        ("--penalty ridge --l1-ratio 0.5", "--l1-ratio needs --penalty elastic-net"),
        ("--penalty ridge --alpha 1,2", "only with --folds"),
        ("--penalty ridge --alpha 1 --alpha 2", "only with --folds"),
        ("--penalty ridge --alpha much", "'much' is not a valid float"),
        ("--penalty lasso --cov HC1", "--cov is for plain least squares"),
        ("--penalty ridge --no-refine", "--refine is for plain least squares"),
        ("--method descent --diagnostics", "--diagnostics does not go with --method descent"),
        ("--method descent --folds 5", "--folds does not go with --method descent"),
        ("--method descent --penalty lasso", "--penalty lasso does not go with --method descent"),
        ("--max-epochs 3", "--max-epochs needs --method descent"),
        ("--split forward", "--split needs --folds"),
        ("--folds 5 --split forward --seed 0", "--seed is for shuffled --folds"),
        ("--cluster g --cov HC3", "--cluster does not go with --cov HC3"),
        ("--save absent/model.lsq", "--save absent/model.lsq cannot be written"),
        ("--save .", "--save . cannot be written"),
        ("--save other.csv", "names a data file"),
        ("--plot absent/fit.png", "--plot absent/fit.png cannot be written"),
        ("--plot fit.doc", "must end in .png"),
        ("--plot fit.png --save ./fit.png", "--save and --plot name the same file"),
        ("--scheduler=", "--scheduler needs an address"),
    ],
)
def test_flags_are_refused_before_the_data_is_read(shell, tmp_path, monkeypatch, flags, cause):
    monkeypatch.chdir(tmp_path)
    Path("data.parquet").write_text("damaged")
    assert cause in shell.error(*FIT, *flags.split(), code=2)
    assert os.listdir() == ["data.parquet"]


def test_a_missing_matplotlib_is_met_before_the_data(shell, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    assert "lsq_scale[plot]" in shell.error("fit", FORMULA, "absent.csv", "--plot", tmp_path / "fit.png")


def test_an_output_is_never_an_input(shell, table):
    os.mkdir("folder")
    table.to_parquet("folder/part")
    os.symlink("folder/part", "link.png")
    before = Path("folder/part").read_bytes()
    for path in ("folder", "folder/p*", "folder/part"):
        for output in (("--save", "folder/../folder/part"), ("--plot", "link.png")):
            assert "is an input" in shell.error("fit", FORMULA, path, *output, code=2)
    assert Path("folder/part").read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["y ~ aa", "data.parquet"], "Did you mean 'a'?"),
        (["y ~ a +", "data.parquet"], "formula"),
        (["y ~ a", "absent.csv"], "absent.csv"),
        (["y ~ a", "data.parquet", "--missing", "raise"], "Pass --missing drop"),
        (["y ~ a", "data.parquet", "--decimal", ","], "such as --sep or --decimal, applies to CSV"),
        (["y ~ a + I(2 * a)", "data.parquet", "--method", "gram"], "with --method tsqr"),
        (["y ~ a", "data.parquet", "--method", "descent", "--learning-rate", "99"], "--learning-rate auto"),
    ],
)
def test_bad_input_gets_one_line(shell, table, arguments, cause):
    (line,) = shell.error("fit", *arguments).splitlines()
    assert line.startswith("Error: ")
    assert cause in line


def test_a_formula_without_quotes(shell):
    assert "in quotes" in shell.error("fit", "y", "~", "a", "data.csv", code=2)


def test_advice_names_flags(shell, table):
    assert "--cov HC1" in " ".join(shell(*FIT, "--diagnostics").stdout.split())


def test_plot(shell, table):
    table.to_csv("data.csv", sep="|", encoding="utf-16", index=False)
    shell("fit", FORMULA, "data.csv", "--encoding", "utf-16", "--weights", "w", "--plot", "fit.SVG")
    drawn = Path("fit.SVG").read_text(encoding="utf-8")
    assert all(text in drawn for text in ("<svg", "Weighted residual", "Normal Q-Q", "C(c)[T.z]"))


def test_a_folder_can_hold_its_own_model(shell, table):
    first = shell("fit", FORMULA, ".", "--save", "model.lsq").stdout
    assert shell("fit", FORMULA, ".", "--save", "model.lsq").stdout == first


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_the_table_is_printed_even_if_saving_fails(shell, table):
    result = shell(*FIT, "--save", "/dev/full", code=1)
    assert result.stdout == shell(*FIT).stdout
    assert result.stderr == "Error: /dev/full: No space left on device.\n"


def test_progress_goes_to_standard_error(shell, table):
    result = shell(*FIT, "--progress")
    assert result.stdout == shell(*FIT).stdout
    assert "%" in result.stderr


def test_a_scheduler_does_the_work(shell, table, cluster):
    before = cluster.scheduler.n_tasks
    printed = shell.json(*FIT, "--scheduler", cluster.scheduler_address)
    assert cluster.scheduler.n_tasks > before
    np.testing.assert_allclose(
        *(list(column(p, "coef").values()) for p in (printed, shell.json(*FIT))), 1e-12
    )


def test_a_scheduler_that_does_not_answer(shell, table, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(connection, "_PATIENCE", 0.2)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        (line,) = shell.error(*FIT, "--scheduler", address).splitlines()
    assert f"No Dask scheduler answers at {address}" in line


def test_a_connection_that_is_lost(shell, table, cluster, monkeypatch):
    from distributed import Client

    submit = Client.get

    def closing_first(client, *arguments, **keywords):
        client.close()
        return submit(client, *arguments, **keywords)

    monkeypatch.setattr(Client, "get", closing_first)
    (line,) = shell.error(*FIT, "--scheduler", cluster.scheduler_address).splitlines()
    assert "went away" in line


def test_instruments_and_several_saved_fits(shell, table):
    formula = "y ~ b | a ~ w + C(c)"
    printed = shell.json("fit", formula, "data.parquet", "--cluster", "g", "--save", "iv.lsq")
    expected = lsq.iv(formula, table, cluster="g")
    assert column(printed, "stderr")["a"] == pytest.approx(expected.stderr[1], rel=1e-12)
    assert printed["first_stage"]["a"]["statistic"] == pytest.approx(expected.first_stage["a"].statistic)
    assert printed["sargan"]["df"] == 2
    assert "does not go with instruments" in shell.error("fit", formula, "data.parquet", "--folds", 3, code=2)

    absorbed = shell.json("fit", "y ~ b | g | a ~ w", "data.parquet", "--cov", "DK", "--time", "b")
    within = lsq.iv("y ~ b | g | a ~ w", table, cov="DK", time="b")
    assert list(column(absorbed, "stderr").values()) == pytest.approx(within.stderr, rel=1e-12)

    plain = shell.json(*FIT, "--save", "ols.lsq")
    assert shell.json("show", "ols.lsq", "iv.lsq") == {"ols.lsq": plain, "iv.lsq": printed}
    lines = shell("show", "ols.lsq", "iv.lsq").stdout.splitlines()
    assert lines[0].split() == ["ols.lsq", "iv.lsq"]
    cells = lsq.compare([lsq.load("ols.lsq"), expected]).loc["a"]
    assert f"a {' '.join(cells)}" in [" ".join(line.split()) for line in lines]
    lsq.summarize(FORMULA, table).save("summary.lsq")
    assert "summary.lsq is a Summary" in shell.error("show", "ols.lsq", "summary.lsq")
