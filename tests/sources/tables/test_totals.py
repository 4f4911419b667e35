"""A row of totals is refused wherever it stands, and a row that only resembles one is read."""

from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import lsq_scale as lsq
from lsq_scale._sources.tables import totals
from lsq_scale._sources.tables.base import Request
from lsq_scale._sources.tables.labelled_totals import OTHER, TOTAL
from lsq_scale._sources.tables.stretch import Labels, Stretch


def is_refused(rows, labels=()):
    """Search rows of numbers as one file."""
    spans = [Labels.of("shop", pa.array(labels))] if len(labels) else []
    values = np.array(np.transpose(rows), dtype=float, order="C")
    request = Request(uses={}, batch_rows=1, outer_files=("a.csv",))
    stretch = Stretch(
        values=values, labels=spans, number_of=int, index=0, last=True, path="a.csv", request=request
    )
    try:
        totals.FileSearch("a.csv", "Row").add(stretch)
    except ValueError as error:
        assert "row of totals" in str(error)
        return True
    return False


def shops(n):
    rng = np.random.default_rng(n)
    x = rng.integers(5, 60, n)
    return pd.DataFrame(
        {"shop": [f"s{i}" for i in range(n)], "x": x, "y": (3 * x + rng.normal(size=n)).round(2)}
    )


def summary(rows, label, how="sum"):
    return pd.DataFrame([{"shop": label, **rows[["x", "y"]].agg(how).round(2)}])


def assert_refused(frame, line, write, formula="y ~ x"):
    path = write(frame.to_csv(index=False))
    with pytest.raises(ValueError, match=f"Line {line} of .* row of totals.* read option totals to 'keep'"):
        lsq.ols(formula, path)
    fit = lsq.ols(formula, path, read_options={"totals": "keep"})
    assert fit.n_rows == len(fit.predict(path)) == len(frame)


@pytest.mark.parametrize("n", [6, 400])
@pytest.mark.parametrize("place", [0, 0.5, 1])
@pytest.mark.parametrize(
    "label", ["Total", " GRAND TOTAL:", "Summe", "Total (all shops)", "All", "Austria", ""]
)
def test_a_grand_total(label, place, n, write, small_batches):
    rows = shops(n)
    at = int(place * n)
    assert_refused(pd.concat([rows[:at], summary(rows, label), rows[at:]]), at + 2, write)


@pytest.mark.parametrize("size", [5, 150])
@pytest.mark.parametrize("label", ["Subtotal", "Total", "Region {} Total", "Region {}", ""])
def test_subtotals_below_their_rows(label, size, write, small_batches):
    groups = [shops(size + number) for number in range(3)]
    frame = pd.concat(
        [part for i, rows in enumerate(groups) for part in (rows, summary(rows, label.format(i)))]
    )
    assert_refused(frame, f"({size + 2}|{len(frame) + 1})", write)


@pytest.mark.parametrize("label", ["Total", "Sum of {}", "Region {}"])
def test_subtotals_above_their_rows(label, write):
    groups = [shops(5 + number) for number in range(3)]
    frame = pd.concat(
        [part for i, rows in enumerate(groups) for part in (summary(rows, label.format(i)), rows)]
    )
    assert_refused(frame, 2, write)


@pytest.mark.parametrize(
    ("label", "how"),
    [("Average", "mean"), ("Total", "mean"), ("Total", "median"), ("All", {"x": "mean", "y": "sum"})],
)
@pytest.mark.parametrize("count", [1, 4])
def test_rows_of_means(count, label, how, write):
    groups = [shops(7 + number) for number in range(count)]
    assert_refused(
        pd.concat([part for rows in groups for part in (rows, summary(rows, label, how))]), 9, write
    )


def test_small_whole_numbers_with_no_label(write):
    rows = pd.DataFrame({"x": [2, 1, 4, 3, 7], "y": [11, 9, 20, 14, 31]})
    assert_refused(pd.concat([rows, rows.sum().to_frame().T]), 7, write)
    parts = [part for each in (rows[:3], rows[1:]) for part in (each + 1, (each + 1).sum().to_frame().T)]
    assert_refused(pd.concat(parts), 10, write)


