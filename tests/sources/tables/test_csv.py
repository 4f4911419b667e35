"""CSV as people save it gives the clean file's result, or a message with the cause."""

import csv
import gzip
import io
import random
import re
import unicodedata

import numpy as np
import pandas as pd
import pytest

import lsq_scale as lsq
from lsq_scale._api.inputs import open_data
from lsq_scale._execution.run import Run
from lsq_scale._sources.tables import csv as csv_module
from tests.samples import assert_same_fit, matrix, sample

FRAME = sample(gaps=True).assign(t=pd.date_range("2020-01-05", periods=240))
FORMULA = "y ~ x + z + C(i) + a + g + b + t"
CLEAN = FRAME.to_csv(index=False)
HEADER, BODY = CLEAN.split("\n", 1)


def saved(frame=FRAME, **options):
    return frame.to_csv(index=False, **options)


def grouped(mark, decimal):
    spelt = FRAME.z.map("{:,.2f}".format).str.translate({ord(","): mark, ord("."): decimal})
    return saved(FRAME.assign(z=spelt), sep=";", decimal=decimal)


def as_r_writes(sep=",", corner=("",)):
    cells = FRAME.astype(object).map(
        lambda v: "NA" if pd.isna(v) else f'"{v}"' if isinstance(v, str) else str(v)
    )
    rows = (sep.join([f'"{i}"', *row]) for i, row in enumerate(cells.to_numpy(), 1))
    return "\n".join([sep.join(f'"{name}"' for name in [*corner, *FRAME]), *rows])


