"""Formulas over frames in memory: what a formula costs beside arrays, and what many levels cost."""

import numpy as np
import pandas as pd

import lsq_scale as lsq

from ..suite import exact
from ..suite.problems import Problem, is_small
from .peers import ours
from .race import Findings, no_slower, race


def _frame(problem: Problem) -> tuple[pd.DataFrame, str]:
    X, y = problem.arrays()
    columns = {f"x{j}": column.copy() for j, column in enumerate(X.T)}
    return pd.DataFrame({**columns, "y": y}, copy=False), "y ~ " + " + ".join(columns)


def frames() -> Findings:
    """A formula over a frame of numbers, against the same arrays."""
    for shape in [(8000, 8)] if is_small() else [(4_000_000, 8), (1_000_000, 64)]:
        problem = Problem(*shape, distinct=100_003)
        frame, formula = _frame(problem)
        answer = exact.ridge(problem.gram())
        entries = [
            ours("lsq.ols on a formula", lsq.ols, formula, frame, answer),
            ours("lsq.ols", lsq.ols, *problem.arrays(), answer),
        ]
        yield race(f"{problem}, a formula", entries)
        yield no_slower(problem, *entries, 1.3)


def levels() -> Findings:
    """A category of 1,000 levels, against one of 10."""
    problem = Problem(8000 if is_small() else 10_000_000, 3, distinct=100_003)
    frame, formula = _frame(problem)
    entries = []
    for count in (1000, 10):
        codes = np.random.default_rng(0).integers(count, size=len(frame))
        frame[f"c{count}"] = pd.Categorical.from_codes(codes, [f"level {i}" for i in range(count)])
        entries.append(ours(f"lsq.ols with {count:,} levels", lsq.ols, f"{formula} + c{count}", frame, None))
    yield race(f"{problem} and a category", entries)
    yield no_slower(problem, *entries, 1.5)