@pytest.mark.parametrize(("sizes", "line"), [((2, 3), 8), ((1, 4, 2), 11)])
def test_subtotals_of_short_runs_with_no_label(sizes, line, write):
    frame = pd.concat([part for rows in map(shops, sizes) for part in (rows, summary(rows, ""))])
    assert_refused(frame, line, write)


def test_a_last_total_that_includes_rows_which_the_file_lacks(write):
    rows = shops(20)
    assert_refused(pd.concat([rows[:15], summary(rows, "Total (all regions)")]), 17, write)


def test_a_level_that_is_the_total_of_the_others(write):
    men = shops(30).assign(shop="men")
    women = shops(31)[:30].assign(shop="women")
    both = (men[["x", "y"]] + women[["x", "y"]]).assign(shop="Total")
    for formula in ("y ~ x", "y ~ x + shop"):
        assert_refused(pd.concat([men, women, both]), 62, write, formula)
        assert_refused(
            pd.concat([men, women, both]).sort_index(kind="stable").iloc[:, ::-1], 4, write, formula
        )


@pytest.mark.parametrize(
    "names",
    [
        ("Total",),
        ("Good", "Average", "Poor"),
        ("All ages",),
        ("partial loss", "total loss"),
        ("Lee", "Sum", "Wong"),
        ("Sum 41", "a"),
    ],
)
def test_a_level_that_is_only_called_so(names, write):
    frame = shops(200)
    for labels in (
        np.random.default_rng(0).choice(names, 200),
        np.resize(names, 200),
        np.sort(np.resize(names, 200)),
    ):
        assert lsq.ols("y ~ x", write(frame.assign(shop=labels).to_csv(index=False))).n_rows == 200


def test_rows_that_only_resemble_totals(write):
    frame = shops(50)
    frame.loc[[3, 20, 49], "shop"] = ["Total Recall", "Mean Streets", "Summer, all year"]
    assert lsq.ols("y ~ x", write(frame.to_csv(index=False))).n_rows == 50
    for x in (
        [1, 2, 3, 6],
        [1, 1, 2, 3, 5, 8, 13, 21],
        [10, 20, 30, 60],
        np.arange(-9, 10) / 7,
        2 ** np.arange(30),
    ):
        assert lsq.ols("y ~ x", write("x,y\n" + "".join(f"{v},{2 * v}\n" for v in x))).n_rows == len(x)


def test_counts_do_not_add_up_by_chance():
    rng = np.random.default_rng(0)
    for _ in range(100):
        for x in (
            rng.integers(0, 20, 12),
            rng.integers(-20, 20, 40),
            rng.geometric(0.1, 12),
            rng.poisson(0.3, 40),
        ):
            assert not is_refused(np.column_stack([x + rng.integers(-2, 3, len(x)), x]))


@pytest.mark.parametrize("n", [9, 400])
@pytest.mark.parametrize("label", ["Median", "Std", "max", "Min:"])
def test_a_statistic_below_the_rows(label, n, write):
    rows = shops(n)
    assert_refused(pd.concat([rows, summary(rows, label, label.lower().strip(":"))]), n + 2, write)
    rows.loc[n - 1] = [label, 7, 150.0]
    assert lsq.ols("y ~ x", write(rows.to_csv(index=False))).n_rows == n


def test_the_block_that_pandas_describes_a_frame_with(write):
    rows = shops(30)
    assert_refused(pd.concat([rows, rows.describe().reset_index(names="shop")]), 32, write)


def test_a_last_row_that_sums_several_files(write, tmp_path):
    write(shops(5).to_csv(index=False), "a.csv")
    both = summary(pd.concat([shops(5), shops(6)]), "All")
    write(pd.concat([shops(6), both]).to_csv(index=False), "b.csv")
    with pytest.raises(ValueError, match=r"Line 8 of .*b\.csv' looks like a row of totals"):
        lsq.ols("y ~ x", tmp_path)


def test_a_last_total_that_one_heavy_row_draws_far_from_the_mean(write):
    rows = shops(20)
    people = np.where(rows.index == rows.x.argmax(), 200, 1)
    x, y = np.average(rows[["x", "y"]], axis=0, weights=people).round(1)
    assert_refused(pd.concat([rows, pd.DataFrame([{"shop": "Total", "x": x, "y": y}])]), 22, write)


