"""Compare two commits, and fail on a loss of speed, memory or digits."""

import argparse
import re
import sys
from collections.abc import Sequence
from typing import NamedTuple

from . import commits
from .commits import Result


class Threshold(NamedTuple):
    """A loss is a rise past the factor, past the margin and above the floor, in so many runs in a row."""

    factor: float
    margin: float
    runs: int
    floor: float = 0.0


THRESHOLDS = {
    "seconds": Threshold(1.2, 0.0005, runs=3),
    "bytes": Threshold(1.1, 4e6, runs=3),
    # Digits are a logarithm: the error must grow tenfold, and pass 1e-14, below which it is rounding luck.
    # The same call always gives the same bits, so one run is enough.
    "digits": Threshold(1.0, 1.0, runs=1, floor=2.0),
}


def is_loss(before: Result | None, after: Result | None) -> bool:
    """None stands for a benchmark that was skipped."""
    if before is None or before.value is None:
        return False
    if after is None or after.value is None:
        return True
    limit = THRESHOLDS[before.unit]
    return after.value > max(before.value * limit.factor, before.value + limit.margin, limit.floor)


def _shown(result: Result | None) -> str:
    if result is None or result.value is None:
        return "skipped" if result is None else "failed"
    scale, unit = {"seconds": (1e3, "ms"), "bytes": (1e-6, "MB"), "digits": (1, "digits lost")}[result.unit]
    return f"{result.value * scale:,.1f} {unit}"


def _measure(base: str, head: str, patterns: Sequence[str], flip: bool) -> list[dict[str, Result]]:
    """The commits take turns to go first, so that a drift in the machine's speed blames neither."""
    step = -1 if flip else 1
    return [commits.measure(commit, patterns) for commit in [base, head][::step]][::step]


def compare(base: str, head: str, patterns: Sequence[str]) -> int:
    print(f"Measuring {base[:8]} and {head[:8]}", flush=True)
    before, after = _measure(base, head, patterns, flip=False)
    compared = [name for name, result in before.items() if result.value is not None]
    for name in sorted(before.keys() - compared):
        print(f"not compared  {name}: failed -> {_shown(after.get(name))}")
    if not compared:
        print("No benchmark ran on the base commit, so nothing was compared.", file=sys.stderr)
        return 2

    losses = [name for name in compared if is_loss(before[name], after.get(name))]
    runs = 1
    while doubtful := [name for name in losses if THRESHOLDS[before[name].unit].runs > runs]:
        print(f"Measuring {len(doubtful)} suspected losses again", flush=True)
        old, new = _measure(base, head, [f"^{re.escape(name)}$" for name in doubtful], flip=runs % 2 == 1)
        for name in doubtful:
            if old[name].value is not None:
                before[name], after[name] = old[name], new.get(name)
        losses = [name for name in losses if is_loss(before[name], after.get(name))]
        runs += 1

    for name in sorted(losses):
        print(f"LOSS  {name}: {_shown(before[name])} -> {_shown(after.get(name))}")
    print(f"{len(losses)} of {len(compared)} results got worse.")
    return 1 if losses else 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser("ci/regression", description=__doc__)
    parser.add_argument("base", metavar="BASE", help="the commit to compare with")
    parser.add_argument("head", metavar="HEAD", nargs="?", default="HEAD", help="the commit to judge")
    arguments = commits.parse(parser)
    sys.exit(compare(commits.resolve(arguments.base), commits.resolve(arguments.head), arguments.bench))