VARIANTS = {
    "clean": CLEAN,
    "semicolons": saved(sep=";"),
    "decimal commas": saved(sep=";", decimal=","),
    "quoted decimal commas": saved(decimal=","),
    "tabs": saved(sep="\t"),
    "bars": saved(sep="|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "all quoted": saved(quoting=csv.QUOTE_ALL),
    "as R writes": as_r_writes(),
    "as R's write.table": as_r_writes(" ", ()).replace(" 00:00:00", ""),
    "row numbers under no heading": as_r_writes("\t", ()),
    **{f"gaps as {text}": saved(na_rep=text) for text in ("NA", "NaN", "#N/A", "#NV", "NULL", "n/a", " ")},
    "empty rows": CLEAN.replace("\n", "\n\n  \n,,,,,,,,\n", 30) + ",,,,,,,,\n\n",
    "title": 'Sales of x, by y\n"Exported, today",,,,,,,,\n\n' + CLEAN,
    "export details": "Exported,2024-01-31\nRows,240\n\n" + CLEAN,
    "wrapped heading": CLEAN.replace(",w,", ',"weight\n2024",', 1),
    "separator line": "sep=;\n" + saved(sep=";"),
    "padded": saved(sep="\t").replace("\t", " ; "),
    "space before quotes": saved(sep="\t", quoting=csv.QUOTE_ALL).replace("\t", ", "),
    "separator after rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "separator after header": HEADER + ",\n" + BODY,
    "saved index": FRAME.to_csv(),
    "other order": saved(FRAME.iloc[:, ::-1]),
    "repeated unused name": saved(pd.concat([FRAME, FRAME.w], axis=1)),
    "line breaks in a note": saved(FRAME.assign(note='one\n\n"two",\nthree')),
    "inches in a note": saved(FRAME.assign(note="12@ pipe")).replace("@", '"'),
    "accents apart": CLEAN.replace("ã", unicodedata.normalize("NFD", "ã"), 9),
    "typographic minus": saved(FRAME.assign(x=FRAME.x.astype(str).str.replace("-", "−"))),
    "capitals": CLEAN.replace("True", "TRUE").replace("False", "false"),
    "exponents": saved(float_format="%.8E"),
    "thousands commas": grouped(",", "."),
    "thousands points": grouped(".", ","),
    "thousands spaces": grouped("\u00a0", ","),
    **{
        f"dates as {spelling}": saved(date_format=spelling)
        for spelling in (
            "%d/%m/%Y",
            "%m/%d/%Y %H:%M",
            "%d.%m.%Y",
            "%Y/%m/%d",
            "%d %b %Y",
            "%d%b%Y",
            "%d%b%Y:%H:%M:%S",
            "%d-%b-%y",
            "%B %d, %Y",
            "%A, %B %d, %Y %I:%M %p",
            "%a, %d %b %Y %H:%M:%S GMT",
            "%Y-%m-%d %H:%M:%S UTC",
            "%Y-%m-%dT01:00+01:00",
        )
    },
}


@pytest.fixture(scope="module")
def expected():
    return lsq.ols(FORMULA, FRAME)


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_gives_the_clean_result(name, write, expected, monkeypatch):
    monkeypatch.setattr(csv_module, "_BATCH", 5000)
    assert_same_fit(lsq.ols(FORMULA, write(VARIANTS[name])), expected)


def test_compression_and_encodings(write, expected):
    packed = gzip.compress(CLEAN[:5000].encode()) + gzip.compress(CLEAN[5000:].encode())
    assert_same_fit(lsq.ols(FORMULA, write(packed, "data.csv.gz")), expected)
    for damaged in (packed[:-200], packed[:-4], packed[:900] + b"\0" * 20 + packed[920:]):
        with pytest.raises(ValueError, match=r"bad\.csv\.gz"):
            lsq.ols(FORMULA, write(damaged, "bad.csv.gz"))
    for encoding in ("cp1252", "utf-16", "utf-16-le"):
        path = write(CLEAN.encode(encoding))
        with pytest.raises(ValueError, match="set the read option encoding"):
            lsq.ols(FORMULA, path)
        assert_same_fit(lsq.ols(FORMULA, path, read_options={"encoding": encoding}), expected)
        predicted = expected.predict(path, read_options={"encoding": encoding})
        np.testing.assert_array_equal(predicted, expected.predict(write(CLEAN.encode(), "clean.csv")))


def column(early, late, sep=","):
    """A file whose x is ``early`` for many batches, and then ``late`` at line 402."""
    return f"y{sep}x\n" + f"1{sep}{early}\n" * 400 + f"2{sep}{late}\n"


@pytest.mark.parametrize(
    ("text", "options", "values"),
    [
        (column("7", "2.6"), None, [7, 2.6]),
        (column("7", "2,6", ";"), None, [7, 2.6]),
        (column("7", '"2,6"'), {"decimal": ","}, [7, 2.6]),
        (column("7", "1.234"), None, [7, 1.234]),
        (column("0,5", "1,234", ";"), None, [0.5, 1.234]),
        (column("0.5", "1.234", "\t"), None, [0.5, 1.234]),
        (column("1.000,5", "1.234", ";"), None, [1000.5, 1234]),
        (column("7", "1.234", ";"), {"decimal": ","}, [7, 1234]),
        (column("7", "1.234", ";"), {"decimal": "."}, [7, 1.234]),
        (column("7", '"1,234"'), {"thousands": ","}, [7, 1234]),
        (column("7", "1_234"), {"thousands": "_"}, [7, 1234]),
        (column("7", "8", " "), {"sep": " "}, [7, 8]),
        (column("", "2.6"), None, [np.nan, 2.6]),
        (column("007", "+8"), None, [7, 8]),
        (column("7", "－１２．５"), None, [7, -12.5]),
        (column("7", "?"), {"na_values": ["?"]}, [7, np.nan]),
        (column("7", "-999.0"), {"na_values": ["-999"]}, [7, np.nan]),
        (column("01/01/1970", "01/02/1970"), {"date_format": "%d/%m/%Y"}, [0, 31]),
        (column("19700102", "19700201"), {"date_format": "%Y%m%d"}, [1, 31]),
    ],
    ids=range(19),
)
def test_a_late_value_is_read_as_meant(text, options, values, write, small_batches):
    np.testing.assert_array_equal(matrix("y ~ x", write(text), read_options=options).x.iloc[[0, -1]], values)


@pytest.mark.parametrize(
    ("early", "late", "sep", "cause"),
    [
        ("7", "1.234", ";", "decimals or thousands. Set the read option decimal"),
        ("7", "1,234", "\t", "decimals or thousands"),
        ("7", '"1,234"', ",", "decimals or thousands"),
        ("0,5", "1.234", ";", "decimals or thousands"),
        ("1.234", '"2,6"', ",", "its decimal mark is '.'"),
        ("0.5", "2,6", ";", "its decimal mark is '.'"),
        ("0,5", "2.6", ";", "its decimal mark is ','"),
        *(
            ("7", late, ",", "not a number")
            for late in ("oops", "-", "12%", "$3", "0x10", "#DIV/0!", "x", "1 2")
        ),
        ("unknown", "7", ",", r"a number, among text such as 'unknown'.*C\(x\)"),
        ("true", "maybe", ",", "among true and false"),
        ("2020-01-31", "2020-02-31", ",", "not a date"),
        ("2020-01-31", "today", ",", "not a date"),
        ("2020-01-31", "43862", ",", "not a date"),
        ("43862", "2020-01-31", ",", "not a number"),
        ("31/01/2020", "01/31/2020", ",", "not a date"),
        ("1/13/70", "1/13/65", ",", "century is unclear"),
        ("01/01/2020", "01/02/2020", ",", "fits both '%d/%m/%Y' and '%m/%d/%Y'.*date_format"),
    ],
)
def test_a_doubtful_value_is_named_with_its_line(early, late, sep, cause, write, small_batches):
    write(column(early, early, sep), "1.csv")
    with pytest.raises(ValueError, match=cause) as caught:
        lsq.ols("y ~ x", write(column(early, late, sep), "2.csv").parent)
    assert f"""Column 'x' holds {late.strip('"')!r} at line 402 of""" in str(caught.value)
    assert "2.csv" in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("y,x\n", "no rows"),
        ("1,2\n3,4\n", "no column 'y'.*needs a header row"),
        ("a,b\n1,2\n", r"The columns are 'a', 'b'\.$"),
        ("y x\n1 2\n", "no column 'y'.*read option sep"),
        ('"z","y","x"\n"a",1,2,3\n"b",4,5,6\n', "every column needs a heading"),
        ("y,x\n1,R$ 5\n2,R$ 7\n", "at line 2 .* not a number"),
        ("y,x,x\n1,2,3\n", "2 columns in .* are named 'x'"),
        ("y,X \n1,2\n", "Did you mean 'X'"),
        ("y,x,z\n1,2,3\n\n4,5", "Line 4 of .* has 2 fields, but the header has 3.*cut short"),
        ("y,x\n1,2\n3,4,5\n6,7\n", "Line 3 of .* has 3 fields"),
        ("y,x\n1,2,5\n3,4,5\n", "Line 2 of .* has 3 fields"),
        ('y,x,z\n1,2,a\n3,4,"b\n5,6,c\n', "line 3 of .* never ends"),
        ('y,x,z\n1,2,"a\n3,4,b\n5,6,"c\n7,8,d\n', "quote opens at line 2.*line 4"),
        ("z,y,x\na,1,2\nb,3,5\nc,2,2\nTotal,6,9\n", "Line 5 .* row of totals"),
        ("y,x\nkg,m\n1,2\n", "'kg' at line 2"),
        ("y,x\n1,12kg\n2,13kg\n", "'12kg' at line 2"),
        ("1,2,3\n" * 5 + "y,x,z\n4,5,6\n", "below rows that look like data"),
        ("y,x\n1,a\n2,#REF!\n", "'#REF!' at line 3 .* a spreadsheet's error"),
        ("y,x\n1,ua\n2,UA\n3,AA\n", "both 'UA'.* and 'ua'"),
        ("y,x\n1,O'Hare\n2,O’Hare\n3,Midway\n", "both \"O'Hare\".* and 'O’Hare'"),
        ("y,x\n1,45/45/2013\n2,46/46/2013\n", "'45/45/2013' at line 2 .* not a date"),
        ("y,x\n1,2\n".encode("utf-16-le"), "not text in the encoding utf-8"),
    ],
    ids=range(23),
)
def test_a_broken_file_gets_its_cause(text, message, write):
    with pytest.raises(ValueError, match=message):
        lsq.ols("y ~ x", write(text))