@pytest.mark.parametrize("word", f"{TOTAL}|{OTHER}".split("|"))
def test_every_word_is_searched_for(word, write):
    rows = shops(8)
    assert_refused(pd.concat([rows, summary(rows, word.title(), "mean")]), 10, write)


@pytest.mark.parametrize("kind", ["parquet", "feather", "dta"])
@pytest.mark.parametrize(("label", "how"), [("All", "mean"), ("", "sum"), ("Total", "max"), ("Std", "std")])
def test_totals_in_other_formats(label, how, kind, tmp_path):
    path = tmp_path / f"report.{kind}"
    rows = shops(20)

    def fit(frame, **options):
        getattr(frame.reset_index(drop=True), f"to_{kind.replace('dta', 'stata')}")(path)
        return lsq.ols("y ~ x", path, read_options=options)

    report = pd.concat([rows, summary(rows, label, how)])
    with pytest.raises(ValueError, match=r"Row 21 of .* row of totals"):
        fit(report)
    assert fit(report, totals="keep").n_rows == 21
    assert fit(rows.assign(shop=["Sum", "Eni", "Average", "BP"] * 5)).n_rows == 20


@pytest.mark.parametrize("kind", ["parquet", "feather", "dta"])
@pytest.mark.parametrize(
    ("label", "how", "step", "row"), [("Total", "sum", 1, 21), ("", "sum", -1, 1), ("Average", "mean", 1, 21)]
)
def test_a_total_in_one_small_file_amid_others(label, how, step, row, kind, tmp_path):
    frames = [shops(19), pd.concat([shops(20), summary(shops(20), label, how)])[::step], shops(21)]
    for number, frame in enumerate(frames):
        save = getattr(frame.reset_index(drop=True), f"to_{kind.replace('dta', 'stata')}")
        save(tmp_path / f"{number}.{kind}")
    with pytest.raises(ValueError, match=rf"Row {row} of .*1\.{kind}' looks like a row of totals"):
        lsq.ols("y ~ x", tmp_path)
    assert lsq.ols("y ~ x", tmp_path, read_options={"totals": "keep"}).n_rows == 61


@pytest.mark.parametrize("kind", ["parquet", "feather"])
def test_a_total_at_the_end_of_a_large_file(kind, tmp_path):
    path = tmp_path / f"large.{kind}"
    rows = pd.DataFrame(np.random.default_rng(0).random((20_000, 2)), columns=["x", "y"])
    write = {"parquet": {"row_group_size": 5000}, "feather": {"chunksize": 5000}}[kind]

    def fit(last, **options):
        getattr(pd.concat([rows, last.to_frame().T], ignore_index=True), f"to_{kind}")(path, **write)
        return lsq.ridge_cv("y ~ x", path, [0.0], read_options=options)

    with pytest.raises(ValueError, match=r"Row 20,001 of .* row of totals"):
        fit(rows.sum())
    assert fit(rows.sum(), totals="keep").n_rows == fit(1.5 * rows.sum()).n_rows == 20_001


@pytest.mark.parametrize(
    ("kind", "size", "above"),
    [("parquet", 40, False), ("parquet", 7000, True), ("feather", 7000, False), ("stata", 40, True)],
)
def test_subtotals_within_a_large_file(kind, size, above, tmp_path):
    path = tmp_path / f"large.{kind.replace('stata', 'dta')}"
    rows = pd.DataFrame(np.random.default_rng(0).random((21_000, 2)), columns=["x", "y"])
    rows.index //= size
    parts = [rows, rows.groupby(level=0).sum()]
    frame = pd.concat(parts[::-1] if above else parts).sort_index(kind="stable").reset_index(drop=True)
    getattr(frame, f"to_{kind}")(path)
    with pytest.raises(ValueError, match="row of totals") as caught:
        lsq.ols("y ~ x", path)
    row = int(str(caught.value).split()[1].replace(",", ""))
    assert row % (size + 1) == (1 if above else 0)


