"""A label is enough to refuse a row whose numbers show nothing, in every format."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from pyarrow import feather

import lsq_scale as lsq
from lsq_scale._sources.tables import Hints, open_table, parquet, parquet_labels
from lsq_scale._sources.tables.base import Request

WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path, index=False, row_group_size=2**14),
    "feather": lambda frame, path: frame.to_feather(path, chunksize=2**13),
    "dta": lambda frame, path: frame.to_stata(path, write_index=False),
}
every_format = pytest.mark.parametrize("kind", WRITERS)


def table(n, shops=("a", "b", "c"), seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(50, 10, n).round(3)
    return pd.DataFrame({"shop": np.resize(shops, n), "x": x, "y": (2 * x + rng.normal(size=n)).round(3)})


def relabelled(frame, row, label):
    frame = frame.copy()
    frame.loc[row, "shop"] = label
    return frame


def saved(frame, path):
    path.parent.mkdir(exist_ok=True)
    WRITERS[path.suffix[1:]](frame.reset_index(drop=True), path)
    return path


def assert_refused(path, row, formula="y ~ x", **options):
    place = f"Line {row + 2:,}" if path.suffix == ".csv" else f"Row {row + 1:,}"
    with pytest.raises(ValueError, match=f"{place} of .* totals.* column 'shop'.* 'keep'"):
        lsq.ols(formula, path, **options)


def assert_fits(path, rows, **options):
    fit = lsq.ols("y ~ x", path, **options)
    assert fit.n_rows == len(rows)
    assert_allclose(fit.coef, np.polyfit(rows.x, rows.y, 1)[:1], rtol=1e-10)


@every_format
@pytest.mark.parametrize("n", [9, 40_000])
@pytest.mark.parametrize("label", ["Total", " (SUB-TOTAL) "])
def test_the_word_alone_amid_the_rows(label, n, kind, tmp_path):
    frame = relabelled(table(n), n // 2, label)
    path = saved(frame, tmp_path / f"a.{kind}")
    assert_refused(path, n // 2)
    assert_refused(path, n // 2, "y ~ x + shop")
    assert_fits(path, frame, read_options={"totals": "keep"})
    assert len(lsq.ols("y ~ x", frame).predict(path)) == n


@every_format
def test_the_word_alone_in_a_small_file_amid_others(kind, tmp_path):
    for number in range(12):
        saved(table(30, seed=number), tmp_path / f"{number}.{kind}")
    assert lsq.ols("y ~ x", tmp_path).n_rows == 360
    saved(relabelled(table(30), 11, "Total"), tmp_path / f"5.{kind}")
    with pytest.raises(ValueError, match=rf"(Line 13|Row 12) of .*5\.{kind}' looks like a row of totals"):
        lsq.ols("y ~ x", tmp_path)


@every_format
def test_a_declared_category(kind, tmp_path):
    frame = relabelled(table(20_000), 9000, "Total").astype({"shop": "category"})
    assert_refused(saved(frame, tmp_path / f"a.{kind}"), 9000)
    others = frame.drop(9000)
    assert_fits(saved(others, tmp_path / f"b.{kind}"), others)


def test_a_heading_without_numbers_is_no_total(write):
    assert lsq.ols("y ~ x", write("shop,x,y\na,1,2\nTotal,,\nb,2,5\nc,4,7\n")).n_dropped == 1


@every_format
@pytest.mark.parametrize("n", [12, 20_000])
@pytest.mark.parametrize("label", ["All", "National average", "Total (all shops)", "UK total"])
def test_a_lone_label_at_an_end(label, n, kind, tmp_path):
    for row in (0, n - 1):
        assert_refused(saved(relabelled(table(n), row, label), tmp_path / f"{row}.{kind}"), row)
    frame = relabelled(table(n), n // 3, label)
    assert_fits(saved(frame, tmp_path / f"amid.{kind}"), frame)


@every_format
@pytest.mark.parametrize("label", ["{} Total", "Total for {}", "Summe {}"])
@pytest.mark.parametrize("repeats", [True, False])
def test_subtotals_that_name_their_groups(repeats, label, kind, tmp_path):
    shops = [
        shop
        for region in ("North", "East", "South")
        for shop in (region, *3 * [region if repeats else ""], label.format(region))
    ]
    assert_refused(saved(table(17, [*shops, "West", "West"]), tmp_path / f"a.{kind}"), 4)


@pytest.mark.parametrize("step", [1, -1])
def test_weighted_means_that_lie_within_their_groups(step, tmp_path):
    frame = table(90, ["men", "women", "All"])
    share = np.random.default_rng(0).uniform(0.05, 0.3, (30, 1))
    values = frame[["x", "y"]].to_numpy()
    frame.loc[2::3, ["x", "y"]] = (share * values[::3] + (1 - share) * values[1::3]).round(3)
    assert_refused(saved(frame[::step], tmp_path / "a.csv"), 2 if step == 1 else 0)


@pytest.mark.parametrize(("label", "size"), [("Total sales", 5), ("Sum", 5), ("Average", 40)])
def test_a_few_weighted_means_of_which_one_ends_the_file(label, size, tmp_path):
    frame = table(4 * (size + 1), [*size * ["a"], label])
    weights = np.random.default_rng(0).uniform(1, 3, size)
    for row in frame.index[size :: size + 1]:
        frame.loc[row, ["x", "y"]] = np.average(frame[["x", "y"]][row - size : row], 0, weights)
    assert_refused(saved(frame, tmp_path / "a.csv"), size)


def test_a_middling_grade_is_read(tmp_path):
    frame = table(90, ["Poor", "Average", "Good"])
    frame[["x", "y"]] += np.resize([0, 100, 200], 90)[:, None]
    assert_fits(saved(frame, tmp_path / "a.csv"), frame)


@every_format
@pytest.mark.parametrize("n", [30, 20_000])
def test_a_column_of_nothing_but_totals_is_read(n, kind, tmp_path):
    frames = [table(n, ["Total"], seed) for seed in range(3)]
    for number, frame in enumerate(frames):
        saved(frame, tmp_path / f"{number}.{kind}")
    assert_fits(tmp_path, pd.concat(frames))


@every_format
@pytest.mark.parametrize("levels", [("Total", "men", "women"), ("men", "Total", "women")])
def test_a_file_for_each_level(levels, kind, tmp_path):
    frames = {level: table(30, [level], seed) for seed, level in enumerate(levels)}
    for number, frame in enumerate(frames.values()):
        saved(frame, tmp_path / f"{number}.{kind}")
    with pytest.raises(ValueError, match=r"totals.* column 'shop'"):
        lsq.ols("y ~ x", tmp_path)
    assert_fits(tmp_path, frames["Total"], where="shop == 'Total'")
    assert_fits(tmp_path, pd.concat([frames["men"], frames["women"]]), where="shop != 'Total'")
    with pytest.raises(ValueError, match=r"totals.* column 'shop'"):
        lsq.ols("y ~ x", tmp_path, where="shop != 'men'")


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_folder_for_each_level(kind, tmp_path):
    frames = {level: table(30, seed=seed) for seed, level in enumerate(["Total", "men", "women"])}
    for level, frame in frames.items():
        saved(frame, tmp_path / f"sex={level}" / f"a.{kind}")
    for where in (None, "sex != 'men'", "x > 40"):
        with pytest.raises(ValueError, match=r"folder sex=Total of .* looks like one of totals"):
            lsq.ols("y ~ x", tmp_path, where=where)
    assert_fits(tmp_path, pd.concat(frames.values()), read_options={"totals": "keep"})
    assert_fits(tmp_path, frames["Total"], where="sex == 'Total'")
    assert_fits(tmp_path / "sex=Total", frames["Total"])
    assert_fits(tmp_path, frames["men"], where="sex == 'men'")


@every_format
@pytest.mark.parametrize("n", [30, 18_000])
@pytest.mark.parametrize("label", ["Total", "All", "Total sales"])
def test_where_parts_sums_from_their_rows(label, n, kind, tmp_path):
    frame = table(n, ["east", "west", label])
    values = frame[["x", "y"]].to_numpy()
    frame.loc[2::3, ["x", "y"]] = values[::3] + values[1::3]
    path = saved(frame, tmp_path / f"a.{kind}")
    for where in (f"shop != '{label}'", "shop in ['east', 'west']", f"not shop == '{label}'"):
        assert_fits(path, frame[frame.shop != label], where=where)
    if label != "Total sales":
        assert_fits(path, frame[frame.shop == label], where=f"shop == '{label}'")
    for where in ("shop != 'west'", "x > 45"):
        with pytest.raises(ValueError, match="row of totals"):
            lsq.ols("y ~ x", path, where=where)


@every_format
def test_where_leaves_the_totals_of_another_column(kind, tmp_path):
    frame = table(60).assign(sex=np.resize(["men", "Total"], 60))
    path = saved(relabelled(frame, 31, "Total").iloc[:, [3, 0, 1, 2]], tmp_path / f"a.{kind}")
    assert_refused(path, 31, where="sex == 'Total'")
    assert_fits(path, frame[::2], where="sex != 'Total'")


@pytest.mark.parametrize(
    "options",
    [
        *({"compression": codec} for codec in ("none", "snappy", "gzip", "brotli", "zstd", "lz4")),
        {"data_page_version": "2.0", "write_page_checksum": True, "write_page_index": True},
        {"write_statistics": False},
    ],
    ids=str,
)
def test_parquet_is_cleared_by_its_dictionaries(options, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_PART_ROWS", 5000)
    path = tmp_path / "a.parquet"
    frame = table(30_000, ["Aachen", "", "é" * 200, None, "Summerville", "Zwickau"])

    def columns_read(frame):
        nested = frame.assign(place=[{"a": 1, "b": "c"}] * len(frame)).iloc[:, ::-1]
        pq.write_table(pa.Table.from_pandas(nested), path, row_group_size=5000, **options)
        request = Request(uses={"x": "number"}, batch_rows=5000, labels="likely")
        parts = open_table(path, Hints())._first.parts(request)
        return [list(batch.columns) for part in parts for batch in part.batches(request)]

    assert columns_read(frame) == 6 * [["x"]]
    assert columns_read(relabelled(frame, 12_345, "Total")) == 2 * [["x"]] + [["x", "shop"]] + 3 * [["x"]]
    assert_refused(path, 12_345)


@pytest.mark.parametrize(
    "save",
    [
        lambda frame, path: frame.to_parquet(path, use_dictionary=False),
        lambda frame, path: frame.to_parquet(path, dictionary_pagesize_limit=1000),
        lambda frame, path: pl.from_pandas(frame).write_parquet(path),
    ],
)
@pytest.mark.parametrize(("n", "first", "last"), [(20_000, "A", "Z"), (100_000, "s", "s")])
def test_parquet_with_a_label_among_distinct_values(n, first, last, save, tmp_path):
    frame = table(n, [f"{(first, last)[row % 2]}{row}" for row in range(n)])
    save(frame, tmp_path / "a.parquet")
    assert_fits(tmp_path / "a.parquet", frame)
    save(relabelled(frame, 12_345, "Total"), tmp_path / "b.parquet")
    assert_refused(tmp_path / "b.parquet", 12_345)


@pytest.mark.parametrize("use_dictionary", [True, False])
def test_parquet_with_subtotals_among_many_names(use_dictionary, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_labels, "_LARGE_TABLE", 0)
    frame = table(60_000, [f"{'AZ'[row % 2]} school number {row}" for row in range(60_000)])
    relabelled(frame, frame.index[700::900], "Total").to_parquet(
        tmp_path / "a.pq", use_dictionary=use_dictionary
    )
    assert_refused(tmp_path / "a.pq", 700)


def test_a_read_that_ends_early_clears_no_later_rows(tmp_path):
    path = saved(relabelled(table(40_000), 30_000, "Total"), tmp_path / "a.feather")
    reader = open_table(path, Hints()).select(Request(uses={"x": "number", "y": "number"}, batch_rows=2**13))
    (part,) = reader._parts
    first, *_ = part.batches(reader._request)
    first.read()
    with pytest.raises(ValueError, match="Row 30,001 of"):
        list(reader.stored(threads=1))


@every_format
def test_where_hides_no_further_total_by_taking_some_of_its_parts(kind, tmp_path):
    cube = np.random.default_rng(0).normal(50, 10, (20, 2, 3, 2)).round(2)
    for axis in (1, 2):
        cube = np.concatenate([cube, cube.sum(axis, keepdims=True)], axis)
    levels = [range(20), ["men", "women", "Total"], ["young", "mid", "old", "All"]]
    index = pd.MultiIndex.from_product(levels, names=["year", "sex", "shop"])
    frame = pd.DataFrame(cube.reshape(-1, 2), index, ["x", "y"]).reset_index()
    path = saved(frame, tmp_path / f"a.{kind}")
    assert_refused(path, 3, where="sex == 'men' and shop != 'young'")
    assert_refused(path, 11, where="sex == 'Total' and shop != 'young'")
    for where in ("sex == 'men' and shop in ['mid', 'old']", "sex == 'Total' and shop == 'All'"):
        assert_fits(path, frame.query(where), where=where)


def test_where_hides_no_total_without_a_label(tmp_path):
    frame = table(30, ["east", "west", "Austria"]).assign(year=[f"Y{row // 3}" for row in range(30)])
    values = frame[["x", "y"]].to_numpy()
    frame.loc[2::3, ["x", "y"]] = values[::3] + values[1::3]
    path = saved(frame, tmp_path / "a.csv")
    for where in ("year != 'Y9'", "shop != 'west' and year != 'Y9'"):
        with pytest.raises(ValueError, match="sums up other rows"):
            lsq.ols("y ~ x", path, where=where)


@every_format
def test_a_rollup_of_weighted_means(kind, tmp_path):
    rng = np.random.default_rng(0)
    shops = table(1200, [f"s{number}" for number in range(40)]).assign(region=np.repeat(range(30), 40))
    weights = pd.Series(rng.uniform(1, 3, 1200))

    def mean(rows):
        return rows[["x", "y"]].apply(np.average, weights=weights[rows.index]).to_frame().T

    parts = [part for _, rows in shops.groupby("region") for part in (mean(rows).assign(shop="All"), rows)]
    assert_refused(saved(pd.concat(parts)[["shop", "x", "y"]], tmp_path / f"a.{kind}"), 0)
    grand = pd.concat([shops, mean(shops)])[["shop", "x", "y"]]
    assert_refused(saved(grand, tmp_path / f"b.{kind}"), 1200)
    assert lsq.ols("y ~ x + shop", tmp_path / f"b.{kind}").n_dropped == 1


@every_format
@pytest.mark.parametrize("label", ["All", None])
def test_the_subtotals_of_a_rollup_whose_grand_total_is_left_out(label, kind, tmp_path):
    frame = table(25, ["a", "b", "c", label]).assign(region=[f"r{row // 4}" for row in range(24)] + [label])
    frame.loc[24, ["shop", "x", "y"]] = [label, frame.x.mean() + 0.1, frame.y.mean() + 0.1]
    path = saved(frame, tmp_path / f"a.{kind}")
    assert_refused(path, 3, where="region != 'All'")
    assert_fits(path, frame[frame.shop.isin(["a", "b", "c"])], where="shop != 'All'")


def test_an_empty_cell_in_the_first_row_is_no_total(tmp_path):
    frame = table(200).assign(city="Graz", time=range(200))[["time", "shop", "city", "x", "y"]]
    frame.loc[0, ["x", "y"]] = frame[["x", "y"]].mean() + 0.1
    for gaps in (["time"], ["shop"], ["time", "city"]):
        gappy = frame.mask(np.outer(frame.index == 0, frame.columns.isin(gaps)))
        assert_fits(saved(gappy, tmp_path / "a.csv"), frame)
    frame.loc[0] = [0, None, None, 57.0, 114.0]
    assert_fits(saved(frame, tmp_path / "a.csv"), frame)


@pytest.mark.parametrize("n", [9, 900])
@pytest.mark.parametrize(
    "label",
    [
        "Total\u00a0",
        "\tTotal",
        "Grand-Total",
        "Grand  Total",
        "GrandTotal",
        "grand_total",
        "[Total]",
        "- Totaux -",
    ],
)
def test_other_spellings(label, n, tmp_path):
    frame = relabelled(table(n, ["Totally", "Subtropical", "Lotto"]), 4, label)
    assert_refused(saved(frame, tmp_path / "a.csv"), 4)


def test_csv_with_labels_among_many_numbers(tmp_path):
    frame = relabelled(table(9), 4, "Total")
    numbers = pd.DataFrame(np.ones((9, 17))).add_prefix("n")
    assert_refused(saved(pd.concat([numbers, frame, numbers.add_prefix("m")], axis=1), tmp_path / "a.csv"), 4)
    years = relabelled(table(400, ["2019", "2020"]), 300, "Total").assign(a="AT", b="E", c="W")
    assert_refused(saved(years[["a", "b", "c", "shop", "x", "y"]], tmp_path / "b.csv"), 300)
    assert_refused(
        saved(years[["a", "b", "c", "x", "y", "shop"]], tmp_path / "c.csv"), 300, "y ~ x + C(shop)"
    )


def test_parquet_whose_categories_change(tmp_path):
    frames = (table(20_000, ["A", "z"]), table(1, ["Total"]), table(30, ["A", "z"], seed=1))
    tables = [pa.Table.from_pandas(frame.astype({"shop": "category"})) for frame in frames]
    pq.write_table(pa.concat_tables(tables), tmp_path / "a.parquet")
    assert_refused(tmp_path / "a.parquet", 20_000)


@pytest.mark.parametrize("options", [{"use_dictionary": False}, {"row_group_size": 5000}], ids=str)
def test_parquet_with_many_bytes_of_names(options, tmp_path):
    frame = table(150_000, [f"{'AZ'[number % 2]} county {number}" for number in range(3000)])
    relabelled(frame, 100_000, "Total").to_parquet(tmp_path / "a.parquet", **options)
    assert_refused(tmp_path / "a.parquet", 100_000)


@pytest.mark.parametrize("spelling", ["user{}", "s{}", "{}", "{0}c0ffee-{0:024x}"])
def test_parquet_is_spared_its_ids(spelling, tmp_path):
    table(100_000, list(map(spelling.format, range(100_000)))).to_parquet(tmp_path / "a.parquet")
    request = Request(uses={"x": "number"}, batch_rows=2**17, labels="sampled", table_bytes=10**9)
    (batch,) = open_table(tmp_path, Hints())._first.whole().batches(request)
    assert list(batch.columns) == ["x"]


def test_a_large_table_is_spared_its_names_but_not_its_levels(tmp_path):
    names = [
        f"{'AZ'[row % 2]} {number}" for row, number in enumerate(np.random.default_rng(0).permutation(10**5))
    ]
    table(10**5, names).assign(sex="M").to_parquet(
        tmp_path / "a.parquet", use_dictionary=False, write_statistics=False
    )
    for size, columns in ((10**7, ["x", "shop", "sex"]), (10**9, ["x", "sex"])):
        request = Request(uses={"x": "number"}, batch_rows=2**17, labels="likely", table_bytes=size)
        (batch,) = open_table(tmp_path, Hints())._first.whole().batches(request)
        assert list(batch.columns) == columns


@pytest.mark.parametrize("n", [9, 40_000])
@pytest.mark.parametrize("dtype", [pa.string(), pa.large_binary()])
@pytest.mark.parametrize("save", [pq.write_table, feather.write_feather])
def test_text_in_another_encoding_that_is_not_in_use(save, dtype, n, tmp_path):
    frame = table(n, ["München", "All Saints", "Köln"])

    def path(frame):
        cells = pa.array(frame.shop.str.encode("latin-1"), pa.binary() if dtype == pa.string() else dtype)
        save(pa.Table.from_pandas(frame).set_column(0, "shop", cells.view(dtype)), tmp_path / "a")
        return tmp_path / "a"

    assert_fits(path(frame), frame)
    assert_refused(path(relabelled(frame, 4, "Total")), 4)


def test_the_value_labels_of_stata(tmp_path):
    frame = relabelled(table(30, [1, 2, 3]), 11, 99)
    path = tmp_path / "a.dta"
    frame.to_stata(path, write_index=False, value_labels={"shop": {99: "Total"}})
    for options in ({"formula": "y ~ x + C(shop)"}, {"cluster": "shop"}, {"where": "shop > 1"}):
        assert_refused(path, 11, **options)
    named = relabelled(table(30), 11, "Total").astype({"shop": "category"})
    assert_fits(saved(named, path), named.drop(11), where="shop != 'Total'")


@every_format
def test_nothing_but_totals_after_an_empty_file(kind, tmp_path):
    frame = table(30, ["Total"])
    saved(frame[:0], tmp_path / f"0.{kind}")
    saved(pd.concat([frame, pd.DataFrame({"shop": ["Source: a survey"]})]), tmp_path / f"1.{kind}")
    if kind == "parquet":  # whose bounds do not show that the note has no numbers
        saved(frame, tmp_path / f"1.{kind}")
    assert_fits(tmp_path, frame)


@every_format
def test_the_only_label_of_a_column_is_blamed(kind, tmp_path):
    frame = relabelled(table(30, [""]), 29, "Total")
    assert_refused(saved(frame.mask(frame == ""), tmp_path / f"a.{kind}"), 29)


def test_a_folder_called_all(tmp_path):
    for seed, folder in enumerate(["sex=All", "sex=men", "currency=ALL", "currency=EUR"]):
        (tmp_path / folder[:3]).mkdir(exist_ok=True)
        saved(table(30, seed=seed), tmp_path / folder[:3] / folder / "a.csv")
    assert lsq.ols("y ~ x", tmp_path / "cur").n_rows == 60
    with pytest.raises(ValueError, match="folder sex=All"):
        lsq.ols("y ~ x", tmp_path / "sex")


def sums_of(rows, **labels):
    return pd.DataFrame([{**labels, **rows[["x", "y"]].sum().round(3)}])


@pytest.mark.parametrize("kind", ["csv", "parquet", "feather"])
@pytest.mark.parametrize(("size", "label"), [(30, None), (50_000, "Total sales")])
def test_where_hides_no_subtotal_by_choosing_its_group(size, label, kind, tmp_path):
    groups = [table(size, seed=seed).assign(region=region) for seed, region in enumerate("ABC")]
    parts = [part for rows in groups for part in (rows, sums_of(rows, region=rows.region[0], shop=label))]
    path = saved(pd.concat([*parts, sums_of(pd.concat(groups))]), tmp_path / f"a.{kind}")
    for where in (None, "region == 'A'", "region == 'B'", "region != 'A'"):
        with pytest.raises(ValueError, match="row of totals"):
            lsq.ols("y ~ x", path, where=where)


def test_where_bars_a_label_only_as_it_is_stored(tmp_path):
    frame = relabelled(table(30), 11, "Total ")
    assert_fits(saved(frame, tmp_path / "a.csv"), frame.drop(11), where="shop != 'Total'")
    assert_refused(saved(frame, tmp_path / "a.parquet"), 11, where="shop != 'Total'")
    assert_refused(tmp_path / "a.csv", 11, where="shop != 'Total' or x > 0")
    assert_fits(tmp_path / "a.csv", frame.drop(11), where="not (shop == 'Total' or x < 0)")


def test_a_total_in_a_batch_of_its_own(tmp_path):
    rows = table(40_000)
    feather.write_feather(pd.concat([sums_of(rows, shop="Austria"), rows], ignore_index=True), tmp_path / "a")
    with pytest.raises(ValueError, match=r"Row 1 of .* sums up"):
        lsq.ols("y ~ x", tmp_path / "a")


@pytest.mark.parametrize("kind", ["parquet", "feather"])
def test_a_common_level_in_a_last_batch_of_one_row(kind, tmp_path):
    frame = relabelled(table(2**17 + 1, ["Good", "Average", "Poor"]), 2**17, "Average")
    assert_fits(saved(frame, tmp_path / f"a.{kind}"), frame)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_rare_level_at_the_end_of_one_file_of_many(kind, tmp_path):
    frames = [relabelled(table(20, seed=row), (row + 5) % 20, "Average") for row in range(20)]
    for number, frame in enumerate(frames):
        saved(frame, tmp_path / f"{number}.{kind}")
    assert_fits(tmp_path, pd.concat(frames))


def test_the_bytes_under_a_null_are_no_label(tmp_path):
    frame = table(60)
    cells = pa.array(["a"] * 10 + ["Total"] * 50)
    valid = pa.array(np.arange(60) < 10).buffers()[1]
    shop = pa.Array.from_buffers(pa.string(), 60, [valid, *cells.buffers()[1:]])
    feather.write_feather(pa.Table.from_pandas(frame).set_column(0, "shop", shop), tmp_path / "a.feather")
    assert_fits(tmp_path / "a.feather", frame)


def test_a_firm_with_such_a_word_hides_no_total(tmp_path):
    frame = relabelled(table(400, ["North"] * 200 + ["South"] * 200), [3, 5], ["Total Wine", "All Saints"])
    assert_fits(saved(frame, tmp_path / "a.csv"), frame)
    assert_refused(saved(relabelled(frame, 300, "South Total"), tmp_path / "a.csv"), 300)
    items = relabelled(frame.assign(region=frame.shop, shop="a"), 300, "South Total")
    assert_refused(saved(items, tmp_path / "a.csv"), 300)
    assert_refused(saved(relabelled(frame, 399, "National average"), tmp_path / "a.csv"), 399)


@pytest.mark.parametrize("kind", ["parquet", "feather", "dta"])
@pytest.mark.parametrize(("size", "label"), [(15, "Total"), (50, "Austria"), (900, "Total")])
def test_a_sum_gives_itself_away_where_no_text_is_read(size, label, kind, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_labels, "_LARGE_TABLE", 0)
    frame = table(60_000, [f"{'AZ'[row % 2]} {row * 7919 % 60_000} school" for row in range(60_000)])
    frame.loc[::97, "y"] = np.nan
    frame.loc[30_000] = [label, *frame[["x", "y"]][30_000 - size : 30_000].sum()]
    with pytest.raises(ValueError, match=r"Row 30,001 of .* row of totals"):
        lsq.ols("y ~ x", saved(frame, tmp_path / f"a.{kind}"))


@every_format
def test_a_short_label_in_a_column_of_gaps(kind, tmp_path):
    assert_refused(saved(relabelled(table(200, [""]), 199, "All"), tmp_path / f"a.{kind}"), 199)
