"""The targets of the compiled kernels: tall, dense data against the hardware floor and the plain `ols`."""

import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

import lsq_scale as lsq

from ..suite import exact
from ..suite.problems import Problem, is_small
from . import floors, peers
from .peers import ours
from .process import Process
from .race import Entry, Findings, Race, Verdict, faster, no_slower, race

_VALUES = 64_000_000
_DISTINCT = 100_003


def _problems(*widths: int) -> Iterator[Problem]:
    if is_small():
        return iter([Problem(8000, 16)])
    return (Problem(min(_VALUES // p, 16_000_000), p, distinct=_DISTINCT) for p in widths)


def _ols(problem: Problem, name: str = "lsq.ols", **options: object) -> Entry:
    return ours(name, lsq.ols, *problem.arrays(), exact.ridge(problem.gram()), **options)


def widths() -> Findings:
    """ols and ridge from 1 to 300 columns, against the hardware floor."""
    yield floors.ceilings(np).measurement
    for problem in _problems(1, 2, 5, 8, 13, 16, 23, 32, 47, 64, 100, 128, 200, 300):
        X, y = problem.arrays()
        floor = floors.floor(X, y)
        ols = ours("lsq.ols", lsq.ols, X, y, exact.ridge(problem.gram()))
        ridge = ours("lsq.ridge", lsq.ridge, X, y, exact.ridge(problem.gram(), 1.0), alpha=1.0)
        yield race(f"{problem}, against the floor", [floor, ols, ridge])
        p = problem.columns
        target = 1.5 if p <= 16 else 2.5 if 32 < p <= 128 else 2
        yield from (no_slower(problem, entry, floor, target) for entry in (ols, ridge))


def variants() -> Findings:
    """Weights, float32, F order, a frame and refine=True, against the plain case."""
    for problem in _problems(16, 32, 64, 128):
        X, y = problem.arrays()
        answer, weighted = exact.ridge(problem.gram()), replace(problem, weighted=True)
        frame = pd.concat([pd.Series(column.copy()) for column in X.T], axis=1)  # each column on its own
        others = [
            _ols(replace(problem, dtype="float32"), "lsq.ols on float32"),
            ours("lsq.ols in F order", lsq.ols, np.asfortranarray(X), y, answer),
            ours("lsq.ols on a frame", lsq.ols, frame, y, answer),
            ours(
                "lsq.ols with weights",
                lsq.ols,
                X,
                y,
                exact.ridge(weighted.gram()),
                weights=weighted.weights(),
            ),
        ]
        ols = ours("lsq.ols", lsq.ols, X, y, answer)
        refined = ours("lsq.ols(refine=True)", lsq.ols, X, y, answer, refine=True)
        yield race(f"{problem}, kinds of input", [ols, *others, refined])
        yield from (no_slower(problem, other, ols, 1.3) for other in others)
        yield no_slower(problem, refined, ols, 5)


def ill() -> Findings:
    """The default ols at κ = 1e8."""
    for shape in _problems(16, 64, 256):
        problem = replace(shape, kappa=1e8)
        X, y = problem.arrays()
        ols = ours("lsq.ols at κ = 1e8", lsq.ols, X, y, exact.ridge(problem.gram()))
        numpy = peers.numpy_lstsq(peers.with_ones(X), y, ols.exact)
        others = [peers.sklearn_ols(X, y, ols.exact), peers.normal_equations(X, y, ols.exact)]
        yield race(str(problem), [ols, numpy, *others])
        yield faster(shape, ols, numpy, 8 if problem.columns <= 64 else 2)


def robust() -> Findings:
    """Robust and clustered errors and diagnostics, against the plain ols and statsmodels."""
    for problem in (replace(each, distinct=None) for each in _problems(16, 64)):
        X, y = problem.arrays()
        clusters = np.random.default_rng(0).integers(50 if is_small() else 50_000, size=len(y))

        def entry(name: str, kind: str, X=X, y=y, problem=problem, **options: object) -> Entry:
            errors = exact.robust_errors(problem.gram(), X, y, kind, options.get("cluster", ()))
            return Entry(f"lsq.ols({name})", lambda: lsq.ols(X, y, **options).stderr, errors)

        ols = _ols(problem)
        hc1 = entry('cov="HC1"', "HC1", cov="HC1")
        others = [
            entry('cov="HC3"', "HC3", cov="HC3"),
            entry("cluster=…", "cluster", cluster=clusters),
            _ols(problem, "lsq.ols(diagnostics=True)", diagnostics=True),
        ]
        statsmodels = peers.statsmodels_hc1(peers.with_ones(X), y, hc1.exact)
        yield race(f"{problem}, robust errors", [ols, hc1, *others, statsmodels])
        yield no_slower(problem, hc1, ols, 2.5)
        yield from (no_slower(problem, other, ols, 4) for other in others)
        yield faster(problem, hc1, statsmodels, 10)


def predict() -> Findings:
    """predict against a bare X @ b."""
    problem = Problem(8000, 16) if is_small() else Problem(1_000_000, 32)
    X, y = problem.arrays()
    fit = lsq.ols(X, y)
    slopes = fit.coef.copy()
    entries = [Entry("lsq.Fit.predict", lambda: fit.predict(X)), Entry("bare X @ b", lambda: X @ slopes)]
    yield race(f"{problem}, predictions", entries)
    yield no_slower(problem, *entries, 1.2)


def descent() -> Findings:
    """Gradient descent by batches and by single rows, against scikit-learn's SGDRegressor."""
    from sklearn.linear_model import SGDRegressor

    for rows, batch, target in [(500, 16, 3)] if is_small() else [(1_000_000, 256, 0.2), (20_000, 1, 3)]:
        problem = Problem(rows, 32)
        X, y = problem.arrays()
        answer = exact.ridge(problem.gram())
        descend = ours(
            f"lsq.gradient_descent(batch_size={batch})", lsq.gradient_descent, X, y, answer, batch_size=batch
        )
        # It needs centred columns to converge, and is given them before the clock starts.
        means = X.mean(axis=0)
        centred, model = X - means, SGDRegressor(penalty=None, random_state=0)

        def fit(means=means, y=y, centred=centred, model=model) -> list[float]:
            model.fit(centred, y)
            return [model.intercept_[0] - means @ model.coef_, *model.coef_]

        peer = Entry("sklearn SGDRegressor", fit, answer)
        yield race(f"{problem}, descent", [descend, peer])
        yield no_slower(problem, descend, peer, target)


def start() -> Findings:
    """What the first large fit of a process costs beyond the second, with and without kernels on disk."""
    command = [sys.executable, "-m", f"{__package__}.programs.first_fit", "1000" if is_small() else "1000000"]
    with tempfile.TemporaryDirectory() as cache:
        process = Process("lsq.ols, twice in a process", command, float, LSQ_SCALE_CACHE=cache)
        first_ever, *later = (process.once() for _ in range(2 if is_small() else 4))
    case = "1,000,000 × 32"
    yield Race(f"{case}, a whole process", [process])
    yield Verdict("lsq.ols: the first ever, beyond the second", case, first_ever, "≤", 5, " s")
    yield Verdict("lsq.ols: the first of a process, beyond the second", case, min(later), "≤", 0.15, " s")
