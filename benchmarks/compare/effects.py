"""Fixed effects for workers, firms and years: in memory against fereg, and from Parquet."""

import sys
import tempfile
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

import lsq_scale as lsq

from ..suite.problems import is_small
from .process import Process
from .race import Entry, Findings, Measure, Rules, Verdict, no_slower, race

DESIGNS = ("random", "ring", "mobility")
_YEARS = 10
_ROWS_PER_FIRM = 230
_REGIONS = 200
_BRIEF = Rules(rest=0.0, turn=0.0, least_turns=2, enough=0.0, least_digits=7)  # the peer is the reference


def _firms(design: str, workers: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return each worker's firm in each year.

    "random" is well connected. In "ring" the firms take turns, which links each only to its neighbours. In
    "mobility" their sizes are Pareto, one worker in twenty moves in a year, and mostly within the region.
    """
    if design == "random":
        return rng.integers(count, size=workers * _YEARS)
    if design == "ring":
        return np.arange(workers * _YEARS) % count
    sizes = 1 + rng.pareto(1.0, count).clip(max=1000)
    places = [rng.random(workers)]
    for _ in range(_YEARS - 1):
        moves, far, spot = rng.random((3, workers))
        offers = np.where(far < 0.1, spot, (np.floor(_REGIONS * places[-1]) + spot) / _REGIONS)
        places.append(np.where(moves < 0.05, offers, places[-1]))
    return np.searchsorted(sizes.cumsum() / sizes.sum(), np.ravel(places, order="F")).clip(max=count - 1)


def panel(design: str, n: int, regressors: int, seed: int = 0) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    worker, year = np.divmod(np.arange(n), _YEARS)
    keys = {"worker": worker, "firm": _firms(design, n // _YEARS, n // _ROWS_PER_FIRM, rng), "year": year}
    effects = sum(rng.standard_normal(key.max() + 1)[key] for key in keys.values())
    X = {f"x{j}": rng.standard_normal(n) + effects / j for j in range(1, regressors + 1)}
    y = effects + rng.standard_normal(n) + sum(column / j for j, column in enumerate(X.values(), 1))
    return pd.DataFrame({"y": y, **X, **keys}, copy=False)


def _formula(regressors: int) -> str:
    return f"y ~ {' + '.join(f'x{j}' for j in range(1, regressors + 1))} | worker + firm + year"


def _against_fereg(frame: pd.DataFrame, case: str, regressors: int, cluster: str | None) -> Findings:
    formula = _formula(regressors)

    def ours() -> list[float]:
        return lsq.ols(formula, frame, cluster=cluster).table().coef.tolist()

    def theirs() -> list[float]:
        import fereg

        with warnings.catch_warnings(action="ignore"):  # of singletons
            return fereg.feols(formula, frame, vcov={"CRV1": cluster} if cluster else "iid").coef().tolist()

    peer = Entry("fereg", theirs if find_spec("fereg") else None, rules=_BRIEF)
    if peer.call is not None:
        answer = peer.once()
        peer.rules = Rules(rest=0.0, turn=0.0, least_turns=1, enough=0.0)
    entry = Entry("lsq.ols", ours, None if peer.call is None else answer, rules=_BRIEF)
    case = f"{case}, {len(frame):,} × {regressors}"
    yield race(case, [entry, peer])
    yield no_slower(case, entry, peer, 0.5)


def _designs(shuffled: bool, cases: list[tuple[int, str | None]]) -> Findings:
    for design in DESIGNS[-1:] if is_small() else DESIGNS:
        frame = panel(design, 5000 if is_small() else 5_000_000, max(count for count, _ in cases))
        if shuffled:
            frame = frame.sample(frac=1, random_state=0, ignore_index=True)
        for regressors, cluster in cases:
            case = design + ", shuffled" * shuffled + (f", by {cluster}" if cluster else "")
            yield from _against_fereg(frame, case, regressors, cluster)


def panels() -> Findings:
    """Three fixed effects on sorted rows, against fereg."""
    return _designs(shuffled=False, cases=[(1, None), (10, None)])


def panels_shuffled() -> Findings:
    """The same on shuffled rows."""
    return _designs(shuffled=True, cases=[(1, None), (10, None)])


def panels_clustered() -> Findings:
    """The same with errors clustered by firm and by worker."""
    return _designs(shuffled=True, cases=[(1, "firm"), (1, "worker")])


def panel_files() -> Findings:
    """The lsq-scale command with three fixed effects on Parquet, and its memory on ten times the rows."""
    n = 5000 if is_small() else 5_000_000
    with tempfile.TemporaryDirectory() as scratch:
        frame = panel("mobility", n, 1)
        paths = [str(Path(scratch, f"{copy}.parquet")) for copy in range(10)]
        for copy, path in enumerate(paths):  # Each file has its own workers.
            frame.assign(worker=frame.worker + copy * n // _YEARS).to_parquet(path)
        del frame
        command = [sys.executable, "-m", "lsq_scale", "fit", _formula(1)]
        one = Process("lsq-scale fit", [*command, paths[0]])
        ten = Process("lsq-scale fit, 10 × the rows", [*command, *paths])
        one.rules = _BRIEF
        ten.rules = Rules(least_turns=1, enough=0.0)
        case = f"mobility, {n:,} rows of Parquet"
        yield race(f"{case}, whole processes", [one, ten])
    yield Verdict(f"{one.name}: peak memory", case, one.megabytes, "<", 600, " MB")
    added = 1e6 * (ten.megabytes - one.megabytes) / (9 * n)
    yield Verdict(f"{ten.name}: memory for each further row", case, added, "≤", 40, " bytes")
    yield Measure(f"{one.name}: time", case, one.seconds, " s")
