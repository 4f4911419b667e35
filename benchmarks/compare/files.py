"""The command line on a folder of Parquet files, against Dask and DuckDB."""

import json
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from ..suite import exact
from ..suite.problems import is_small
from .process import Process
from .programs import flights
from .race import Findings, Verdict, faster, no_slower, race

SAMPLE = Path(__file__).parents[2] / "examples/data/flights_sample.parquet"
FLIGHTS = 336_776


def _exact(path: Path) -> dict[str, Any]:
    """Return the coefficients by name. Copies of the rows do not change them."""
    frame = pq.read_table(path, columns=flights.COLUMNS).to_pandas().dropna()
    coded = flights.dummies([frame[name].unique() for name in flights.CATEGORIES])
    X = np.column_stack([*(frame[name] == level for name, level in coded), frame[flights.NUMBERS]])
    gram = exact.gram(X.astype(np.float64), frame[flights.TARGET].to_numpy(np.float64))
    return dict(zip(flights.terms(coded), exact.ridge(gram), strict=True))


def _copies(path: Path, count: int) -> str:
    folder = path.with_name(str(count))
    folder.mkdir()
    for number in range(count):
        shutil.copyfile(path, folder / f"{number:03}.parquet")
    return str(folder)


def files(source: Path = SAMPLE) -> Findings:
    """The lsq-scale command on 20 copies of the flights, against Dask frames and DuckDB."""
    count = 2 if is_small() else 20
    table = pq.read_table(source)
    rows = np.arange(0, len(table), len(table) // 10_000 or 1) if is_small() else np.arange(FLIGHTS)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "flights.parquet")
        pq.write_table(table.take(rows % len(table)), path)
        answer = _exact(path)

        def read(output: str) -> list[float]:
            return [json.loads(output)["terms"][name]["coef"] for name in answer]

        def entry(name: str, *command: str) -> Process:
            return Process(name, command, read, list(answer.values()))

        def peer(name: str, program: str, *arguments: str) -> Process:
            return entry(name, sys.executable, "-m", f"{__package__}.programs.{program}", *arguments)

        folder = _copies(path, count)
        fit = [str(Path(sysconfig.get_path("scripts"), "lsq-scale")), "fit", "--json", flights.FORMULA]
        entries = [
            ours := entry("lsq-scale fit", *fit, folder),
            dask := peer("Dask frames and lstsq", "with_dask", folder),
            general := peer("DuckDB, a sum per pair of terms", "with_duckdb", "sums", folder),
            grouped := peer("DuckDB, grouped by category", "with_duckdb", "grouped", folder),
        ]
        many = _copies(path, 10 * count)
        tenfold = entry("lsq-scale fit, 10 × the files", *fit, many)
        tenfold_peer = peer("DuckDB, grouped, 10 × the files", "with_duckdb", "grouped", many)
        case = f"{count * len(rows):,} flights in {count} files"
        yield race(f"{case}, whole processes", entries)
        yield race(f"{10 * count} files, whole processes", [tenfold, tenfold_peer])
    yield Verdict(f"{tenfold.name}: peak memory", case, tenfold.megabytes, "<", 300, " MB")
    growth = 100 * (tenfold.megabytes / ours.megabytes - 1)
    yield Verdict(f"{tenfold.name}: rise in peak memory", case, growth, "<", 25, "%")
    yield faster(case, ours, dask, 5)
    yield no_slower(case, ours, general, 1)
    yield no_slower(case, ours, grouped, 1.3)
    yield no_slower(case, tenfold, tenfold_peer, 1)
