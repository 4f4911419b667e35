"""Many small fits, beside polars-ds and polars-ols.

Those need a Polars of their own. LSQ_SCALE_POLARS_PYTHON names the Python that has them; by default this one.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import lsq_scale as lsq

from ..suite.exact import correct_digits
from ..suite.problems import is_small
from .race import Entry, Findings, Race, Verdict, race, time_over

_WINDOW = 250


def _problem(n: int, groups: int) -> tuple[Any, Any, Any]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, 5))
    return X, 1 + X @ np.arange(1.0, 6.0) + rng.standard_normal(n), rng.integers(0, groups, n)


def _parameters(X: Any, y: Any) -> list[float]:
    fit = lsq.ols(X, y, refine=True)
    return [fit.intercept, *fit.coef]


def _ours(name: str, fit: Callable[[], lsq.Fits], exact: Any = None) -> Entry:
    """The answer is the last fit. Every fit has its standard errors, for which no peer is asked."""

    def call() -> list[float]:
        fits = fit()
        return [fits.intercept[-1], *fits.coef[-1]]

    return Entry(name, call, exact)


def _peers(kind: str, X: Any, y: Any, g: Any, exact: Any) -> list[Entry]:
    python = os.environ.get("LSQ_SCALE_POLARS_PYTHON", sys.executable)
    probe = "import importlib.util as u; exit(not (u.find_spec('polars_ds') or u.find_spec('polars_ols')))"
    if subprocess.run([python, "-c", probe], check=False).returncode:
        return []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "problem.npz")
        np.savez(path, X=X, y=y, g=g)
        program = Path(__file__).with_name("programs") / "with_polars.py"
        found = json.loads(subprocess.check_output([python, program, kind, path, str(_WINDOW)]))
    return [
        Entry(name, times=each["times"], digits=correct_digits(each["parameters"], exact))
        for name, each in found.items()
    ]


def _against(title: str, ours: Entry, peers: list[Entry], target: float) -> Findings:
    yield Race(title, [*race(title, [ours]).entries, *peers])
    fastest = min((peer.seconds for peer in peers), default=np.nan)
    yield Verdict(f"{ours.name}: time over the faster peer", title, ours.seconds / fastest, "≤", target)


def groups() -> Findings:
    """ols_by on many groups of unsorted rows."""
    n, count = (4_000, 40) if is_small() else (2_000_000, 20_000)
    X, y, g = _problem(n, count)
    exact = _parameters(X[g == count - 1], y[g == count - 1])
    ours = _ours("lsq.ols_by", lambda: lsq.ols_by(X, y, by=g), exact)
    yield from _against(f"{count:,} groups in {n:,} × 5", ours, _peers("groups", X, y, g, exact), 1 / 3)


def windows() -> Findings:
    """ols_rolling, and its time for windows of other lengths."""
    n = 2_000 if is_small() else 1_000_000
    X, y, g = _problem(n, 1)
    exact = _parameters(X[-_WINDOW:], y[-_WINDOW:])

    def rolling(name: str, window: int | None, exact: Any = None) -> Entry:
        return _ours(name, lambda: lsq.ols_rolling(X, y, window=window, min_rows=10), exact)

    title = f"Windows of {_WINDOW} over {n:,} × 5"
    yield from _against(
        title, rolling("lsq.ols_rolling", _WINDOW, exact), _peers("windows", X, y, g, exact), 0.5
    )
    lengths = [
        rolling(f"lsq.ols_rolling, window={window}", window) for window in (_WINDOW, 10, n // 10, None)
    ]
    yield race(f"Other windows over {n:,} × 5", lengths)
    for entry in lengths[1:]:
        yield time_over(f"{n:,} × 5", entry, lengths[0])
