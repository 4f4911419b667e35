"""Each row of a folder is read once, no data is passed over in silence, and deleted rows are never read."""

import gzip
import json
import re
import shutil
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.samples import matrix

ROWS = "x,y\n1,4\n2,9\n4,11\n"


def rows_in(data):
    return len(matrix("y ~ x", data))


def as_listed(folder):
    """Return a folder as itself, as a glob, and as a shell expands that."""
    return folder, f"{folder}/*", [path for path in sorted(folder.iterdir()) if path.name[0] != "."]


def test_a_link_within_a_folder_is_read_once(write, tmp_path):
    write(ROWS, "day=1/a.csv")
    write(ROWS, "day=2/a.csv")
    (tmp_path / "current").symlink_to("day=2")
    (tmp_path / "newest.csv").symlink_to("day=2/a.csv")
    for data in (tmp_path, f"{tmp_path}/**/*.csv"):
        assert matrix("y ~ day", data).day.tolist() == [1, 1, 1, 2, 2, 2]
    with pytest.raises(ValueError, match="would count twice"):
        rows_in(sorted(tmp_path.iterdir()))


def test_links_to_files_elsewhere_are_followed(write, tmp_path):
    folder = write(ROWS, "data/a.csv").parent
    (folder / "b.csv").symlink_to(write(ROWS, "store/4f2a"))
    assert rows_in(folder) == 6
    (folder / "c.csv").symlink_to(tmp_path / "store/4f2a")
    with pytest.raises(ValueError, match=r"b\.csv' and .*c\.csv' are links to one file"):
        rows_in(folder)
    (tmp_path / "store/4f2a").unlink()
    with pytest.raises(ValueError, match=r"[bc]\.csv' cannot be read"):
        rows_in(folder)


@pytest.mark.parametrize(("link", "name"), [("hardlink_to", "day=1/b.csv"), ("symlink_to", "day=2/a.csv")])
def test_a_link_that_may_stand_for_rows_of_its_own(link, name, write, tmp_path):
    original = write(ROWS, "day=1/a.csv")
    (tmp_path / name).parent.mkdir(exist_ok=True)
    getattr(tmp_path / name, link)(original)
    with pytest.raises(ValueError, match="links to one file"):
        rows_in(tmp_path)


@pytest.mark.parametrize("name", ["a.csv~", "a.csv.bak", "a.csv.orig", "a.csv.~2~"])
def test_an_editors_backup_is_passed_over_only_beside_its_original(name, write, tmp_path):
    original = write(ROWS, "a.csv")
    backup = write(ROWS, name)
    assert rows_in(tmp_path) == rows_in(f"{tmp_path}/a*") == rows_in(backup) == 3
    with pytest.raises(ValueError, match="copies of one file"):
        rows_in([original, backup])
    original.rename(tmp_path / "b.csv")
    with pytest.raises(ValueError, match=f"{re.escape(name)}' is named like a backup"):
        rows_in(tmp_path)


@pytest.mark.parametrize(
    "name",
    [
        *("a.csv.gz", "a.tsv", "a.csv.bak.gz", "a.bak", "a - Copy.csv", "a copy 2.csv", "Copy of a.csv"),
        *("a_backup.csv", "a.old.csv", "a_backup_2024-01-31.csv", "a (Kim's conflicted copy).csv"),
        *("backup/a.csv", "a (1).csv", "a.csv.1", "a.csv.tmp", "a_bkp.csv", "a_original.csv"),
    ],
)
def test_a_copy_is_refused_by_name(name, write, tmp_path):
    write(ROWS, "a.csv")
    write(gzip.compress(ROWS.encode()) if name.endswith("gz") else ROWS, name)
    for data in as_listed(tmp_path):
        with pytest.raises(ValueError, match=re.escape(name)):
            rows_in(data)


@pytest.mark.parametrize("unpacked", ["a.csv", "export/a.csv"])
def test_an_archive_beside_what_was_unpacked_from_it(unpacked, write, tmp_path):
    for name in ("export.zip", "next.zip"):
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr("a.csv", ROWS)
    assert rows_in(tmp_path) == 6
    write(ROWS, unpacked)
    with pytest.raises(ValueError, match=r"export\.zip' are copies"):
        rows_in(tmp_path)


