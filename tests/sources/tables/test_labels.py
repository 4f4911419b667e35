"""A label means the same as a level, a cluster and a fold, in every kind of file."""

import decimal
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lsq_scale as lsq
from lsq_scale._reductions.by_key import united
from tests.samples import assert_same_fit, sample

FRAME = sample()[["y", "x"]].assign(g=np.arange(240) // 10 % 6)
LONG = "12345678901234567890"


def save(frame, kind, folder):
    """Save a frame as several files, which do not all have the same labels."""
    for number in range(8):
        rows = frame[30 * number : 30 * number + 30]
        if kind != "hive":
            getattr(rows, f"to_{kind}")(folder / f"{number}.{kind}", index=False)
            continue
        for label, part in rows.groupby("g"):
            (folder / f"g={label}").mkdir(exist_ok=True)
            part.drop(columns="g").to_parquet(folder / f"g={label}" / f"{number}.parquet")
    return folder


def assert_six_labels(data):
    """Check that the labels of some data part its rows as those of FRAME do."""
    assert_same_fit(lsq.ols("y ~ x", data, cluster="g"), lsq.ols("y ~ x", FRAME, cluster="g"))
    np.testing.assert_allclose(
        *(np.sort(lsq.ols_cv("y ~ x", each, folds="g").cv.mse) for each in (data, FRAME))
    )
    fit = lsq.ols("y ~ x + C(g)", data)
    expected = lsq.ols("y ~ x + C(g)", FRAME)
    assert len(fit.names) == 6
    np.testing.assert_allclose(np.sort(fit.predict(data)), np.sort(expected.predict(FRAME)))


@pytest.mark.parametrize("kind", ["csv", "parquet", "hive"])
@pytest.mark.parametrize(
    "labels",
    [
        "1.1 1.2 1.9 1.10 1.20 1.100",
        "1 2 3 01 001 02",
        "1 2 1000 1e3 +1 1.00",
        " ".join(LONG[:-1] + digit for digit in "012345"),
        f"1 2.5 3 {LONG} {LONG[:-1]}1 {LONG[:-1]}2",
        "0.1 0.10000000000000000001 2 3 4 5",
        "1 2 3 0 true false",
    ],
)
def test_labels_that_come_as_text_stay_apart(labels, kind, tmp_path):
    assert_six_labels(save(FRAME.assign(g=np.array(labels.split())[FRAME.g]), kind, tmp_path))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("0 1 2 3 4 5", "-0.0 1.0 2.0 3.0 4.0 5.0"),
        ("0.5 1.125 2.0 3 4 5", "0,5 1,125 2 3,0 4 5"),
        ("01 1 2 TRUE a b", "01 1.0 2.0 true a b"),
    ],
)
def test_what_a_writer_respells_is_one_label(first, second, tmp_path):
    for name, labels, rows in (("a", first, FRAME[:120]), ("b", second, FRAME[120:])):
        rows.assign(g=np.array(labels.split())[rows.g]).to_csv(tmp_path / f"{name}.csv", sep=";", index=False)
    assert_six_labels(tmp_path)


def test_long_ids_that_are_stored_as_decimals(tmp_path):
    ids = pa.array([decimal.Decimal(int(LONG) + g) for g in FRAME.g], pa.decimal128(38, 9))
    pq.write_table(pa.table({"y": FRAME.y, "x": FRAME.x, "g": ids}), tmp_path / "a.parquet")
    assert_six_labels(tmp_path)


def test_a_code_is_not_taken_for_the_level_of_its_number(write):
    fit = lsq.ols("y ~ C(g)", FRAME)
    np.testing.assert_array_equal(fit.predict(write("g\n1\n2.0\n")), fit.predict({"g": [1, 2]}))
    with pytest.raises(ValueError, match=r"the value '01'.* not among the model's levels"):
        fit.predict(write("g\n1\n01\n"))


@pytest.mark.parametrize("kind", ["csv", "parquet", "hive"])
@pytest.mark.parametrize("labels", ["-3 2 9 10 11 100", "2 9 9.5 10 10.25 100"])
def test_folds_go_forward_by_value(labels, kind, tmp_path):
    data = save(FRAME.assign(g=np.array(labels.split())[FRAME.g]), kind, tmp_path)
    fit, expected = (lsq.ols_cv("y ~ x", each, folds="g", split="forward") for each in (data, FRAME))
    np.testing.assert_allclose(fit.cv.mse, expected.cv.mse)


def test_folds_go_forward_by_date(tmp_path):
    days = np.array(["31/12/2019", "15/01/2020", "14/02/2020", "30/03/2020", "13/04/2020", "13/01/2021"])
    data = save(FRAME.assign(g=days[FRAME.g]), "csv", tmp_path)
    fit, expected = (lsq.ols_cv("y ~ x", each, folds="g", split="forward") for each in (data, FRAME))
    np.testing.assert_allclose(fit.cv.mse, expected.cv.mse)


