"""The stage that runs examples/flights.py, which fits on every backend and compares them to 1e-10."""

import contextlib
import io
import runpy
import sys
from pathlib import Path

import pyarrow.parquet as pq

from .journal import Check
from .stages import ROOT


def check_flights(path: Path) -> Check:
    name = f"examples/flights.py on the {pq.read_metadata(path).num_rows:,} rows of {path.name}"
    script = str(ROOT / "examples" / "flights.py")
    sys.argv = [script, str(path)]
    faults = []
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            runpy.run_path(script, run_name="__main__")  # in this process, which may hold the emulation
        except SystemExit as disagreement:
            faults.append(str(disagreement))
    print(printed.getvalue())
    comparisons = [line for line in printed.getvalue().splitlines() if "relative difference" in line]
    if not any(" on cuda:" in line for line in comparisons):
        faults.append("No fit ran on the GPU.")
    return Check(name, "failed" if faults else "passed", "\n".join(comparisons + faults))
