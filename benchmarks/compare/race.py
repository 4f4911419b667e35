"""Timing several calls in turns, and judging the results against a target."""

import operator
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from ..suite.exact import LEAST_DIGITS, correct_digits
from ..suite.problems import is_small

ROUNDS = 5
TURN = 0.2  # seconds, for which a short call is repeated
REST = 0.2  # seconds before each turn: the previous entry's BLAS threads spin for about 0.1
ENOUGH = 4.0  # seconds, after which an entry that has had three turns gets no more


@dataclass
class Entry:
    """One way to solve a problem, and what it achieved. ``call`` returns the answer, on the host."""

    name: str
    call: Callable[[], Any] | None = None
    exact: Any = None
    times: list[float] = field(default_factory=list)
    digits: float | None = None
    memory: float | None = None
    error: str | None = None

    @property
    def seconds(self) -> float:
        return min(self.times) if self.times and not self.error else float("nan")

    @property
    def is_ours(self) -> bool:
        return self.name.startswith("lsq")

    def once(self) -> Any:
        start = time.perf_counter()
        answer = self.call()
        self.times.append(time.perf_counter() - start)
        return answer

    def take_turn(self) -> None:
        time.sleep(0 if is_small() else REST)
        end = time.perf_counter() + (0 if is_small() else TURN)
        try:
            answer = self.once()
            while time.perf_counter() < end:
                self.once()
            if self.exact is not None:
                self.digits = correct_digits(answer, self.exact)
                if self.is_ours and self.digits < LEAST_DIGITS:  # a wrong answer meets no target
                    self.error = f"{self.digits:.1f} correct digits"
        except Exception as error:  # one peer that runs out of memory must not cost the whole report
            traceback.print_exc()
            self.error = type(error).__name__


@dataclass(frozen=True)
class Race:
    title: str
    entries: list[Entry]


@dataclass(frozen=True)
class Verdict:
    """One target on one problem. ``reached`` is NaN where something failed or is not installed."""

    claim: str
    case: str
    reached: float
    relation: Literal["≤", "<", "≥"]
    target: float
    unit: str = "×"

    @property
    def outcome(self) -> str:
        if self.reached != self.reached:
            return "not measured"
        holds = {"≤": operator.le, "<": operator.lt, "≥": operator.ge}[self.relation]
        return "met" if holds(self.reached, self.target) else "missed"


Findings = Iterator[Race | Verdict]


def race(title: str, entries: list[Entry]) -> Race:
    """Run the entries in turns, so that a change in the machine's speed falls on all alike.

    The best time counts, which leaves out compilation and first imports.
    """
    print(title, file=sys.stderr, flush=True)
    for turn in range(1 if is_small() else ROUNDS):
        for entry in entries:
            if entry.call and not entry.error and (turn < 3 or sum(entry.times) < ENOUGH):
                entry.take_turn()
    for entry in entries:
        entry.call = None  # it holds the data
    return Race(title, entries)


def no_slower(case: object, ours: Entry, other: Entry, times: float, relation: Any = "≤") -> Verdict:
    claim = f"{ours.name}: time over {other.name}"
    return Verdict(claim, str(case), ours.seconds / other.seconds, relation, times)


def faster(case: object, ours: Entry, other: Entry, times: float) -> Verdict:
    return Verdict(
        f"{ours.name}: speed-up on {other.name}", str(case), other.seconds / ours.seconds, "≥", times
    )