@pytest.mark.parametrize("kind", ["parquet", "feather"])
@pytest.mark.parametrize(("first", "second"), [(int, str), (str, float), ("M8[s]", str), (int, "M8[s]")])
def test_a_key_of_two_kinds_is_refused_with_its_file(first, second, kind, tmp_path):
    getattr(FRAME.astype({"g": first}), f"to_{kind}")(tmp_path / f"a.{kind}")
    getattr(FRAME.astype({"g": second}), f"to_{kind}")(tmp_path / f"b.{kind}")
    for function, formula, options in (
        (lsq.ols, "y ~ x", {"cluster": "g"}),
        (lsq.ols_cv, "y ~ x", {"folds": "g"}),
        (lsq.ols, "y ~ C(g)", {}),
    ):
        with pytest.raises(
            ValueError, match=rf"'g' holds \w+ in the first file.*b\.{kind}'. Give the column one"
        ):
            function(formula, tmp_path, **options)


def test_integers_and_floats_are_joined(tmp_path):
    FRAME[:120].astype({"g": "int8"}).to_parquet(tmp_path / "a.parquet")
    FRAME[120:].astype({"g": float}).to_parquet(tmp_path / "b.parquet")
    assert_six_labels(tmp_path)


@pytest.mark.parametrize("count", [2, 80])
@pytest.mark.parametrize("types", [("f4", "f8"), ("f8", "f4")])
def test_labels_in_single_and_double_precision(types, count, tmp_path):
    def save_labels(labels):
        for number, rows in enumerate(np.array_split(np.arange(240), count)):
            frame = FRAME.assign(g=labels).astype({"g": types[number == count - 1]})
            frame.iloc[rows].to_parquet(tmp_path / f"{number}.parquet")

    save_labels(FRAME.g / 4)
    assert lsq.ols("y ~ x", tmp_path, cluster="g").n_clusters == 6
    save_labels((FRAME.g + 1) / 10)
    with pytest.raises(ValueError, match=rf"single precision .* such as 0\.\d in .*{count - 1}\.parquet"):
        lsq.ols("y ~ x", tmp_path, cluster="g")


def test_a_number_beside_its_own_text_is_refused_in_arrays_too():
    labels = pd.concat([FRAME.g[:120], FRAME.g[120:].astype(str)]).to_numpy()
    with pytest.raises(ValueError, match="both the number 0 and the text '0'"):
        lsq.ols(FRAME.x, FRAME.y, cluster=labels)
    with pytest.raises(ValueError, match=r"both the number 7\.0 and the text '7'"):
        united(np.array([6.0, 7.0]), np.array(["a", "7"], dtype=object))
    levels, places = united(np.array([6, 7]), np.array(["07", 6], dtype=object))
    assert (levels.tolist(), places.tolist()) == ([6, 7, "07"], [2, 0])


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_one_long_label_costs_only_its_own_length(kind, tmp_path):
    def peak_with(label):
        rows = np.arange(20_000)
        frame = pd.DataFrame({"x": rows % 7, "y": rows % 11})
        for name, count, places in (("many", 5000, {3}), ("few", 100, {3, 4})):
            frame[name] = [label if row in places else f"u{row % count}" for row in rows]
        getattr(frame, f"to_{kind}")(tmp_path / f"a.{kind}", index=False)
        tracemalloc.start()
        try:
            assert lsq.ols("y ~ x + few", tmp_path, cluster="many", threads=1).n_clusters == 5001
            lsq.ols_cv("y ~ x", tmp_path, folds="few", threads=1)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    short = peak_with("x")
    assert peak_with("x" * 150_000) < short + 5e6  # at that width, even the few labels would take 60 MB


@pytest.mark.parametrize(
    "labels", [pd.period_range("2023-11", periods=4, freq="M"), pd.Index([10**20 + i for i in range(4)])]
)
def test_periods_and_long_integers_in_a_frame(labels):
    x, y = np.random.default_rng(0).standard_normal((2, 24))
    plain = pd.DataFrame({"x": x, "y": y, "g": np.arange(24) % 4})
    frame = plain.assign(g=pd.Series(labels[plain.g]).mask(plain.index == 5))
    plain = plain.drop(5)
    fit = lsq.ols("y ~ C(g)", frame)
    assert fit.names == [f"C(g)[T.{label}]" for label in labels[1:]]
    assert fit.coef == pytest.approx(lsq.ols("y ~ C(g)", plain).coef, rel=1e-12)
    clustered = lsq.ols("y ~ x", frame, cluster="g")
    assert clustered.stderr == pytest.approx(lsq.ols("y ~ x", plain, cluster="g").stderr, rel=1e-12)