def levels(path, term="C(x)", **options):
    names = lsq.summarize(f"y ~ {term} - 1", path, read_options=options).names
    return [name.rpartition("[")[2][:-1] for name in names]


def test_na_is_a_level_or_a_gap_only_on_evidence(write):
    assert levels(write("y,x\n1,EU\n2,NA\n3,\n")) == ["EU", "NA"]
    assert levels(write("y,x\n1,M\n2,NA\nNA,F\n3,F\n")) == ["F", "M"]
    assert levels(write("y,x\n1,None\n2,3+\n3,1 or 2\n4,2\n")) == ["1 or 2", "2", "3+", "None"]
    for unclear in (
        "1,Europe\n2,NA\n,Asia",
        "1,M\n2,NA\n3,F",
        "1,EU\n2,NA",
        "1,M\n2,NA\n3,",
        '"1","a"\n"2","NA"',
        '1, "a"\n2, NA\n3, "b"',
    ):
        with pytest.raises(ValueError, match=r"'NA' at line 3 .* na_values"):
            levels(write(f"y,x\n{unclear}\n"))
    assert levels(write("y,x\n1,red\n2,NA\nNA,blue\n")) == ["red"]
    assert levels(write('"y","x"\n1,"red"\n2,"NA"\n"NA","blue"\n4,"red"\n')) == ["red"]
    assert levels(write('"y","x","z"\n1,"red",5\n2,"NA",6\n3,"blue","NA"\n')) == ["blue", "red"]
    assert levels(write("y,x\n1,None\n2,Some\n")) == ["None", "Some"]
    assert levels(write("y,x\n1,None\n2,none\n"), "C(x, levels=['None', 'none'])") == ["None", "none"]
    assert levels(write('y,x\n1,"EU"\n2,"NA"\n3,NA\nNA,"AS"\n')) == ["EU", "NA"]
    assert levels(write('y,x\n1,"C:\\a"\n2,NA\n3,"C:\\b"\n')) == ["C:\\a", "C:\\b"]
    assert levels(write("y,x\n1,7\n2,NA\n3,8\n")) == ["7", "8"]
    path = write("y,x\n1,EU\n2,NA\nNA,AS\n")
    with pytest.raises(ValueError, match=r"'NA' at line 3 .* a level or a missing value.*na_values"):
        levels(path)
    assert levels(path, na_values="NA") == ["EU"]
    assert levels(write("y,x\n1,-9.0\n2,3.0\n3,-9\n", "b.csv"), na_values="-9") == ["3.0"]
    assert levels(path, na_values="") == ["EU", "NA"]
    fit = lsq.ols("y ~ C(x, levels=['EU', 'NA'])", path)
    np.testing.assert_allclose(fit.predict(write("x\nNA\n\nEU\n")), [2, np.nan, 1])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("10 2 1", "1 2 10"),
        ("10 2 2.0", "2.0 10.0"),
        ("02134 2134 10001", "02134 10001 2134"),
        ("1.10 1.1 1.2", "1.1 1.10 1.2"),
        ("9007199254740993 9007199254740992", "9007199254740992 9007199254740993"),
        ("0,5 10,5 2", "0.5 2.0 10.5"),
        ("1 2 3+", "1 2 3+"),
        ("TRUE false true", "False True"),
        ("12 １２ 3", "3 12"),
    ],
)
def test_codes_under_c(cells, expected, write):
    path = write("y;x\n" + "".join(f"{i};{cell}\n" for i, cell in enumerate(cells.split())))
    assert levels(path) == expected.split()


