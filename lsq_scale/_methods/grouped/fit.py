"""A fit for each group.

One read sums each group's Gram matrix in two floats, about one of its own rows. The few groups for which that
is not enough are summed again in three, and scaled if their squares left the range of float64.
"""

from __future__ import annotations

from dataclasses import dataclass
from operator import add

import numpy as np

from ..._backends.grams.portable import GramArithmetic
from ..._backends.grams.records import Grams
from ..._execution.threads import in_order
from ..._model.fits import GroupProducts, Groups
from ..._numerics.double import Double, exponent_of
from ..._sources.dataset import Dataset
from ..._types import Bools, Floats, Ints
from .labels import by_key, sorted_order
from .robust import robust_errors
from .rows import host_arithmetic
from .solutions import Model, Solutions, solve
from .sums import ChosenGroups, FirstRead, SecondRead

_LONG_BLOCK = 2**19  # rows; each block costs a merge of all its groups, but threads share whole blocks
_SOLVED_VALUES = 2**19  # in the records that are solved at once


@dataclass(frozen=True, kw_only=True)
class GroupFits:
    table: Floats
    """As `Solutions.table`."""
    groups: Groups
    undetermined: Bools
    """Which groups have a parameter that their rows do not determine."""
    lost: Bools
    """As `RobustErrors.lost`."""
    inexact: Bools
    within_rounding: Bools


def fit_groups(data: Dataset, keys: tuple[str, ...], model: Model, cov: str) -> GroupFits:
    # Robust errors need 1 - h of rows that nearly fit themselves, so small data gets three floats at once.
    # And a stream has no second read in which to make up for too few digits.
    starts_coarse = data.source.rereadable and (cov == "classical" or data.large)
    read = FirstRead(keys, model.layout(2 if starts_coarse else 3))
    sums = data.reduce(read, add, "Groups", min_rows=_LONG_BLOCK, matrix_free=True, first_try=read.unscreened)
    large = sums.keyed.large
    occurring = np.flatnonzero(sums.keyed.grams.count)
    labels = by_key(sums.keyed.levels[occurring], len(keys))
    order = sorted_order(labels)
    places = occurring[order]
    levels = sums.keyed.levels[places]
    grams = sums.keyed.grams[places]
    log_weights = sums.keyed.log_weights[places]
    solver = _Solver(
        arithmetic=host_arithmetic(large), model=model, resolution=sums.resolution, threads=data.threads
    )
    del sums  # with many groups, its table is most of the memory

    exponent = np.zeros((len(grams), model.m), dtype=np.int64)
    found = solver(grams, exponent)

    def refined(grams: Grams, again: Ints) -> Grams:
        """Sum some groups in three floats, and update what was found."""
        chosen = ChosenGroups(keys=keys, levels=levels[again], exponent=exponent[again])
        second = SecondRead(chosen=chosen, layout=model.layout(3), large=large)
        finer = data.reduce(second, add, "Refining groups", matrix_free=True).in_order(len(again))
        found.update(again, solver(finer, exponent[again]))
        grams = grams.resized(3)
        grams.table[again] = finer.table
        return grams

    again = np.flatnonzero(found.out_of_range | (found.inexact & (grams.layout.parts == 2)))
    if len(again):
        exponent[found.out_of_range] = _exponents(grams[found.out_of_range], model)
        grams = refined(grams, again)

    robust = None
    while cov != "classical":
        grams = grams.resized(3)
        solutions = solve(solver.arithmetic, grams, model, solver.resolution, exponent.T, kept_parts=3)
        chosen = ChosenGroups(keys=keys, levels=levels, exponent=exponent)
        robust = robust_errors(data, chosen, solutions, found.safe_gap, cov, solver.arithmetic, large)
        found.table[:] = solutions.table(robust.stderr)
        if not len(robust.doubtful):
            break
        grams = refined(grams, robust.doubtful)

    products = GroupProducts(
        origin=Double(*grams.origin.each(np.ascontiguousarray).parts),
        products=np.stack(grams.sums[:, grams.layout.triangle].parts, axis=1),
        exponent=exponent,
        log_weights=log_weights,
        resolution=solver.resolution,
        meat=None if robust is None else robust.meat,
        unit_leverage=None if robust is None else robust.unit_leverage,
    )
    return GroupFits(
        table=found.table,
        groups=Groups(
            labels=tuple(column[order] for column in labels),
            centre=found.point[: model.p].T,
            level=found.point[model.p :].T,
            products=products,
        ),
        undetermined=found.undetermined,
        lost=np.zeros(len(grams), dtype=bool) if robust is None else robust.lost,
        inexact=found.inexact | found.out_of_range,
        within_rounding=found.within_rounding,
    )


def _exponents(grams: Grams, model: Model) -> Ints:
    """Return the powers of two that bring the weights and each column of some groups near 1."""
    largest = np.finfo(np.float64).max
    exponent = exponent_of(np.fmin(np.maximum(np.abs(grams.origin.rounded), grams.reach), largest))
    exponent[:, 0] = exponent_of(np.fmin(grams.sums.rounded[:, 0], largest)) // 2
    if model.alpha:  # which must stay in range too
        slopes = exponent[:, 1 : 1 + model.p]
        np.maximum(slopes, exponent_of(np.array(model.alpha)) // 2 - exponent[:, :1], out=slopes)
    return exponent


@dataclass(frozen=True, kw_only=True)
class _Found:
    """What is kept of `Solutions`."""

    table: Floats
    point: Floats
    """A point of [x ŷ] on each fit."""
    undetermined: Bools
    inexact: Bools
    within_rounding: Bools
    out_of_range: Bools
    safe_gap: Floats

    def update(self, some: Ints, other: _Found) -> None:
        for name, values in vars(self).items():
            values[..., some] = getattr(other, name)


@dataclass(frozen=True)
class _Solver:
    arithmetic: GramArithmetic
    model: Model
    resolution: Floats
    threads: int

    def __call__(self, grams: Grams, exponent: Ints) -> _Found:
        size = max(_SOLVED_VALUES // grams.layout.width, 8)
        spans = [slice(start, start + size) for start in range(0, len(grams), size)]
        pieces = list(in_order(lambda span: self._piece(grams[span], exponent[span].T), spans, self.threads))
        return _Found(
            **{
                name: np.concatenate([getattr(piece, name) for piece in pieces], axis=-1)
                for name in vars(pieces[0])
            }
        )

    def _piece(self, grams: Grams, exponent: Ints) -> _Found:
        with np.errstate(all="ignore"):
            solutions = solve(self.arithmetic, grams, self.model, self.resolution, exponent)
            return _Found(
                table=solutions.table(solutions.classical_stderr()),
                point=np.ldexp(_central_point(solutions), exponent[1:]),
                undetermined=np.asarray(solutions.undetermined.any(axis=0)),
                inexact=solutions.inexact,
                within_rounding=solutions.within_rounding,
                out_of_range=solutions.out_of_range,
                safe_gap=solutions.safe_gap,
            )


def _central_point(solutions: Solutions) -> Floats:
    """Return the rounded means of x, and the fitted values there; or zeros, without an intercept."""
    model = solutions.model
    if not model.intercept:
        return np.zeros((model.m - 1, len(solutions.grams)))
    high, low = (part.T[1:] for part in solutions.grams.origin.parts)
    first_row = solutions.grams.sums.rounded[:, solutions.grams.layout.entry[0]].T
    offset = first_row[1:] / first_row[0] + low
    point: Floats = high + offset
    rounding = ((point - high) - offset)[: model.p, None]
    point[model.p :] += (rounding * solutions.parameters[1:]).sum(axis=0)
    return point