@pytest.mark.parametrize(
    "names",
    [
        ("a.csv", "gold.csv", "copyright.csv", "license.csv", "b/a.csv"),
        ("a (1).csv", "a (2).csv"),
        ("a.csv.0", "a.csv.1", "part-00000"),
        ("age=old/a.csv", "age=young/a.csv", "_k=1/age=old/a.csv"),
        ("old/a.csv", "new/a.csv"),
    ],
)
def test_files_that_are_no_copies(names, write, tmp_path):
    for name in names:
        write(ROWS, name)
    assert rows_in(tmp_path) == 3 * len(names)


def test_a_numbered_export_is_read_if_it_is_named(write, tmp_path):
    files = [write(ROWS, "a.csv"), write(ROWS + "5,13\n", "a (1).csv")]
    assert rows_in(files) == 7
    with pytest.raises(ValueError, match="copies of one file"):
        rows_in(tmp_path)


def test_what_systems_and_people_leave_in_a_folder(write, tmp_path):
    write(ROWS, "a.csv")
    for name in ("Thumbs.db", "desktop.ini", ".DS_Store", "._a.csv", "~$a.csv", "__MACOSX/a.csv", "_SUCCESS"):
        write(b"\0\1\xff", name)
    assert [rows_in(data) for data in as_listed(tmp_path)] == [3, 3, 3]
    for name in (".ipynb_checkpoints/a-checkpoint.csv", "README.txt", "clean.R", "notes.docx"):
        write("x,y\n1,1\n", name)
    for name in ("_notes", "export.log", "changes.txt"):
        write("Exported x,y\n", name)
    write('{\n "terms": {}\n}', "fit.json")
    assert rows_in(tmp_path) == rows_in(f"{tmp_path}/*") == 3


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("_b.csv", ROWS),
        (".b.csv", ROWS),
        ("_more/b.csv", ROWS),
        ("b.json", '{"x": 1, "y": 2}\n{"x": 2, "y": 3}\n'),
        ("b.json", '[{"x": 1, "y": 2}]'),
        ("b.xlsx", ""),
        ("b.csv.part", ROWS),
        ("run2.log", ROWS),
        ("changes.txt", ROWS),
        ("changes.txt", '\ufeff"y";"x";"note"\n3;1;a\n'),
        ("_b", ROWS),
    ],
)
def test_no_data_is_passed_over_in_silence(name, content, write, tmp_path):
    write(ROWS, "a.csv")
    write(content, name)
    with pytest.raises(ValueError, match=re.escape(name)):
        rows_in(tmp_path)


def test_a_folder_of_csv_as_dask_names_its_files(write, tmp_path):
    write(ROWS, "0.part")
    write(ROWS + "5,13\n", "1.part")
    assert rows_in(tmp_path) == 7


def test_a_name_with_an_underscore_can_be_asked_for_or_left_out(write, tmp_path):
    files = [write(ROWS, "_data/a.csv"), write(ROWS + "5,13\n", "_data/_b.csv")]
    found = [rows_in(data) for data in (files, f"{tmp_path}/_data/_*.csv", f"{tmp_path}/_data/[!_]*")]
    assert found == [7, 4, 3]
    with pytest.raises(ValueError, match=r"_b\.csv' looks like data"):
        rows_in(f"{tmp_path}/_data/*.csv")


@pytest.fixture
def lake(tmp_path):
    """A table's folder, whose files 0 to 2 each hold their number as x."""
    folder = tmp_path / "table" / "k=a b"
    folder.mkdir(parents=True)
    for number in range(3):
        pq.write_table(pa.table({"x": [number], "y": [1.0]}), folder / f"{number}.parquet")
    return folder.parent