def test_a_row_of_separators_keeps_its_place_in_predictions(write):
    path = write("y,x\n1,1\n,\n\n2,2\n4,3\n")
    fit = lsq.ols("y ~ x", path)
    assert fit.n_dropped == 0
    assert np.isnan(fit.predict(path)).tolist() == [False, True, False, False]
    assert lsq.ols("y ~ x", path, weights=[1, 1, 1, 0]).coef[0] == pytest.approx(1)


def test_a_ditto_mark_is_no_empty_cell(write):
    path = write('y,x,note\n1,1,a\n,,""""\n"",,""\n2,2,b\n')
    assert lsq.summarize("y ~ x", path).n_dropped == 1


def test_batches_are_cut_between_rows_whatever_the_quotes(write, small_batches):
    rng = random.Random(0)
    for _ in range(15):
        text = io.StringIO()
        notes = ("".join(rng.choices('a ,"\n;é', k=rng.choice([0, 3, 9, 900]))) for _ in range(80))
        rows = [(next(notes), i, 2 * i, next(notes)) for i in range(40)]
        csv.writer(text).writerows([("m", "x", "y", "n"), *rows])
        assert matrix("y ~ x", write(text.getvalue())).x.tolist() == list(range(40))


@pytest.mark.parametrize("escape", [None, "\\"])
@pytest.mark.parametrize("sep", [",", ", "])
def test_text_in_quotes_is_kept_as_it_is(sep, escape, write, small_batches):
    rng = random.Random(0)
    texts = ['a, "b"', '{"k":"v", "w":1}', '12"', "C:\\dir\\", 'one\n\\", two', "x" * 900 + '\n"']
    quoted = [t.replace("\\", "\\\\").replace('"', '\\"') if escape else t.replace('"', '""') for t in texts]
    chosen = [rng.randrange(len(texts)) for _ in range(150)]
    path = write("y,x\n" + "".join(f'{i}{sep}"{quoted[i]}"\n' for i in chosen) + f"6{sep}\\\\bare\n")
    fit = lsq.ols("y ~ x - 1", path, read_options={"escape": escape})
    expected = {f"x[{text}]": i for i, text in enumerate([*texts, "\\\\bare"])}
    assert dict(zip(fit.names, fit.coef, strict=True)) == pytest.approx(expected)
    assert fit.n_rows == 151


