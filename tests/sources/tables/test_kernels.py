"""The kernels that read large CSV files, against Python and the portable code, with bounds checks on."""

import io
import math
import random
import struct
from decimal import Decimal, localcontext

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lsq_scale as lsq
from lsq_scale._backends import has_kernels
from lsq_scale._backends.compiled.text import decimals
from lsq_scale._sources.tables import csv
from lsq_scale._sources.tables.cells import LEAST_ROUNDED, Cells
from lsq_scale._sources.tables.fields import split
from lsq_scale._sources.tables.header import Header
from lsq_scale._sources.tables.labelled_totals import OTHER, TOTAL
from lsq_scale._sources.tables.options import ReadOptions
from lsq_scale._sources.tables.pieces import cut, read_text
from lsq_scale._sources.tables.spans import Spans
from lsq_scale._sources.tables.words import candidates

pytestmark = [
    pytest.mark.usefixtures("kernels"),
    pytest.mark.skipif(not has_kernels(), reason="this processor has no fused multiply-add"),
]


def places(cells):
    """Return the bytes of a row, and where its cells start and end."""
    codes = np.frombuffer(f"{','.join(cells)}\n".encode(), np.uint8)
    ends = np.flatnonzero((codes == ord(",")) | (codes == ord("\n")))
    return codes, np.append(0, ends[:-1] + 1), ends


def parsed(cells):
    found = decimals(*places(cells), ".", quoted=False, limit=LEAST_ROUNDED)
    return None if found is None else found[0].tobytes()


def by_python(cells):
    return struct.pack(f"{len(cells)}d", *map(float, cells))


def random_number(rng):
    value = rng.uniform(-1, 1) * 10.0 ** rng.choice([rng.randint(-4, 9), rng.randint(-200, 9)])
    style = rng.choice(["", "+", ".18e", ".17g", "E", ".0f", "020.3f", f".{rng.randrange(40)}f"])
    return format(value, style)


def near_halfway(rng, digits):
    """Return the point between two neighbouring floats, rounded to so many digits."""
    low = rng.choice([1.0, math.nextafter(2.0, 0), *[rng.uniform(1, 2)] * 8]) * 2.0 ** rng.randint(-600, 52)
    with localcontext(prec=1000):
        middle = (Decimal(low) + Decimal(math.nextafter(low, math.inf))) / 2
    return format(middle, f".{digits - 1}{'f' if 0.01 < low < 10 else 'e'}")


def test_numbers_have_the_bits_of_pythons():
    rng = random.Random(0)
    cells = [random_number(rng) for _ in range(30_000)]
    cells += ["-0", "-0.0e5", ".5", "5.", "+.5e+1", "0" * 40 + "7", "9007199254740991", "1" * 40 + "e-30"]
    assert parsed(cells) == by_python(cells)


@pytest.mark.parametrize(
    ("digits", "least", "most"), [(17, 0, 30), (19, 0, 40), (23, 0, 60), (27, 100, 1000), (700, 1000, 1000)]
)
def test_a_number_near_halfway_is_right_or_left_to_arrow(digits, least, most):
    rng = random.Random(digits)
    left = 0
    for _ in range(1000):
        cells = [near_halfway(rng, digits), "0" * rng.randint(1, 9)]
        found = parsed(cells)
        assert found in (None, by_python(cells)), cells
        left += found is None
    assert least <= left <= most


def fields_of(data, compiled, size=2**20, sep=",", width=3, **options):
    """Return the fields of each piece, or the message that refuses them."""
    names = tuple("abc"[:width])
    given = ReadOptions(**options)
    header = Header(path="a.csv", options=given, sep=sep, names=names, lines=1, below=[], compiled=compiled)
    blocks = read_text(io.BytesIO(data.encode()), "utf-8", size, compiled)
    try:
        return [split(piece) for piece in cut(filter(None, blocks), header)]
    except ValueError as error:
        return str(error)


