"""The results as a file with one JSON object to a line. A stage adds each result as soon as it has it."""

import json
import os
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from ..compare.race import Entry, Finding, Measure, Race, Verdict


@dataclass(frozen=True)
class Machine:
    description: str


@dataclass(frozen=True)
class Collected:
    """How many checks a stage is going to make."""

    count: int


@dataclass(frozen=True)
class Check:
    """A test, or a comparison with the CPU. A later record of the same name replaces an earlier one."""

    name: str
    outcome: Literal["running", "passed", "skipped", "failed"]
    detail: str = ""


@dataclass(frozen=True)
class End:
    """How a stage's process ended."""

    outcome: Literal["finished", "crashed", "out of time", "interrupted"]
    seconds: float
    detail: str = ""


Record = Machine | Collected | Check | End | Finding

_KINDS = {kind.__name__: kind for kind in (Machine, Collected, Check, End, Verdict, Measure)}
_ENTRY_FIELDS = ("name", "times", "digits", "memory", "error")


def _fields(record: Record) -> dict[str, Any]:
    if isinstance(record, Race):
        entries = [{name: getattr(entry, name) for name in _ENTRY_FIELDS} for entry in record.entries]
        return {"title": record.title, "entries": entries}
    return asdict(record)


def _record(kind: str, fields: dict[str, Any]) -> Record:
    if kind == "Race":
        return Race(fields["title"], [Entry(**entry) for entry in fields["entries"]])
    return _KINDS[kind](**fields)


@dataclass(frozen=True)
class Journal:
    path: Path

    def write(self, stage: str, record: Record) -> None:
        line = json.dumps({"stage": stage, "kind": type(record).__name__, **_fields(record)})
        with self.path.open("a", encoding="ascii") as file:
            file.write(f"{line}\n")

    def trim(self) -> None:
        """Drop the half of a line that a killed stage may have left."""
        os.truncate(self.path, self.path.read_bytes().rfind(b"\n") + 1)

    def read(self) -> dict[str, list[Record]]:
        """Return the records of each stage."""
        records = defaultdict(list)
        for line in self.path.read_text(encoding="ascii").splitlines():
            fields = json.loads(line)
            stage = fields.pop("stage")
            kind = fields.pop("kind")
            records[stage].append(_record(kind, fields))
        return records