@pytest.mark.parametrize("cell", [r'"{\"a\":1,\"b\":2}"', r'"say \"hi\""', r'"12\""'])
def test_backslash_escapes_are_refused_with_their_option(cell, write, small_batches):
    with pytest.raises(ValueError, match=r"Line 402 .* backslash .* read option escape"):
        lsq.ols("y ~ x", write(column("a", cell)))


@pytest.mark.parametrize("escape", [None, "\\"])
def test_plain_quotes_and_backslashes_are_kept_beside_values_of_many_lines(escape, write, small_batches):
    long = "line\n" * 200 + "end"
    cells = {'12" pipe': '12" pipe', "C:\\\\dir": "C:\\\\dir", long: f'"{long}"', "Big Joe": '"Big" Joe'}
    rows = [f"{y},{a},{b}\n" for y, a in enumerate(cells.values()) for b in cells.values()]
    fit = lsq.ols("y ~ x - 1", write("y,x,note\n" + "".join(rows)), read_options={"escape": escape})
    expected = {f"x[{text}]": y for y, text in enumerate(cells)}
    assert dict(zip(fit.names, fit.coef, strict=True)) == pytest.approx(expected)
    assert fit.n_rows == 16


def test_the_rows_of_a_file_are_estimated_from_its_start(write, small_batches):
    write(CLEAN + BODY * 3, "1.csv")
    folder = write(CLEAN, "2.csv").parent
    assert open_data("y ~ x", folder, {}).source.likely_rows == pytest.approx(5 * 240, rel=0.1)


def test_a_path_in_quotes_can_end_with_a_backslash(write):
    assert levels(write('y,x\n1,"C:\\"\n2,D\n')) == ["C:\\", "D"]
    assert levels(write('y,x\n1,"C:\\"\n2,D"\n'), escape='"') == ["C:\\", 'D"']


def test_decimal_commas_in_one_column_put_the_points_of_another_in_doubt(write):
    path = write('y,x\n"0,5",1.234\n"1,5",999\n')
    with pytest.raises(ValueError, match=r"'1\.234' at line 2 .* decimals or thousands"):
        lsq.ols("y ~ x", path)
    assert matrix("y ~ x", path, read_options={"decimal": ","}).x.tolist() == [1234, 999]


@pytest.mark.parametrize("text", ['y,x\n"1,234.5","2,472"\n7,999\n', "y;x\n1.234,5;2.472\n7;999\n"])
def test_thousands_in_one_column_settle_those_of_another(text, write):
    assert matrix("y ~ x", write(text)).x.tolist() == [2472, 999]
    with pytest.raises(ValueError, match="decimals or thousands"):
        lsq.ols("x ~ 1", write(text))


@pytest.mark.parametrize("formula", ["price ~ area", "price ~ area + C(at)"])
def test_only_numbers_in_use_decide_the_decimal_mark(formula, write):
    path = write("price;area;at\n800;32;9.15\n1.250;50;9.15\n2.000;80;16.45\n1.750;70;16.45\n")
    with pytest.raises(ValueError, match=r"'1\.250' at line 3 .* decimals or thousands.*decimal"):
        lsq.ols(formula, path)
    assert lsq.ols(formula, path, read_options={"decimal": ","}).coef[-1] == pytest.approx(25)
    assert matrix("y ~ x", write('y,x,note\n1,1.234,"0,5"\n2,2.125,"7,5"\n')).x.tolist() == [1.234, 2.125]
    assert matrix("y ~ x", write("y;x\n0,5;1,250\n1;2\n")).x.tolist() == [1.25, 2]