@pytest.mark.parametrize(("kind", "n"), [("csv", 60), ("parquet", 60), ("parquet", 20_000)])
@pytest.mark.parametrize("layout", ["below", "above", "shuffled", "lone"])
def test_a_rollup_without_labels(layout, kind, n, tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).random((n, 2)).round(4), columns=["x", "y"])
    subtotals = rows.groupby(rows.index % 4).sum()
    total = rows.sum().to_frame().T
    parts = {
        "below": [rows, subtotals],
        "above": [subtotals, rows],
        "shuffled": [rows[:9], subtotals[:2], total, subtotals[2:], rows[9:]],
        "lone": [rows[: n // 2], total, rows[n // 2 :]],
    }
    path = tmp_path / f"rollup.{kind}"
    getattr(pd.concat(parts[layout]), f"to_{kind}")(path, index=False)
    with pytest.raises(ValueError, match="row of totals"):
        lsq.ols("y ~ x", path)


def test_a_long_trend_is_not_read_again(tmp_path, monkeypatch):
    monkeypatch.setattr(totals.FileSearch, "add", lambda *_: pytest.fail("searched"))
    x = np.arange(50_000.0)[::-1]
    pd.DataFrame({"x": x, "y": 3 * x + x % 7}).to_parquet(tmp_path / "a.parquet")
    assert lsq.ols("y ~ x", tmp_path).n_rows == 50_000


def test_round_sums_of_small_counts(write):
    rows = pd.DataFrame({"shop": list("abcdef"), "x": [1, 2, 1, 3, 2, 1], "y": [3, 4, 2, 5, 4, 2]})
    assert_refused(pd.concat([rows, summary(rows, "合計")]), 8, write)


@pytest.mark.parametrize("label", ["Total", "  total:", '"* Total *"', "Grand Total"])
def test_a_lone_label_deep_in_a_file(label, write, small_batches):
    lines = shops(400).to_csv(index=False).splitlines(keepends=True)
    x, y = shops(400)[["x", "y"]][190:200].sum()
    lines.insert(201, f"{label},{x:.0f},{y:.2f}\n")
    with pytest.raises(ValueError, match=r"Line 202 .* has the label of one"):
        lsq.ols("y ~ x", write("".join(lines)))


def sales(rng, n, decimals=2):
    """Two skewed columns that go together."""
    return np.exp(4 + rng.normal(size=(n, 1)) + 0.6 * rng.normal(size=(n, 2))).round(decimals)


SUMMARIES = {
    "sums": lambda rows: rows.sum(axis=0),
    "sums before rounding": lambda rows: rows.sum(axis=0) + 0.01,
    "means": lambda rows: rows.mean(axis=0).round(2),
    "a sum and a mean": lambda rows: [rows[:, 0].sum(), rows[:, 1].mean().round(2)],
    "a sum and a ratio": lambda rows: [rows[:, 0].sum(), rows[:, 1].sum() / rows[:, 0].sum()],
}


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("how", SUMMARIES)
def test_unlabelled_subtotals_of_random_groups(how, dtype):
    rng = np.random.default_rng(0)
    for sizes, step, grand, bare in product([(2, 6), (5, 40), (200, 400)], [1, -1], [0, 1], [0, 1]):
        groups = [sales(rng, n) for n in rng.integers(*sizes, 6)]
        parts = [part for rows in groups[bare:] for part in (rows, [SUMMARIES[how](rows)])]
        parts = groups[:bare] + parts + grand * [[SUMMARIES[how](np.vstack(groups))]]
        assert is_refused(np.vstack(parts)[::step].astype(dtype)), (sizes, step, grand, bare)


def test_a_lone_subtotal_amid_the_rows_and_subtotals_of_either_sign():
    rng = np.random.default_rng(0)
    for _ in range(10):
        rows = sales(rng, 300)
        assert is_refused(np.insert(rows, 140, rows[100:140].sum(axis=0), axis=0))
        groups = np.split(rng.normal(size=(40, 2)).round(3), [6, 10, 25])
        assert is_refused(np.vstack([part for rows in groups for part in (rows, rows.sum(axis=0))]))


def test_the_peak_of_heavy_tailed_counts_is_no_total():
    """Some run of small counts adds up to it in one case of five, and the next rows may do so too."""
    x = np.floor(np.random.default_rng(0).pareto(1.2, 20_000)) + 1
    for seed in range(6):
        rows = np.column_stack([x, 3 * x + np.random.default_rng(seed).poisson(1, len(x))])
        rows[4988:5000] = 2 * [[4, 13], [9, 28], [5, 16], [7, 22], [3, 9], [28, 88]]
        rows[15_000] = [x[5000:15_000].sum(), 3 * x[5000:15_000].sum() + 1]
        rows[2000] = [20_000, 60_001]
        assert not is_refused(rows)


def test_the_first_rows_of_heavy_tailed_counts_are_no_block_of_subtotals():
    for seed in range(85, 100):
        rng = np.random.default_rng(seed)
        x = np.floor(rng.pareto(1.2, 20_000)) + 1
        assert not is_refused(np.column_stack([x, 3 * x + rng.poisson(1, len(x))]))


def test_values_with_many_digits_that_add_up_by_their_nature():
    rng = np.random.default_rng(0)
    for n in [8, 40, 1000] * 8:
        counts = rng.poisson(3, (n, 2))
        sparse = rng.normal(size=(n, 4)) * (rng.random((n, 4)) < 0.1)
        for rows in (counts * [19.99, 1 / 7], np.log1p(counts), (counts - 3.07) / 1.7312, sparse):
            assert not is_refused(rows)
    assert not is_refused(np.linspace(0, 1, 7)[:, None] ** [1, 3])  # 3³ + 4³ + 5³ = 6³


@pytest.mark.parametrize(
    ("kind", "n", "size", "label"),
    [
        ("parquet", 3000, 3000, "Average"),
        ("parquet", 3000, 30, None),
        ("parquet", 300_000, 300_000, "Mean"),
        ("parquet", 30_000, 30, "Average"),
        ("feather", 30_000, 5000, "All"),
    ],
)
@pytest.mark.parametrize("step", [1, -1])
def test_means_in_a_file_whose_text_is_not_read_at_first(step, kind, n, size, label, tmp_path):
    rows = pd.DataFrame(sales(np.random.default_rng(n), n), columns=["x", "y"])
    rows.index //= size
    means = rows.groupby(level=0).mean().round(2)
    frame = pd.concat([rows.assign(shop="a"), means.assign(shop=label)]).sort_index(kind="stable")[::step]
    path = tmp_path / f"means.{kind}"
    options = {"row_group_size": 2**17} if kind == "parquet" else {}
    getattr(frame.reset_index(drop=True), f"to_{kind}")(path, **options)
    with pytest.raises(ValueError, match="row of totals") as caught:
        lsq.ols("y ~ x", path)
    row = int(str(caught.value).split()[1].replace(",", ""))
    assert frame.shop.iloc[row - 1] != "a"


def test_any_numbers_and_labels_are_searched_without_a_fault():
    rng = np.random.default_rng(0)
    numbers = [0.0, 1.0, 2.0, -1.5, 0.1, np.nan, np.inf, 1e308, -1e308, 5e-324]
    outcomes = set()
    for n in [1, 2, 3, 5, 70] * 30:
        rows = rng.choice(rng.choice(numbers, 3), (n, rng.integers(1, 5)))
        labels = rng.choice(rng.choice(["a", "b", "Total", "Total sales", "Mean", "Std"], 2), n)
        outcomes.add(is_refused(rows, labels))
    assert outcomes == {True, False}


def test_the_mean_of_a_large_sorted_file(tmp_path):
    rows = pd.DataFrame(sales(np.random.default_rng(0), 60_000), columns=["x", "y"])
    rows[:30_000] += 100
    frame = pd.concat([rows.assign(shop="a"), rows.mean().to_frame().T.assign(shop="Average")])
    frame.to_parquet(tmp_path / "a.parquet", index=False)
    with pytest.raises(ValueError, match=r"Row 60,001 of .* row of totals"):
        lsq.ols("y ~ x", tmp_path)


def test_a_weighted_mean_is_found_by_its_label_in_a_stored_file_of_thousands_of_rows(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(50, 10, (3000, 2)).round(1), columns=["x", "y"])
    mean = np.average(rows, axis=0, weights=np.exp(rows.sum(axis=1) / 35)).round(1)
    frame = pd.concat([rows.assign(shop="a"), pd.DataFrame([mean], columns=["x", "y"]).assign(shop="Total")])
    frame.to_parquet(tmp_path / "a.parquet", index=False)
    with pytest.raises(ValueError, match=r"Row 3,001 of .* row of totals"):
        lsq.ols("y ~ x", tmp_path)
