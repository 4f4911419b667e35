"""The process of one stage, or of the look at the machine that comes before them all.

The imports are late because the emulation has to take CuPy's place first.
"""

import argparse
import faulthandler
import functools
import math
import os
import re
import signal
import sys
import tomllib
from collections.abc import Callable
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from ..compare.race import Finding, Race
from .journal import Check, Journal, Machine, Record
from .stages import ROOT, SELECTIONS


def _missing_packages() -> list[str]:
    """Return the dependencies that are absent, Dask aside. A checkout runs without pip having seen them."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    names = [re.split(r"[^\w.-]", requirement)[0] for requirement in project["dependencies"]]
    return [name for name in names if name != "dask" and not any(metadata.distributions(name=name))]


def _obstacle() -> str | None:
    """Return in one line why nothing can run here."""
    try:
        import cupy
    except ImportError as error:
        reason = " ".join(str(error).split())
        absent = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        return "No GPU can be used: CuPy " + ("is not installed." if absent else f"does not load ({reason}).")
    if not cupy.cuda.is_available():
        return "No GPU can be used: CuPy finds none."
    missing = " ".join(_missing_packages())
    return f"lsq_scale needs packages that are not installed: pip install {missing}" if missing else None


def _look(write: Callable[[Record], None]) -> None:
    obstacle = _obstacle()
    if obstacle:
        write(Check("the machine", "failed", obstacle))
    else:
        from ..compare import machine

        write(Machine(machine.description()))


def _untimed(finding: Finding) -> Finding:
    """Keep the digits and the errors. The emulation's times and memory say nothing of a card's."""
    if isinstance(finding, Race):
        entries = [
            replace(entry, times=[math.nan] * len(entry.times), memory=None) for entry in finding.entries
        ]
        return Race(finding.title, entries)
    return replace(finding, reached=math.nan)


def _measure(group: str, write: Callable[[Record], None], emulated: bool) -> None:
    from ..compare import gpu

    for finding in gpu.GROUPS[group]():
        write(_untimed(finding) if emulated else finding)


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("stage")
    parser.add_argument("--journal", type=Path, required=True)
    parser.add_argument("--flights", type=Path, required=True)
    parser.add_argument("--emulate", action="store_true")
    arguments = parser.parse_args()
    stage = arguments.stage
    write = functools.partial(Journal(arguments.journal).write, stage)
    faulthandler.enable()
    faulthandler.register(
        signal.SIGTERM, os.dup(sys.stderr.fileno()), chain=True
    )  # pytest redirects the first
    if arguments.emulate:
        from tests.gpu.fake_cupy import install

        install()

    if stage in SELECTIONS:
        from .testing import run_tests

        return run_tests(SELECTIONS[stage], write, arguments.emulate)
    if stage == "machine":
        _look(write)
    elif stage == "flights":
        from .flights import check_flights

        write(check_flights(arguments.flights))
    else:
        _measure(stage.rpartition("/")[2], write, arguments.emulate)
    return 0


if __name__ == "__main__":
    sys.exit(main())