@pytest.mark.parametrize(
    "text",
    [
        "3,7\ny,x\n1,2\n2,5\n",
        "Results\n\n3,7\ny,x\n1,2\n2,5\n",
        "3,7\n4,9\ny,x\n",
        "a,3,7\nid,y,x\nb,1,2\nc,2,5\n",
        "a,,7\nid,y,x\nb,1,2\nc,2,5\n",
        "3,5;7,5\ny;x\n1,5;2\n2;5\n",
        "a,7\nx,y\nb,2\nc,5\n",
        "3,7,1\ny,x\n1,2\n2,5\n",
        'y,x,"size\n1,2,12"\n2,5,b\n3,5,c\n',
    ],
)
def test_rows_of_data_above_the_header_or_within_it(text, write):
    with pytest.raises(ValueError, match=r"header .* below rows that look like data.*skip_lines"):
        lsq.ols("y ~ x", write(text))


def test_lines_above_the_header_can_be_skipped(write):
    path = write("gain,1.5,2.5\n" * 150 + "y,x\n1,2\n3,oops\n")
    with pytest.raises(ValueError, match="'oops' at line 153"):
        lsq.ols("y ~ x", path, read_options={"skip_lines": 150})
    path = write("1.5,2.5\ny,x\n1,2\n3,4\n")
    assert matrix("y ~ x", path, read_options={"skip_lines": 1}).x.tolist() == [2, 4]


@pytest.mark.parametrize("sep", ",\t")
@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize(
    "notes",
    [
        ('"Low', 'a 7"'),
        ('"Low', "b", 'a 7"'),
        ('"', '"'),
        ('"Low', *["b"] * 300, '7"'),
        ('"Low', '7" disc'),
        ('"Low',),
    ],
    ids=range(6),
)
def test_stray_quotes_swallow_no_rows(notes, place, sep, write, small_batches):
    rows = [["y", "x", "note"], *([str(i % 7), str(i), note] for i, note in enumerate([*notes, "c", "d"]))]
    path = write("".join(sep.join([*row[:2][:place], row[2], *row[place:2]]) + "\n" for row in rows))
    with pytest.raises(ValueError, match=r"line 2\b.* read option quotes to 'plain'"):
        lsq.ols("y ~ x", path)
    assert matrix("y ~ x", path, read_options={"quotes": "plain"}).x.tolist() == list(range(len(notes) + 2))


def test_lines_within_quotes_are_one_value_unless_they_look_like_rows(write):
    path = write('y,x,address\n1,2,"5 Elm St\nAmes, IA, 50010"\n2,3,"Flat 1, 7, High St\nYork, , UK"\n')
    assert matrix("y ~ x", path).x.tolist() == [2, 3]
    assert lsq.summarize("x ~ 1", write('note,x\n"Dear Sir,\nthanks",3\nb,4\n')).n_rows == 2
    with pytest.raises(ValueError, match="encloses what look like rows"):
        lsq.summarize("y ~ 1", write('y,x,note\nNA,7,a\n,6,"Low\n1.4,NA,7"\n'))
    path = write('y,x,log\n1,2,"a\n5,6,b"\n2,3,c\n')
    with pytest.raises(ValueError, match="'enclose' if those lines are one value"):
        lsq.ols("y ~ x", path)
    assert matrix("y ~ x", path, read_options={"quotes": "enclose"}).x.tolist() == [2, 3]


@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        ("30jan2024", "2024-01-30"),
        ("Jan  3 2024 6:00PM", "2024-01-03T18"),
        ("2024-Feb-03", "2024-02-03"),
        ("January 30, 2024 at 6:00 AM", "2024-01-30T06"),
        ("Mon Jan  1 06:30:00 2024", "2024-01-01T06:30"),
        ("Tue Jan 30 06:00:00 UTC 2024", "2024-01-30T06"),
        ("Tue Jan 30 06:00:00 +0100 2024", "2024-01-30T05"),
        ("3MAR1961", "1961-03-03"),
        ("January 30, 2024", "2024-01-30"),
        ("Sept. 5th, 2024 6:00 pm", "2024-09-05T18"),
        ("1st February 2024", "2024-02-01"),
        ("12-Feb-03", "2003-02-12"),
        ("1/31/70 12:30 AM", "1970-01-31T00:30"),
        ("2024.1.2", "2024-01-02"),
        ("2024-01-30T06:00:00.000+0530", "2024-01-30T00:30"),
        ("9999-12-31T00:00:00.000Z", "9999-12-31"),
        ("31.12.9999", "9999-12-31"),
        ("0001-01-01", "0001-01-01"),
    ],
)
def test_a_date_as_it_is_spelt(cell, moment, write):
    days = np.datetime64(moment, "s").astype(np.int64) / 86_400
    assert matrix("y ~ x", write(f"y;x\n1;{cell}\n")).x[0] == pytest.approx(days, abs=1e-9)


