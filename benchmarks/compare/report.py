"""The report as Markdown: the machine, the targets, then every race."""

import datetime
import os
import platform
from collections import Counter
from collections.abc import Iterable, Sequence
from importlib import metadata

from asv.machine import Machine
from threadpoolctl import threadpool_info

from ..suite.devices import cupy, has_gpu
from ..suite.problems import is_small
from .race import Entry, Race, Verdict

_PACKAGES = "lsq_scale numpy scipy scikit-learn statsmodels dask pandas pyarrow duckdb torch cuml cupy"
_TINY = "Tiny sizes: these figures only show that the comparison runs."


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 4):.3g}"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]], alignment: str) -> str:
    rule = ["---:" if side == "r" else "---" for side in alignment]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def _cpu() -> str:
    host = Machine.get_defaults()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return f"{host['cpu']}, {cores} cores, {host['arch']}, {platform.system()}"


def _gpu() -> str:
    if not has_gpu():
        return "none"
    return cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()


def caption() -> str:
    """Return what a plot has to say of itself, since it is shown without the report."""
    return f"CPU: {_cpu()}. GPU: {_gpu()}." + f" {_TINY}" * is_small()


def _machine() -> str:
    blas = {
        f"{lib['internal_api']} {lib['version']} ({lib.get('architecture')}, {lib['num_threads']} threads)"
        for lib in threadpool_info()
        if lib["user_api"] == "blas"
    }
    names = {(found.name, found.version) for found in metadata.distributions()}
    versions = [f"{n} {v}" for p in _PACKAGES.split() for n, v in names if n == p or n.startswith(f"{p}-cu")]
    facts = {
        "Date": str(datetime.date.today()),
        "CPU": _cpu(),
        "Memory": f"{os.sysconf('SC_PHYS_PAGES') * os.sysconf('SC_PAGE_SIZE') / 2**30:.0f} GiB",
        "GPU": _gpu(),
        "BLAS": ", ".join(sorted(blas)),
        "Environment": " ".join(
            f"{name}={value}"
            for name, value in os.environ.items()
            if name.startswith(("OPENBLAS_", "OMP_", "MKL_"))
        ),
        "Versions": ", ".join([f"Python {platform.python_version()}", *versions]),
    }
    return "\n".join(f"- {name}: {fact}" for name, fact in facts.items() if fact)


def _targets(verdicts: Sequence[Verdict]) -> str:
    claims = list(dict.fromkeys(verdict.claim for verdict in verdicts))
    rows = [
        [
            v.claim,
            v.case,
            "" if v.outcome == "not measured" else figure(v.reached) + v.unit,
            f"{v.relation} {v.target:,g}{v.unit}",
            "**missed**" if v.outcome == "missed" else v.outcome,
        ]
        for v in sorted(verdicts, key=lambda verdict: claims.index(verdict.claim))
    ]
    counts = ", ".join(
        f"{count} {outcome}" for outcome, count in Counter(v.outcome for v in verdicts).items()
    )
    return _table(["Measure", "Problem", "Reached", "Target", "Outcome"], rows, "llrrl") + f"\n\n{counts}."


def _row(entry: Entry) -> list[str]:
    if entry.error or not entry.times:
        return [entry.name, f"failed ({entry.error})" if entry.error else "not available", "", ""]
    digits = "" if entry.digits is None else f"{entry.digits:.1f}"
    return [
        entry.name,
        figure(1e3 * entry.seconds),
        digits,
        figure(entry.memory / 1e6) if entry.memory else "",
    ]


def markdown(races: Sequence[Race], verdicts: Sequence[Verdict]) -> str:
    parts = ["# lsq_scale against its peers"]
    parts += [f"**{_TINY}**"] * is_small()
    parts += [_machine(), "## Targets", _targets(verdicts), "## Time and correct digits"]
    for race in races:
        columns = 4 if any(entry.memory for entry in race.entries) else 3
        header = ["Call", "Time (ms)", "Correct digits", "Memory (MB)"][:columns]
        rows = (_row(entry)[:columns] for entry in race.entries)
        parts += [f"### {race.title}", _table(header, rows, "lrrr"[:columns])]
    return "\n\n".join(parts) + "\n"
