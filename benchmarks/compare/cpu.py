"""The races on a CPU, each with its targets."""

import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

import lsq_scale as lsq

from ..suite import exact
from ..suite.devices import chunked, extra_memory
from ..suite.problems import Problem, is_small
from . import floors, peers
from .peers import ours
from .process import Process
from .race import Entry, Findings, Race, Verdict, faster, no_slower, race


def _problems() -> Iterator[Problem]:
    shapes = [(8000, 16)] if is_small() else [(4_000_000, 16), (1_000_000, 64), (250_000, 256)]
    return (Problem(*shape) for shape in shapes)


def _middle() -> Problem:
    return Problem(8000, 16) if is_small() else Problem(1_000_000, 64)


def _ols(problem: Problem, name: str = "lsq.ols", **options: object) -> Entry:
    return ours(name, lsq.ols, *problem.arrays(), exact.ridge(problem.gram()), **options)


def plain() -> Findings:
    """ols, ridge, TSQR and Dask input, against the floor and every peer."""
    yield floors.ceilings(np).measurement
    for problem in _problems():
        X, y = problem.arrays()
        design, rows = peers.with_ones(X), min(64_000_000 // X[0].nbytes, len(X) // 2)
        answer, shrunk = exact.ridge(problem.gram()), exact.ridge(problem.gram(), 1.0)
        least_squares = [
            floors.floor(X, y),
            bare := peers.bare_products(X, y),
            ols := ours("lsq.ols", lsq.ols, X, y, answer),
            tsqr := ours('lsq.ols(method="tsqr")', lsq.ols, X, y, answer, method="tsqr"),
            peers.normal_equations(X, y, answer),
            sklearn := peers.sklearn_ols(X, y, answer),
            numpy := peers.numpy_lstsq(design, y, answer),
            peers.statsmodels_ols(design, y, answer),
            lazy := ours("lsq.ols on Dask", lsq.ols, chunked(X, rows), chunked(y, rows), answer),
            dask := peers.dask_lstsq(chunked(design, rows), chunked(y, rows), answer),
        ]
        ridge = ours("lsq.ridge", lsq.ridge, X, y, shrunk, alpha=1.0)
        sklearn_ridge = peers.sklearn_ridge(X, y, shrunk, 1.0)
        yield race(str(problem), least_squares)
        yield race(f"{problem}, ridge", [ridge, sklearn_ridge])
        wide = problem.columns >= 256
        yield no_slower(problem, ols, bare, 1.5)
        yield faster(problem, ols, sklearn, 10)
        yield faster(problem, ols, numpy, 10)
        yield faster(problem, ridge, sklearn_ridge, 1.3 if wide else 2)
        yield faster(problem, tsqr, numpy, 1.5 if wide else 2.5)
        yield no_slower(problem, lazy, ols, 1.5)
        yield faster(problem, lazy, dask, 10)


def tiny() -> Findings:
    """ols on 1,000 × 10, where overhead is everything."""
    problem = Problem(1000, 10)
    X, y = problem.arrays()
    ols, design = _ols(problem), peers.with_ones(X)
    sklearn = peers.sklearn_ols(X, y, ols.exact)
    numpy = peers.numpy_lstsq(design, y, ols.exact)
    statsmodels = peers.statsmodels_ols(design, y, ols.exact, errors=True)
    yield race(str(problem), [ols, sklearn, numpy, statsmodels])
    yield no_slower(problem, ols, statsmodels, 1.5)


def scaling() -> Findings:
    """Time and extra memory with ten times the rows, and extra memory on two threads."""
    for shape in _problems():
        problem = replace(shape, distinct=100_003)
        usual, tenfold = (
            _ols(problem),
            _ols(replace(problem, rows=10 * problem.rows), "lsq.ols, 10 × the rows"),
        )
        usual.memory, tenfold.memory = extra_memory(usual.call), extra_memory(tenfold.call)
        yield race(f"{problem}, growth", [usual, tenfold])
        yield no_slower(problem, tenfold, usual, 11)
        # Threads overlap differently from run to run, so "the same" has to allow for a buffer or two.
        growth = (tenfold.memory - usual.memory) / 1e6
        yield Verdict(f"{tenfold.name}: rise in extra memory", str(problem), growth, "≤", 2, " MB")
        for method in ("auto", "tsqr"):
            name = f'lsq.ols(method="{method}", threads=2)'
            used = extra_memory(ours(name, lsq.ols, *problem.arrays(), None, method=method, threads=2).call)
            yield Verdict(f"{name}: extra memory", str(problem), used / 1e6, "<", 64, " MB")


def cv() -> Findings:
    """ridge_cv and lasso_cv with 5 folds and 100 alphas, against one ols."""
    problem = _middle()
    X, y = problem.arrays()

    def entry(function: Callable[..., Any], solve: Callable[..., Any], alphas: Any = None) -> Entry:
        name = f"lsq.{function.__name__}, {'its own grid' if alphas is None else '100 alphas'}"
        answer = solve(problem.gram(), function(X, y, alphas=alphas).alpha)
        return ours(name, function, X, y, answer, alphas=alphas, folds=5)

    # With so many rows the least penalty is often the best.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The best alpha", lsq.ConvergenceWarning)
        entries = [
            ols := _ols(problem),
            ridge := entry(lsq.ridge_cv, exact.ridge, np.geomspace(1e-2, 1e6, 100)),
            lasso := entry(lsq.lasso_cv, exact.lasso, np.geomspace(1e-5, 0.5, 100)),
            entry(lsq.ridge_cv, exact.ridge),
            entry(lsq.lasso_cv, exact.lasso),
        ]
        result = race(f"{problem}, 5 folds", entries)
    yield result
    yield no_slower(problem, ridge, ols, 3)
    yield no_slower(problem, lasso, ols, 5)


def sparse() -> Findings:
    """The peak memory of gradient descent on a sparse 1,000,000 × 1,000,000 problem, data included."""
    size = 2000 if is_small() else 1_000_000
    command = [sys.executable, "-m", f"{__package__}.programs.sparse_descent", str(size)]
    descent = Process("lsq.gradient_descent", command=command)
    descent.take_turn()
    case = f"{size:,} × {size:,}, 20 values a row"
    yield Race(f"{case}, a whole process", [descent])
    yield Verdict(f"{descent.name}: peak memory", case, descent.megabytes, "<", 2000, " MB")