@pytest.mark.parametrize(
    "cell", ["01/02/2024", "1.2.2024 13:05", "1/2/24 1:05:09 PM", "1-2-2024 10:00+01:00"]
)
def test_each_format_that_a_message_offers_reads_the_date(cell, write):
    path = write(f"y;x\n1;{cell}\n")
    with pytest.raises(ValueError, match="fits both") as caught:
        lsq.ols("y ~ x", path)
    formats = re.search("both '(.*)' and '(.*)',", str(caught.value)).groups()
    days = [int(matrix("y ~ x", path, read_options={"date_format": each}).x[0]) for each in formats]
    assert np.array(days, "M8[D]").astype(str).tolist() == ["2024-02-01", "2024-01-02"]


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(("periods", "freq"), [(20, "30D"), (15, "D"), (3, "7D")])
def test_a_short_year_between_points_comes_last_unless_the_days_say_otherwise(periods, freq, step, write):
    days = pd.date_range("2018-09-03", periods=periods, freq=freq)[::step]
    expected = days.to_numpy("M8[D]").astype(int).tolist()

    def path(spelling):
        return write("y;x\n" + "".join(f"1;{day}\n" for day in days.strftime(spelling)))

    assert matrix("y ~ x", path("%d.%m.%y")).x.tolist() == expected
    with pytest.raises(ValueError, match=r"fits both '%d.%m.%y' and '%y.%m.%d'"):
        lsq.ols("y ~ x", path("%y.%m.%d"))
    assert matrix("y ~ x", path("%y.%m.%d"), read_options={"date_format": "%y.%m.%d"}).x.tolist() == expected


@pytest.mark.parametrize("freq", ["YS", "YE", "ME"])
def test_a_long_series_with_short_years_between_points(freq, write):
    days = pd.date_range("2003-01-01", "2024-12-31", freq=freq)
    path = write("y;x\n" + "".join(f"1;{day}\n" for day in days.strftime("%d.%m.%y")))
    assert matrix("y ~ x", path).x.tolist() == days.to_numpy("M8[D]").astype(int).tolist()


@pytest.mark.parametrize("spelling", ["%Y-%m", "%m/%Y", "%b %Y", "%B %Y", "%b-%y"])
def test_months_are_levels_unless_they_have_a_format(spelling, write):
    months = pd.date_range("2024-01", periods=3, freq="MS").strftime(spelling)
    path = write("y,x\n" + "".join(f"{y},{month}\n" for y, month in enumerate(months)))
    assert levels(path, "x") == sorted(months)
    assert matrix("y ~ x", path, read_options={"date_format": spelling}).x.tolist() == [19723, 19754, 19783]
    assert lsq.summarize("y ~ 1", path, where=f"x == '{months[1]}'").n_rows == 1


def test_seasons_are_no_months(write):
    assert levels(write("y,x\n1,2011-12\n2,2012-13\n"), "x") == ["2011-12", "2012-13"]


def test_positions_across_batches_and_files(write, small_batches):
    write(saved(FRAME[:100]), "1.csv")
    folder = write(saved(FRAME[100:], sep=";"), "2.csv").parent
    fit = lsq.ols_cv("y ~ x", folder, weights=FRAME.w, split="contiguous")
    expected = lsq.ols_cv("y ~ x", FRAME, weights="w", split="contiguous")
    np.testing.assert_allclose(fit.cv.mse, expected.cv.mse)
    assert fit.passes == expected.passes + 1


