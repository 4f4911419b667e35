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


@dataclass(frozen=True)
class Rules:
    """How an entry is timed and judged. The defaults are for the CPU."""

    rest: float = 0.2
    """Seconds before each turn: the previous entry's BLAS threads spin for about 0.1."""
    turn: float = 0.2
    """Seconds for which a short call is repeated."""
    least_turns: int = 3
    enough: float = 4.0
    """Seconds, the first call aside, after which an entry that has had its least turns gets no more."""
    least_digits: float = LEAST_DIGITS
    after_error: Callable[[], object] = lambda: None
    """Raises if the error has spoiled every later call, so that no other entry takes the blame."""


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
    rules: Rules = field(default_factory=Rules)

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
        time.sleep(0 if is_small() else self.rules.rest)
        end = time.perf_counter() + (0 if is_small() else self.rules.turn)
        try:
            answer = self.once()
            while time.perf_counter() < end:
                self.once()
            if self.exact is not None:
                self.digits = correct_digits(answer, self.exact)
                if self.is_ours and self.digits < self.rules.least_digits:  # a wrong answer meets no target
                    self.error = f"{self.digits:.1f} correct digits"
        except Exception as error:  # one peer that runs out of memory must not cost the whole report
            traceback.print_exc()
            self.error = type(error).__name__
        if self.error:
            print(f"{self.name} failed: {self.error}", file=sys.stderr, flush=True)
            self.rules.after_error()

    def wants_turn(self, taken: int) -> bool:
        if self.call is None or self.error:
            return False
        return taken < self.rules.least_turns or sum(self.times[1:]) < self.rules.enough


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


@dataclass(frozen=True)
class Measure:
    """A figure that has no target."""

    claim: str
    case: str
    reached: float
    unit: str = "×"


Finding = Race | Verdict | Measure
Findings = Iterator[Finding]


def race(title: str, entries: list[Entry]) -> Race:
    """Run the entries in turns, so that a change in the machine's speed falls on all alike.

    The best time counts, which leaves out compilation and first imports.
    """
    print(title, file=sys.stderr, flush=True)
    for turn in range(1 if is_small() else ROUNDS):
        for entry in entries:
            if entry.wants_turn(turn):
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


def time_over(case: object, ours: Entry, other: Entry) -> Measure:
    return Measure(f"{ours.name}: time over {other.name}", str(case), ours.seconds / other.seconds)
