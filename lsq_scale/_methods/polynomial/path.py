"""The plain coefficients of many degrees, from one factor. Those that lack 9 digits share one more read."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..._backends import Block, backend_of
from ..._model.factor import RFactor
from ..._model.linear import LinearModel
from ..._reductions.passes import reduce_to_factor
from ..._solvers.accuracy import RSS_GOAL
from ..._solvers.ols import least_squares
from ..._solvers.solution import AssessedSolution
from ..._sources.dataset import Dataset
from ..._sources.origins import beside_residuals
from ..._types import Floats, Ints
from ..evaluation import residuals
from .basis import Basis
from .fit import conversion_cancels, expanded, up_to, with_columns, with_rows


def plain_path(data: Dataset, basis: Basis, factor: RFactor, degrees: Ints, may_refine: bool) -> Floats:
    """Return shape (c, highest degree, k), given the factor of the data in the basis of that degree."""
    solutions = [up_to(factor, degree, basis.intercept) for degree in degrees.tolist()]
    bases = [replace(basis, degree=solution.scaled.p) for solution in solutions]

    def plain(c: int, solution: AssessedSolution) -> Floats:
        return with_rows(bases[c].parameters(solution.linear)[1:], basis.degree)

    path = np.stack([plain(c, solution) for c, solution in enumerate(solutions)])
    rough = [
        c
        for c, each in enumerate(solutions)
        if may_refine and bases[c].degree and conversion_cancels(each, bases[c], RSS_GOAL)
    ]
    if not rough:
        return path

    models = [with_columns(solutions[c].linear, basis.degree) for c in rough]
    columns = expanded(data, basis, exactly=True)
    left = reduce_to_factor(columns.transformed(partial(_with_residuals, models)), factor.method)
    for c, targets in zip(rough, np.split(np.arange(len(rough) * path.shape[2]), len(rough)), strict=True):
        step = least_squares(left.targets(targets).columns(np.arange(bases[c].degree)), basis.intercept)
        path[c] += np.where(np.isfinite(path[c]), plain(c, step), 0.0)
    return path


def _with_residuals(models: list[LinearModel], block: Block) -> Block:
    r = backend_of(block).xp.concat([residuals(model, block, exactly=True) for model in models], axis=1)
    return beside_residuals(block, r)
