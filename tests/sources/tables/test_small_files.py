"""Many small files share their batches, are opened once in a read, and keep their names in messages."""

import builtins
from collections import Counter
from operator import add

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow.csv import write_csv

import lsq_scale as lsq
from lsq_scale._api.inputs import open_data
from lsq_scale._execution.run import Run
from lsq_scale._sources.tables import kept, storage
from tests.samples import assert_same_fit, sample

FRAME = sample(700, gaps=True)[["y", "x", "z", "a", "w"]]
FILES = 70


@pytest.fixture(params=["parquet", "csv"])
def write(request, tmp_path):
    """Writes a frame as files of ten rows, named by their number."""

    def write(frame, numbers=range(FILES)):
        for number in numbers:
            rows = frame[10 * number : 10 * number + 10]
            getattr(rows, f"to_{request.param}")(tmp_path / f"{number}.{request.param}", index=False)
        return tmp_path

    write.kind = request.param
    return write


def test_the_rows_are_joined_in_order(write):
    folder = write(FRAME)
    write(FRAME[:0], [FILES])
    source = open_data("y ~ x + a", folder, {}).source
    assert source.reduce(lambda block: [block.n], add, Run(2)) == [len(FRAME.dropna())]
    fit = lsq.ols("y ~ x*a", folder, weights=FRAME.w.to_numpy())
    assert_same_fit(fit, lsq.ols("y ~ x*a", FRAME, weights="w"))
    np.testing.assert_allclose(fit.predict(folder), fit.predict(FRAME), rtol=1e-13)


def test_only_csv_takes_a_read_to_count_its_rows(write):
    fit = lsq.ols_cv("y ~ x", write(FRAME), split="contiguous")
    expected = lsq.ols_cv("y ~ x", FRAME, split="contiguous")
    np.testing.assert_allclose(fit.cv.mse, expected.cv.mse)
    assert fit.passes == expected.passes + (write.kind == "csv")


def test_a_fit_opens_each_file_once_if_there_is_room_for_its_rows(write, monkeypatch):
    monkeypatch.setattr(storage, "_COARSEST_TICK", -1)
    folder = write(FRAME)
    opened = Counter()

    def counting(function):
        def open_file(file, *arguments, **options):
            if str(file).startswith(str(folder)):
                opened[file] += 1
            return function(file, *arguments, **options)

        return open_file

    for module, name in ((builtins, "open"), (pa, "OSFile"), (pa, "input_stream")):
        monkeypatch.setattr(module, name, counting(getattr(module, name)))
    assert lsq.summarize("y ~ x + z", folder).passes == 1
    del opened[str(folder / f"0.{write.kind}")]  # it gives the columns too
    assert list(opened.values()) == [1] * (FILES - 1)
    opened.clear()
    fit = lsq.ols("y ~ x + a", folder, cov="HC1")
    assert (fit.passes > 1, opened[str(folder / f"1.{write.kind}")]) == (True, 1)
    monkeypatch.setattr(kept, "_MAX_VALUES", 1000)
    np.testing.assert_array_equal(lsq.ols("y ~ x + a", folder, cov="HC1").stderr, fit.stderr)
    assert opened[str(folder / f"1.{write.kind}")] == 1 + fit.passes


def test_a_message_names_the_file_of_the_row(write):
    complete = sample(700)[list(FRAME)]
    folder = write(complete)
    model = lsq.ols("y ~ a", complete)
    for name, value, call, message in (
        ("x", np.inf, lambda: lsq.ols("y ~ x", folder), "Column 'x'{} holds infinity"),
        ("x", np.nan, lambda: lsq.ols("y ~ x", folder, missing="raise"), "Column 'x'{} has a missing"),
        ("w", -1.0, lambda: lsq.ols("y ~ x", folder, weights="w"), "the negative value -1{}"),
        ("z", -1.0, lambda: lsq.ols("y ~ log(z)", folder), "undefined where z is -1{}"),
        ("a", "new", lambda: model.predict(folder), "the value 'new'{}"),
    ):
        bad = complete.copy()
        bad.loc[5, "y"] = np.nan if name == "z" else 0.0  # a dropped row must not shift the place
        bad.loc[370, name] = value
        write(bad, [0, 37])
        with pytest.raises(ValueError, match=message.format(r" in '[^']*/37\.\w+'")):
            call()


@pytest.mark.parametrize("names", [["y", "z"], ["z", "w"], ["y", "y"], ["y", "x", "x"]])
def test_each_file_must_have_the_columns_once(names, write):
    path = write(FRAME) / f"37.{write.kind}"
    table = pa.Table.from_arrays([pa.array([1.5, 2.5])] * len(names), names)
    (pq.write_table if write.kind == "parquet" else write_csv)(table, path)
    with pytest.raises(ValueError, match=r"(no column '[xy]'|2 columns) in '[^']*/37\."):
        lsq.ols("y ~ x", path.parent)


def test_a_level_keeps_the_file_in_which_it_first_occurs(write):
    frame = FRAME.assign(a=np.resize(["Graz", "Linz"] if write.kind == "csv" else ["1", "2"], 700))
    frame.loc[[370, 500], "a"] = "graz"
    with pytest.raises(ValueError, match=r"/37\.\w+'"):
        lsq.ols("z ~ a", write(frame))