@pytest.mark.parametrize(
    ("kind", "marker"),
    [
        ("Delta", f"_delta_log/{0:020}.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
        ("Iceberg", "metadata/00000-5f.metadata.json"),
    ],
)
def test_a_table_with_a_history_is_recognised(kind, marker, lake, write, tmp_path):
    write(json.dumps({"add": {"path": "k=a%20b/2.parquet"}}), f"table/{marker}")
    (tmp_path / "shortcut").symlink_to(lake / "k=a b")
    files = sorted(lake.glob("*/*.parquet"))
    for data in (*as_listed(lake), lake / "k=a b", tmp_path / "shortcut", f"{lake}/**/*.parquet", files):
        with pytest.raises(ValueError, match=f"{kind} table"):
            rows_in(data)
    (tmp_path / "shortcut").unlink()
    with pytest.raises(ValueError, match=f"{kind} table"):
        rows_in(tmp_path)
    with pytest.raises(ValueError, match=r"Delta, Hudi or Iceberg|several files"):
        rows_in(shutil.make_archive(tmp_path / "packed", "zip", lake))


@pytest.mark.parametrize("checkpoint", [False, True])
def test_the_current_files_of_a_delta_table_can_be_named(checkpoint, lake, write):
    def commit(version, *actions):
        write(
            "".join(json.dumps(action) + "\n" for action in actions), f"table/_delta_log/{version:020}.json"
        )

    first, second, third = ({"path": f"k=a%20b/{number}.parquet"} for number in range(3))
    files = sorted(lake.glob("*/*.parquet"))
    commit(8, {"commitInfo": {}}, {"add": first}, {"add": second})
    if checkpoint:
        (lake / "_delta_log" / f"{8:020}.json").unlink()
        actions = pa.table({"add": [None, first, second], "protocol": [{"minReaderVersion": 1}, None, None]})
        pq.write_table(actions, lake / "_delta_log" / f"{8:020}.checkpoint.parquet")
    assert matrix("y ~ x", files[:2]).x.tolist() == [0, 1]
    with pytest.raises(ValueError, match=r"2\.parquet' is not among the current files"):
        rows_in(files)
    commit(9, {"remove": first}, {"add": third})
    assert matrix("y ~ x", files[1:]).x.tolist() == [1, 2]
    with pytest.raises(ValueError, match=r"0\.parquet' is not among the current files"):
        rows_in(files)
    commit(10, {"add": {**second, "deletionVector": {"cardinality": 1}}}, {"remove": second})
    with pytest.raises(ValueError, match=r"deleted rows within '1\.parquet'"):
        rows_in(files[1:])
    write("{", f"table/_delta_log/{11:020}.json")
    with pytest.raises(ValueError, match=r"log of a Delta table.*damaged"):
        rows_in(files[2])


@pytest.mark.parametrize("name", ["archive/a.csv", "2023/a.csv.gz", "a 2.csv", "latest.csv", "feb.csv"])
def test_a_copy_is_refused_by_its_bytes(name, write, tmp_path):
    text = ROWS + "5,13\n"
    pack = gzip.compress if name.endswith("gz") else bytes
    original = write(text, "a.csv")
    copy = write(pack(text.encode()), name)
    for data in (tmp_path, [original, copy]):
        with pytest.raises(ValueError, match="copies of one file"):
            rows_in(data)
    assert rows_in([original, original]) == 8
    write(pack(text.replace("5,13", "5,14").encode()), name)
    assert rows_in(tmp_path) == 8


@pytest.mark.parametrize(
    "names", [("k=a/x.csv", "k=b/x.csv"), ("1/x.csv", "2/x.csv"), ("p1.csv", "p2.csv"), ("a.csv", "b.csv")]
)
def test_the_same_bytes_as_parts_of_one_table(names, write, tmp_path):
    for name in names:
        write(ROWS + "5,13\n", name)
    assert rows_in(tmp_path) == 8


def regions():
    rng = np.random.default_rng(0)
    return [pd.DataFrame(rng.normal(size=(n, 2)).round(3), columns=["x", "y"]) for n in (300, 200, 250)]


def save(frame, path):
    getattr(frame, f"to_{path.suffix[1:]}")(path, index=False)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("name", "combine"),
    [
        ("survey", pd.concat),
        ("all", lambda parts: pd.concat(parts).sort_values("x")),
        ("combined_2024", lambda parts: pd.concat(parts[1:])),
    ],
)
def test_a_combined_file_beside_its_parts(name, combine, kind, tmp_path):
    for region, rows in zip(("north", "south", "west"), regions(), strict=True):
        save(rows, tmp_path / f"{region}.{kind}")
    whole = combine(regions())
    save(whole, tmp_path / f"{name}.{kind}")
    with pytest.raises(ValueError, match=f"{name}.{kind}' seems to hold the rows of other files"):
        rows_in(tmp_path)
    other = (whole + 1).round(3)[: None if name == "survey" else -1]  # which leaves it one sign of three
    save(other, tmp_path / f"{name}.{kind}")
    assert rows_in(tmp_path) == 750 + len(other)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_runs_that_start_alike_are_not_combined(kind, tmp_path):
    for name, rows in zip(("full_load", "half_load", "idle"), regions(), strict=True):
        rows[:2] = 0.0
        save(rows, tmp_path / f"{name}.{kind}")
    assert rows_in(tmp_path) == 750