@pytest.mark.parametrize(
    "options",
    [
        {"delimiter": ";"},
        {"sep": "ab"},
        {"sep": 1},
        {"decimal": ";"},
        {"decimal": ",", "thousands": ","},
        {"encoding": "hex"},
        {"escape": "/"},
        {"quotes": "'"},
        {"skip_lines": -1},
        {"skip_lines": "2"},
        {"totals": "drop"},
        {"na_values": [1]},
        {"date_format": "%Q"},
        "sep=;",
    ],
    ids=str,
)
def test_bad_options(options, write):
    with pytest.raises((ValueError, TypeError), match=r"read.option"):
        lsq.ols(FORMULA, write(CLEAN), read_options=options)


def test_an_array_of_weights_beside_files_in_hive_folders(tmp_path):
    frame = FRAME.sort_values("i")
    for i, rows in frame.groupby("i"):
        (tmp_path / f"i={i}").mkdir()
        rows[["y", "x"]].to_csv(tmp_path / f"i={i}" / "part.csv", index=False)
    fit = lsq.ols("y ~ x + i", tmp_path, weights=frame.w.to_numpy())
    assert_same_fit(fit, lsq.ols("y ~ x + i", frame, weights="w"))


@pytest.mark.parametrize("rows", [0, 239])
def test_a_file_that_changes_after_its_rows_were_counted(rows, write):
    path = write(CLEAN)
    source = open_data("y ~ x", path, {"weights": np.ones(240)}).source
    write(saved(FRAME[:rows]))
    with pytest.raises(ValueError, match=r"data\.csv' changed while it was being read"):
        source.reduce(lambda block: block.n, int.__add__, Run(1))


DAYS = FRAME[["y", "x"]].assign(day=pd.date_range("2024-01-20", periods=24).repeat(10))
SERIALS = DAYS.assign(day=(DAYS.day - pd.Timestamp("1899-12-30")).dt.days)


def test_date_serials_give_the_slopes_and_clusters_of_their_dates(write):
    fit = lsq.ols("y ~ x + day", write(saved(SERIALS)), cluster="day")
    expected = lsq.ols("y ~ x + day", DAYS, cluster="day")
    np.testing.assert_allclose([fit.coef, fit.stderr], [expected.coef, expected.stderr], rtol=1e-9)


@pytest.mark.parametrize(
    "where", ["day != '2024-01-30'", "(x > 0) | (day >= '2024-01-30')", "~isin(day, ['30/01/2024'])"]
)
def test_date_serials_are_not_compared_with_a_date(where, write):
    with pytest.raises(TypeError, match=r"'day' holds numbers, but is compared with .* spreadsheet"):
        lsq.ols("y ~ x", write(saved(SERIALS)), where=where, cluster="day")


@pytest.mark.parametrize(
    ("formula", "cluster", "parts"),
    [
        ("y ~ x", "day", (SERIALS, DAYS)),
        ("y ~ x | day", None, (SERIALS, DAYS)),
        ("y ~ C(day)", None, (SERIALS, DAYS)),
        ("y ~ C(day)", None, (DAYS, SERIALS)),
    ],
)
def test_a_day_is_not_split_between_its_serial_and_its_date(formula, cluster, parts, write):
    one_file = write(saved(parts[0][:205]) + saved(parts[1][205:], header=False))
    write(saved(parts[0][:205]), "two/1.csv")
    two_files = write(saved(parts[1][205:]), "two/2.csv").parent
    for path, line in ((one_file, 207), (two_files, 2)):
        with pytest.raises(ValueError, match=f"at line {line} of .* A spreadsheet saves a date as a number"):
            lsq.ols(formula, path, cluster=cluster)


@pytest.mark.parametrize("spelling", ["%Y-%m-%d %H:%M:%S", "%d/%m/%Y", "%B %d, %Y"])
def test_a_day_is_not_split_between_two_spellings(spelling, write):
    alone = write(saved(DAYS, date_format=spelling))
    assert lsq.ols("y ~ C(day)", alone).rss == pytest.approx(lsq.ols("y ~ C(day)", DAYS).rss)
    write(saved(DAYS[:95]), "two/1.csv")
    folder = write(saved(DAYS[95:], date_format=spelling), "two/2.csv").parent
    with pytest.raises(ValueError, match=r"'2024-01-29' in .*1\.csv' and .*2\.csv'.* Spell all its dates"):
        lsq.ols("y ~ C(day)", folder)
