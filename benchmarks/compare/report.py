"""Findings as Markdown: the targets, the other figures, then every race."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeVar

from .race import Entry, Finding, Measure, Race, Verdict

_Claim = TypeVar("_Claim", Verdict, Measure)


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 4):.3g}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]], alignment: str) -> str:
    rule = ["---:" if side == "r" else "---" for side in alignment]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def _by_claim(findings: Sequence[_Claim]) -> list[_Claim]:
    claims = list(dict.fromkeys(finding.claim for finding in findings))
    return sorted(findings, key=lambda finding: claims.index(finding.claim))


def _reached(finding: Verdict | Measure) -> list[str]:
    value = "" if math.isnan(finding.reached) else figure(finding.reached) + finding.unit
    return [finding.claim, finding.case, value]


def counts(verdicts: Sequence[Verdict]) -> str:
    outcomes = Counter(verdict.outcome for verdict in verdicts)
    return ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())


def targets(verdicts: Sequence[Verdict]) -> str:
    rows = [
        [
            *_reached(verdict),
            f"{verdict.relation} {verdict.target:,g}{verdict.unit}",
            "**missed**" if verdict.outcome == "missed" else verdict.outcome,
        ]
        for verdict in _by_claim(verdicts)
    ]
    return table(["Measure", "Problem", "Reached", "Target", "Outcome"], rows, "llrrl")


def _row(entry: Entry) -> list[str]:
    if entry.error or not entry.times:
        return [entry.name, f"failed ({entry.error})" if entry.error else "not available", "", ""]
    return [
        entry.name,
        "not timed" if math.isnan(entry.seconds) else figure(1e3 * entry.seconds),
        "" if entry.digits is None else f"{entry.digits:.1f}",
        figure(entry.memory / 1e6) if entry.memory else "",
    ]


def _races(races: Sequence[Race]) -> list[str]:
    """Races with one title share a table."""
    by_title = defaultdict(list)
    for race in races:
        by_title[race.title] += race.entries
    parts = []
    for title, entries in by_title.items():
        columns = 4 if any(entry.memory for entry in entries) else 3
        header = ["Call", "Time (ms)", "Correct digits", "Memory (MB)"][:columns]
        rows = (_row(entry)[:columns] for entry in entries)
        parts += [f"### {title}", table(header, rows, "lrrr"[:columns])]
    return parts


def markdown(findings: Sequence[Finding]) -> str:
    verdicts = [finding for finding in findings if isinstance(finding, Verdict)]
    measures = [finding for finding in findings if isinstance(finding, Measure)]
    races = [finding for finding in findings if isinstance(finding, Race)]
    parts = []
    if verdicts:
        parts += ["## Targets", targets(verdicts), f"{counts(verdicts)}."]
    if measures:
        rows = map(_reached, _by_claim(measures))
        parts += ["## Figures without a target", table(["Measure", "Problem", "Reached"], rows, "llr")]
    if races:
        parts += ["## Time and correct digits", *_races(races)]
    return "\n\n".join(parts) + "\n"
