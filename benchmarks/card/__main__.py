"""Check lsq_scale on a GPU in under ten minutes: its kernels, the flights, its targets and its tests."""

import argparse
import math
import os
import signal
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from ..suite.problems import make_small
from . import process, stages, verdict
from .journal import End, Journal, Machine
from .stages import ROOT
from .verdict import Result, Status

_LOOK_SECONDS = 90  # the first import of CuPy may come from a cold disk
_EMULATION_SECONDS = 7200  # only a hang should reach it, however slow the CPU
_LAST_LINES = 30
_EMULATED = "This is the CPU emulation, which shows that the command works. No GPU ran, and nothing is timed."


def _default_flights() -> Path:
    folder = os.environ.get("LSQ_SCALE_REFERENCE_DATA")
    return Path(folder, "flights.parquet") if folder else ROOT / "examples/data/flights_sample.parquet"


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.card", description=__doc__)
    parser.add_argument(
        "stages",
        metavar="STAGE",
        nargs="*",
        help=f"any of {', '.join(stages.SHARES)}, or targets for all its parts; by default all",
    )
    parser.add_argument(
        "--output", type=Path, default=Path("build/card"), metavar="FOLDER", help="default: %(default)s"
    )
    parser.add_argument(
        "--flights",
        type=Path,
        default=_default_flights(),
        metavar="FILE",
        help="default: flights.parquet in LSQ_SCALE_REFERENCE_DATA if that is set, else the shipped sample",
    )
    parser.add_argument("--seconds", type=int, help=f"for all the stages together; default: {stages.SECONDS}")
    parser.add_argument("--small", action="store_true", help="tiny sizes, which judge no target")
    parser.add_argument("--emulate", action="store_true", help="tiny sizes on the CPU emulation, untimed")
    arguments = parser.parse_args()
    for name in arguments.stages:
        if not stages.named(name):
            parser.error(f"there is no stage {name!r}; choose from targets, {', '.join(stages.SHARES)}")
    asked = {stage for name in arguments.stages for stage in stages.named(name)}
    arguments.stages = [stage for stage in stages.SHARES if stage in asked or not asked]
    if "flights" in arguments.stages and not arguments.flights.is_file():
        parser.error(f"there is no file {arguments.flights}; name the flights with --flights")
    if arguments.seconds is None:
        arguments.seconds = _EMULATION_SECONDS if arguments.emulate else stages.SECONDS
    if not 0 < arguments.seconds <= 86_400:
        parser.error("--seconds must be between 1 and 86400")
    return arguments


@dataclass(frozen=True)
class _Run:
    """Starts the stages. It never calls CUDA itself, so nothing on the card can hang it."""

    folder: Path
    flights: Path
    emulated: bool

    @property
    def journal(self) -> Journal:
        return Journal(self.folder / "card.jsonl")

    @property
    def log(self) -> Path:
        return self.folder / "card.log"

    def clear(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        self.journal.path.write_bytes(b"")
        self.log.write_bytes(b"")

    def result(self, stage: str) -> Result:
        return Result(stage, self.journal.read()[stage])

    def stage(self, stage: str, deadline: float) -> Result:
        command = [sys.executable, "-um", f"{__package__}.stage", stage]
        command += [f"--journal={self.journal.path}", f"--flights={self.flights}"]
        command += ["--emulate"] * self.emulated
        start = time.monotonic()
        with self.log.open("ab", buffering=0) as log:
            log.write(f"\n==== {stage}\n".encode())
            offset = log.tell()
            try:
                status = process.run(command, deadline - start, log)
            except KeyboardInterrupt:
                outcome = "interrupted"
            else:
                outcome = {0: "finished", None: "out of time"}.get(status, "crashed")
        seconds = math.nan if self.emulated else time.monotonic() - start
        lines = self.log.read_bytes()[offset:].decode(errors="replace").splitlines()
        detail = "" if outcome == "finished" else "\n".join(lines[-_LAST_LINES:])
        self.journal.trim()
        self.journal.write(stage, End(outcome, seconds, detail))
        return self.result(stage)


def _look(flights: Path, emulated: bool) -> Result:
    """Look at the machine from a scratch folder, so that a run that cannot start overwrites nothing."""
    with tempfile.TemporaryDirectory() as scratch:
        run = _Run(Path(scratch), flights, emulated)
        run.clear()
        return run.stage("machine", time.monotonic() + _LOOK_SECONDS)


def main() -> Status:
    start = time.monotonic()
    arguments = _arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as Ctrl-C does, it ends the stage too
    if arguments.small or arguments.emulate:
        make_small()
    run = _Run(arguments.output.resolve(), arguments.flights.resolve(), arguments.emulate)

    look = _look(run.flights, run.emulated)
    if not look.of(Machine):
        reasons = [check.detail for check in look.checks] or verdict.faults([look], most=1)
        print("\n".join(reasons), file=sys.stderr)
        return Status.CANNOT_START
    machine = look.of(Machine)[0]
    heading = f"**{_EMULATED}**\n\n" * run.emulated + machine.description
    run.clear()
    run.journal.write("machine", machine)
    results = {stage: Result(stage, []) for stage in arguments.stages}

    def conclude() -> tuple[Status, str]:
        status, line = verdict.judge(list(results.values()))
        line += " This was the emulation." * run.emulated
        page = verdict.markdown(heading, list(results.values()), line)
        (run.folder / "card.md").write_text(page, encoding="utf-8")
        return status, line

    status, line = conclude()
    deadlines = stages.deadlines(arguments.stages, time.monotonic(), start + arguments.seconds)
    for stage, deadline in deadlines.items():
        results[stage] = run.stage(stage, deadline)
        status, line = conclude()
        print(results[stage], flush=True)
        if results[stage].outcome == "interrupted":
            break
    parts = verdict.faults(list(results.values()), most=3)
    parts += verdict.unmet(list(results.values()))
    print("", *parts, f"The report is {run.folder / 'card.md'}", line, sep="\n")
    return status


if __name__ == "__main__":
    sys.exit(main())
