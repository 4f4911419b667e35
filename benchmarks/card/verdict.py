"""From the records of the stages to the report, the verdict and the exit status."""

import enum
import math
import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from ..compare import report
from ..compare.race import Entry, Finding, Race, Verdict
from ..suite.problems import is_small
from .journal import Check, Collected, End, Record

_Kind = TypeVar("_Kind")


class Status(enum.IntEnum):
    PASSED = 0
    FAILED = 1
    CANNOT_START = 2
    TARGETS_NOT_MET = 3


@dataclass(frozen=True)
class Result:
    """All that one stage recorded."""

    stage: str
    records: Sequence[Record]

    def of(self, kind: type[_Kind]) -> list[_Kind]:
        return [record for record in self.records if isinstance(record, kind)]

    @property
    def end(self) -> End | None:
        return next(iter(self.of(End)), None)

    @property
    def checks(self) -> list[Check]:
        """Return the last word on each check, but the first failure, of which a later one is the effect."""
        latest: dict[str, Check] = {}
        for check in self.of(Check):
            if check.name not in latest or latest[check.name].outcome != "failed":
                latest[check.name] = check
        return list(latest.values())

    @property
    def entries(self) -> list[tuple[Race, Entry]]:
        return [(race, entry) for race in self.of(Race) for entry in race.entries]

    @property
    def faults(self) -> list[tuple[str, str]]:
        """Return a heading and details for all that went wrong."""
        faults = [
            (f"{check.name} failed", check.detail) for check in self.checks if check.outcome == "failed"
        ]
        # A peer that cannot take gigabytes is no fault of ours, and shows as a target that is not measured.
        excuses_peers = bool(self.of(Verdict)) and not is_small()
        for race, entry in self.entries:
            if entry.error and (entry.is_ours or not excuses_peers):
                faults.append((f"{entry.name} failed on {race.title}", entry.error))
        if self.end is None:
            return faults
        if self.end.outcome != "finished":
            running = [f"Still running: {check.name}" for check in self.checks if check.outcome == "running"]
            faults.insert(0, (self.end.outcome, "\n".join([*running, self.end.detail])))
        elif not (faults or self.entries or any(check.outcome == "passed" for check in self.checks)):
            faults.append(("nothing was checked", ""))
        return faults

    @property
    def outcome(self) -> str:
        if self.end is None:
            return "not run"
        if self.end.outcome != "finished":
            return self.end.outcome
        return "failed" if self.faults else "passed"

    @property
    def duration(self) -> str:
        return "" if self.end is None or math.isnan(self.end.seconds) else f"{self.end.seconds:.0f} s"

    @property
    def tally(self) -> str:
        counts = Counter(check.outcome for check in self.checks)
        counts["not reached"] = max((found.count for found in self.of(Collected)), default=0) - counts.total()
        for _, entry in self.entries:
            counts[
                "calls failed" if entry.error else "calls ran" if entry.times else "calls not available"
            ] += 1
        return ", ".join(f"{what}: {count}" for what, count in counts.items() if count > 0)

    def __str__(self) -> str:
        return f"{self.stage:16} {self.outcome:12} {self.duration:>6}  {self.tally}".rstrip()


def _verdicts(results: Sequence[Result]) -> list[Verdict]:
    return [verdict for result in results for verdict in result.of(Verdict)]


def judge(results: Sequence[Result]) -> tuple[Status, str]:
    """Return the exit status, and the verdict in one line."""
    verdicts = _verdicts(results)
    judges_targets = not is_small()
    targets = ""
    if verdicts:
        targets = f" Targets: {report.counts(verdicts)}." if judges_targets else " No target was judged."
    troubles = [f"{result.stage} ({result.outcome})" for result in results if result.outcome != "passed"]
    if troubles:
        return Status.FAILED, f"FAILED: {', '.join(troubles)}.{targets}"
    if judges_targets and any(verdict.outcome != "met" for verdict in verdicts):
        return Status.TARGETS_NOT_MET, f"CORRECT, but not every target is met.{targets}"
    return Status.PASSED, f"PASSED.{targets}"


def _block(text: str) -> str:
    return textwrap.indent(text.strip("\n"), "    ")


def faults(results: Sequence[Result], most: int) -> list[str]:
    """Return paragraphs of Markdown on the first few faults of each stage. The journal has them all."""
    parts = []
    for result in results:
        found = result.faults
        for heading, detail in found[:most]:
            parts += [f"{result.stage}: {heading}", _block(detail)]
        if len(found) > most:
            parts.append(f"{result.stage}: and {len(found) - most} more")
    return [part for part in parts if part]


def unmet(results: Sequence[Result]) -> list[str]:
    """Return a table of the targets that are missed or not measured, if there are any."""
    verdicts = [verdict for verdict in _verdicts(results) if verdict.outcome != "met"]
    return [report.targets(verdicts)] if verdicts and not is_small() else []


def _notes(results: Sequence[Result]) -> list[str]:
    parts = []
    for result in results:
        for check in result.checks:
            if check.outcome == "passed" and check.detail:
                parts += [f"{check.name}:", _block(check.detail)]
        reasons = Counter(check.detail for check in result.checks if check.outcome == "skipped")
        if reasons:
            lines = (
                f"{count:4} {reason.removeprefix('Skipped: ')}" for reason, count in reasons.most_common()
            )
            parts += [f"Skipped in {result.stage}:", _block("\n".join(lines))]
    return parts


def markdown(machine: str, results: Sequence[Result], verdict: str) -> str:
    rows = [[result.stage, result.outcome, result.duration, result.tally] for result in results]
    parts = ["# lsq_scale on a GPU", f"**{verdict}**", machine]
    parts += [
        "## Stages",
        report.table(["Stage", "Outcome", "Took", "Counts"], rows, "llrl"),
        *_notes(results),
    ]
    found = faults(results, most=30)
    if found:
        parts += ["## What went wrong", *found]
    parts.append(report.markdown([record for result in results for record in result.of(Finding)]))
    return "\n\n".join(parts)
