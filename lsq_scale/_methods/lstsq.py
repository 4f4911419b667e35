"""Least squares with the singular values of X, and a rank that may be cut off at a share of the largest."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._backends import Block, backend_of
from .._errors import AccuracyWarning, warn
from .._numerics.norms import norms
from .._reductions.passes import reduce_to_factor
from .._solvers.accuracy import GOAL
from .._solvers.ols import least_squares
from .._sources.dataset import Dataset
from .._sources.origins import moved_exact
from .._types import Floats
from .choice import gram_else_qr, method_for
from .direct import refine_as_asked
from .truncated import truncated_solution


class Solved(NamedTuple):
    coef: Floats
    residual_norm: Floats
    rank: int
    singular_values: Floats
    n_rows: int


def solve_with_singular_values(data: Dataset, rcond: float | None) -> Solved:
    if data.intercept:
        data = data.transformed(_with_ones, replace(data.schema, names=("Intercept", *data.schema.names)))
        data = replace(data, intercept=False)
    # Refinement mends the coefficients alone. The singular values have the relative error of the factor.
    solution = gram_else_qr(
        method_for(data, "auto"),
        read=lambda reduction: least_squares(reduce_to_factor(data, reduction), False),
        accept=lambda found: found.worth_refining and found.accuracy.contraction <= GOAL,
    )
    factor = solution.factor
    p = factor.p
    n = factor.moments.n
    R = factor.uncentred()
    values = np.zeros(min(n, p))
    found = np.linalg.svd(R[:p, :p], compute_uv=False)[: len(values)]
    values[: len(found)] = found
    own_rank = len(solution.system.rank.independent)
    rank = own_rank if rcond is None else int(np.count_nonzero(values > rcond * values[0]))
    if rcond is None or rank == own_rank == p:
        solution = refine_as_asked(solution, data, "auto")
        solution.warn_of_digits()
        estimate = solution.estimate()
        return Solved(
            coef=estimate.linear.slopes,
            residual_norm=estimate.residual_norm,
            rank=rank,
            singular_values=values,
            n_rows=n,
        )
    if rank > own_rank:
        warn(
            f"rcond={rcond:g} keeps {rank:,} singular values, but only {own_rank:,} are more than "
            "rounding, so the solution may have no correct digit. Raise rcond, or leave it out.",
            AccuracyWarning,
        )
    coef = truncated_solution(data, solution, R, rank)
    return Solved(
        coef=coef,
        residual_norm=norms(R[:, p:] - R[:, :p] @ coef, 0),
        rank=rank,
        singular_values=values,
        n_rows=n,
    )


def without_columns(data: Dataset) -> Solved:
    """Return the empty solution, whose residual is y."""
    factor = reduce_to_factor(data, "tsqr")
    residual_norm = norms(factor.uncentred(), 0)
    return Solved(
        coef=np.zeros((0, len(residual_norm))),
        residual_norm=residual_norm,
        rank=0,
        singular_values=np.empty(0),
        n_rows=factor.moments.n,
    )


def _with_ones(block: Block) -> Block:
    backend = backend_of(block)
    X = backend.as_float64(block.X)
    ones = backend.xp.ones((block.n, 1), dtype=X.dtype, device=X.device)
    return replace(
        block,
        X=backend.xp.concat([ones, X], axis=1),
        origin=None if block.origin is None else np.append(0.0, block.origin),
        resolution=None if block.resolution is None else np.append(0.0, block.resolution),
        exact=moved_exact(block, np.arange(block.p + block.k), first=1),
    )