@pytest.mark.parametrize("decimal", [".", ",", None])
def test_a_cell_that_the_kernel_reads_is_read_alike_without_it(decimal):
    rng = random.Random(0)
    splinters = [*"0123456789", *".,-+eE" * 2, *' "/:_é', "12345678", "00000000", "NA", "inf"]
    read = 0
    for _ in range(1500):
        cell = rng.choice(["{}", '"{}"']).format("".join(rng.choices(splinters, k=rng.randrange(6))))
        pieces = fields_of(f"x;{cell};{'1' * rng.randrange(12)}\n", compiled=True, sep=";")
        numbers = None if isinstance(pieces, str) else pieces[0].numbers(1, decimal)
        if numbers is not None:
            text = pieces[0].text(1, bare_na=True)
            cells = Cells(name="b", sample=text.slice, options=ReadOptions(), where=str, decimal=decimal)
            assert repr(numbers.to_pylist()) == repr(cells.read(text, "number").to_pylist()), cell
            read += 1
    assert read > 300


def test_a_separator_that_could_continue_a_number_ends_it():
    for sep in ".-+":
        (fields,) = fields_of(sep.join(["12", "34", "5678901234\n"]), compiled=True, sep=sep)
        assert [fields.numbers(at, ".")[0].as_py() for at in range(3)] == [12, 34, 5678901234]


@pytest.mark.parametrize("options", [{}, {"quotes": "plain"}, {"escape": "\\"}])
def test_pieces_and_fields_are_those_of_the_portable_code(options):
    def described(pieces):
        if isinstance(pieces, str):
            return pieces
        return [(each.piece.lines, each.ends.tolist(), each.text(1).to_pylist()) for each in pieces]

    rng = random.Random(0)
    cells = ["", "1", "é" * 20, "x" * 63, '""', '"a"', '"a""b"', '"a\\"', f'"{"y" * 70}"', '"a,\r\nb"']
    refused = 0
    for _ in range(200):
        some = rng.sample(cells, 4)
        rows = [",".join(rng.choices(some, k=3)) for _ in range(rng.randrange(1, 30))]
        data = "".join(row + rng.choice(["\n", "\r\n", "\r"]) for row in rows)
        at = rng.randrange(len(data))
        data = data[:at] + rng.choice(["", "", '"', '"', " ", "\n\n", "," * 200]) + data[at:]
        size = rng.choice([100, 2**20])
        expected = described(fields_of(data, False, size, **options))
        assert described(fields_of(data, True, size, **options)) == expected, data
        refused += isinstance(expected, str)
    assert 10 < refused < 150


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_text_is_that_of_pythons_files_wherever_its_blocks_end(encoding, compiled):
    rng = random.Random(0)
    for _ in range(100):
        size = rng.choice([1, 7, 64, 200, 2**17])
        data = "".join(rng.choices(["\r", "\n", "\r\n", "€", "x" * 31], k=rng.randrange(60))).encode(encoding)
        expected = io.TextIOWrapper(io.BytesIO(data), encoding).read().encode()
        assert b"".join(read_text(io.BytesIO(data), encoding, size, compiled)) == expected


def test_the_same_cells_are_near_a_word():
    rng = random.Random(0)
    parts = ["Total", "SUM", "all", "mean", "é", "x", " ", '"', "*:", "." * 78, "summit"]
    for _ in range(100):
        codes, starts, ends = places(["".join(rng.choices(parts, k=rng.randrange(4))) for _ in range(20)])
        for words in (TOTAL, OTHER):
            found, expected = (
                candidates(Spans(codes=codes, starts=starts, ends=ends, compiled=compiled), words)
                for compiled in (True, False)
            )
            assert_array_equal(found, expected)


@pytest.mark.parametrize("footer", ["", '" Sub-Total:";500;500\r\n', '"a";1;1e\r\n'])
def test_a_large_file_gives_the_fit_or_message_of_a_small_one(footer, write, small_batches, monkeypatch):
    def outcome(large):
        monkeypatch.setattr(csv, "is_large", lambda _: large)
        try:
            return lsq.ols("y ~ x", path, read_options={"na_values": ["-999"]}).coef.tobytes()
        except ValueError as error:
            return str(error)

    def counted(*arguments, **named):
        calls.append(arguments)
        return decimals(*arguments, **named)

    rng = random.Random(0)
    rows = (f'"a";{rng.random()};{rng.choice(["", "NA", -999.0, rng.random()])}\r\n' for _ in range(200))
    path = write(f"label;x;y\r\n{''.join(rows)}{footer}".replace(".", ","))
    calls = []
    monkeypatch.setattr("lsq_scale._backends.compiled.text.decimals", counted)
    expected = outcome(large=False)
    assert not calls
    assert outcome(large=True) == expected
    assert calls
    assert isinstance(expected, str) == bool(footer)
