"""Random tables, written in random dialects and then damaged at random."""

import csv
import io
import random
from datetime import date, timedelta

import numpy as np
import pytest

from lsq_scale._execution.run import Run
from lsq_scale._sources.tables import csv as csv_module
from lsq_scale._sources.tables import open_table
from lsq_scale._sources.tables.base import Request
from lsq_scale._sources.tables.table import Hints

USES = {"x": "number", "y": "number", "t": "date", "g": "category"}
DATE_FORMATS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d%b%Y", "%B %d, %Y", "%Y/%m/%d %H:%M"]
LABELS = ["a", "01", "1", "1.10", "x, y", "p;q", 'say "hi"', '12"', "two\nlines", "é", "tab\there", "C:\\d\\"]
SPLINTERS = [*'",;\t\n\r\\ .-e0a\0', '""', "NA", "\ufeff", "Total", "é", "1e999", "y,x"]


def read(path, options, threads=1):
    """Return each row as its x, y, day and label, with None for what is missing."""
    table = open_table(path, Hints(read_options=options, expected=list(USES)))
    table.require(USES)
    for name in USES:
        table.column(name)
    rows = []
    for batch in table.select(Request(uses=USES, batch_rows=1000)).batches(Run(threads)):
        columns = {name: numbers.true_values for name, numbers in batch.numbers.items()}
        columns = {name: np.where(np.isnan(each), None, each) for name, each in columns.items()}
        columns["g"] = np.append(batch.categories["g"].levels, None)[batch.categories["g"].codes]
        cells = [np.where(batch.nulls.get(name, False), None, columns[name]) for name in USES]
        rows.extend(zip(*cells, strict=True))
    return rows


def random_rows(rng, labels):
    def number():
        value = round(rng.uniform(-1, 1) * 10 ** rng.randrange(7), rng.choice([0, 1, 2, 5]))
        return None if rng.random() < 0.1 else value

    rows = [
        (number(), number(), rng.randrange(20_000), rng.choice(labels)) for _ in range(rng.randrange(150))
    ]
    return [(1234.5, 2345.25, 30, "a"), *rows]  # the first row leaves no doubt of the marks or of the day


def written(rng, rows, notes):
    """Return the rows as text in some dialect, and the options that it needs."""
    sep = rng.choice(",;\t|")
    marks = rng.choice([",.", ".,", " ,", "'."])
    grouping = rng.choice(["", ","])
    date_format = rng.choice(DATE_FORMATS)
    gap = rng.choice(["", "NA", "#N/A", "NaN"])
    escape = rng.random() < 0.2

    def spelt(value):
        return gap if value is None else f"{value:{grouping}}".translate(str.maketrans(",.", marks))

    def line(cells):
        text = io.StringIO()
        dialect = {"escapechar": "\\", "doublequote": False} if escape else {}
        csv.writer(text, delimiter=sep, quoting=quoting, **dialect).writerow([cells[at] for at in order])
        return text.getvalue().removesuffix("\r\n")

    quoting = csv.QUOTE_ALL if escape else rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    order = rng.sample(range(5), 5)
    lines = [*rng.choice([[], ["A title", ""], [f"Source{sep}a survey"]]), line([*USES, "note"])]
    for x, y, day, label in rows:
        spelt_day = (date(1970, 1, 1) + timedelta(day)).strftime(date_format)
        lines.append(line([spelt(x), spelt(y), spelt_day, label, rng.choice(notes)]))
        if rng.random() < 0.05:
            lines.append(rng.choice(["", "  ", sep * 4]))
    end = rng.choice(["\n", "\r\n", "\r"])
    text = rng.choice(["", "\ufeff"]) + end.join(lines) + rng.choice(["", end])
    return text, {"escape": "\\"} if escape else None


@pytest.fixture
def rng(request, monkeypatch):
    """Every second seed reads with the kernels."""
    if request.param % 2:
        request.getfixturevalue("kernels")
    rng = random.Random(request.param)
    monkeypatch.setattr(csv_module, "_BATCH", rng.choice([300, 1000, 2**21]))
    return rng


@pytest.mark.parametrize("rng", range(6), indirect=True)
def test_every_dialect_gives_back_its_rows(rng, write):
    for _ in range(20):
        rows = random_rows(rng, LABELS)
        text, options = written(rng, rows, ["", *LABELS, "long\n" * 90])
        assert read(write(text), options, rng.choice([1, 3])) == rows, text


@pytest.mark.parametrize("rng", range(6), indirect=True)
def test_damage_is_refused_or_stays_within_its_row(rng, write):
    refused = 0
    for _ in range(60):
        rows = random_rows(rng, ["a", "b c", "é"])
        text, options = written(rng, rows, ["", "note"])
        for splinter in rng.choices(SPLINTERS, [8, *[1] * (len(SPLINTERS) - 1)], k=2):
            at = rng.randrange(len(text))
            text = text[:at] + splinter + text[at + rng.randrange(2) :]
        path = write(text)
        try:
            found = read(path, options)
        except ValueError as error:
            assert type(error) is ValueError and str(path) in str(error), text
            refused += 1
            continue
        assert len(rows) <= len(found) <= len(rows) + 2, text
        assert len([row for row in rows if row not in found]) <= 2, text
    assert 10 < refused < 60


@pytest.mark.parametrize("rng", range(2), indirect=True)
def test_irregular_quotes_are_refused_or_read_as_by_the_csv_module(rng, write):
    def cell():
        text = "".join(rng.choices(["a", '"', '""', " ", "\\"], k=rng.randrange(4)))
        return rng.choice(["a", text, text, f'"{text}"', f'"{text},"', f'"a\n{text}"'])

    refused = 0
    for _ in range(80):
        body = "1,2,2020-01-31,a,b\n" * rng.randrange(10, 20)
        body += "".join(f"{x},2,2020-01-31,{cell()},{cell()}\n" for x in range(2))
        try:
            found = read(write("x,y,t,g,note\n" + body), None)
        except ValueError:
            refused += 1
            continue
        rows = csv.reader(io.StringIO(body), skipinitialspace=True)
        expected = [(int(x), g.strip() or None) for x, _, _, g, _ in rows]
        assert [(x, g) for x, _, _, g in found] == expected, body
    assert 10 < refused < 50


@pytest.mark.parametrize("rng", range(3), indirect=True)
def test_any_text_is_read_or_refused_with_its_name(rng, write):
    pieces = [*SPLINTERS, *["1,2,2020-01-31,a\n"] * 8, "31/01/2020", "x,y,t,g\n"]
    for _ in range(100):
        path = write(rng.choice(["", "x,y,t,g\n"]) + "".join(rng.choices(pieces, k=rng.randrange(12))))
        try:
            assert len(read(path, rng.choice([None, {"escape": "\\"}, {"quotes": "plain"}]))) < 12
        except ValueError as error:
            assert type(error) is ValueError and str(path) in str(error), path.read_bytes()
