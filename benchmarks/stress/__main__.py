"""Stress each method: ``python -m benchmarks.stress [--small] [CASE ...]``. It fails if any has a fault."""

import argparse
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from .cases import CASES
from .trial import trial


def _passes(name: str, small: bool) -> bool:
    """Try a case in a fresh process, and print its row."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        running = process.submit(trial, name, small)
    if running.exception() is not None:
        print(f"| {name} | | | | | {running.exception()!r} |", flush=True)
        return False
    outcome = running.result()
    cells = [
        name,
        f"{outcome.usual.seconds:.2f}; {outcome.large.seconds:.2f}",
        f"{outcome.usual.reads}; {outcome.large.reads}",
        f"{outcome.usual.memory / 1e6:,.0f}; {outcome.large.memory / 1e6:,.0f}",
        f"{outcome.wait:.2f}",
        "; ".join(outcome.faults) or "none",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return not outcome.faults


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.stress", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"by default all: {', '.join(CASES)}")
    parser.add_argument("--small", action="store_true", help="a hundredth of the size; judges no cost")
    arguments = parser.parse_args()
    unknown = set(arguments.cases).difference(CASES)
    if unknown:
        parser.error(f"there is no case {min(unknown)}")
    # glibc cannot trim the arenas of other threads, whose free memory would then serve a call unseen.
    os.environ["MALLOC_ARENA_MAX"] = "1"
    print("| Case | CPU seconds: usual; ten times | Reads | Further MB | Longest wait of Ctrl-C | Faults |")
    print("|---|---:|---:|---:|---:|---|")
    return sum(not _passes(name, arguments.small) for name in arguments.cases or CASES)


if __name__ == "__main__":
    sys.exit(main())
