"""Fitted values for new rows, each from the fit of its group."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..._backends import Block, backend_of
from ..._backends.grams.records import Rows
from ..._messages import Keyword, Message
from ..._model.fits import FitsRecord
from ..._numerics.double import Double
from ..._types import Array, Floats, Ints
from .labels import Lookup, as_tuples, group_key
from .rows import rows_of
from .single import solved_again

_CANCELLING = 2**12  # terms so many times the spread of y leave their sum 12 digits in float64


@dataclass(frozen=True, kw_only=True)
class _ExactModels:
    """The fits whose terms cancel, as those of ``g * t`` do: ŷ = level + (x - origin)·coef."""

    places: Ints
    """That of each group in the other arrays, or -1; and a last -1."""
    origin: Double
    level: Double
    coef: Double

    @staticmethod
    def of(fits: FitsRecord) -> _ExactModels | None:
        with np.errstate(all="ignore"):
            groups = _cancelling(fits)
            if not len(groups):
                return None
            solutions = solved_again(fits, groups)
            model = solutions.model
            exponent = solutions.exponent.T
            origin = Double(*solutions.grams.origin.parts)
            V = Double(*solutions.triangle.resized(2).each(lambda part: np.moveaxis(part, -1, 0)).parts)
            level = origin[:, model.targets] - V[:, 0, model.targets] * float(model.intercept)
            of_x = exponent[:, 1 : 1 + model.p]
            of_y = exponent[:, model.targets]
            places = np.full(len(fits.n_rows) + 1, -1)
            places[groups] = np.arange(len(groups))
            return _ExactModels(
                places=places,
                origin=origin[:, 1 : 1 + model.p].ldexp(of_x),
                level=level.ldexp(of_y),
                coef=-V[:, model.slopes, model.targets].ldexp(of_y[:, None] - of_x[:, :, None]),
            )

    def improved(self, values: Array, rows: Rows, groups: Ints) -> Array:
        """Predict again the rows of these fits, given the group of each row. NaN stays."""
        backend = backend_of(values)
        xp = backend.xp
        is_chosen = self.places[groups] >= 0
        if not is_chosen.any():
            return values
        places = self.places[groups[is_chosen]]
        chosen = backend.from_host(np.flatnonzero(is_chosen), values)

        def by_row(table: Double) -> Double:
            return Double(*(backend.from_host(part[places], values) for part in (table.hi, table.lo)))

        x = backend.take(rows.values, chosen)[:, 1:]
        low = xp.zeros_like(x) if rows.low is None else backend.take(rows.low, chosen)[:, 1:]
        steps = Double(x, low) - by_row(self.origin)
        total = by_row(self.level)
        for j in range(x.shape[1]):
            total += steps[:, j : j + 1] * by_row(self.coef[:, j])
        exact = backend.take(total.hi, backend.from_host(np.maximum(np.cumsum(is_chosen) - 1, 0), values))
        usable = backend.from_host(is_chosen[:, None], values) & xp.isfinite(values + exact)
        return xp.where(usable, exact, values)


def _cancelling(fits: FitsRecord) -> Ints:
    """Return the groups in which the terms of ŷ vary far more than y."""
    assert fits.groups is not None
    products = fits.groups.products
    p = len(fits.schema.names)
    row, column = np.triu_indices(products.exponent.shape[1])
    spread = np.ldexp(np.sqrt(products.products[:, 0, row == column]), products.exponent)
    terms = np.nansum(np.abs(fits.parameters[:, 1:]) * spread[:, 1 : 1 + p, None], axis=1)
    return np.flatnonzero((terms > _CANCELLING * spread[:, 1 + p :]).any(axis=1))


@dataclass(frozen=True, kw_only=True)
class GroupPredictor:
    keys: tuple[str, ...]
    lookup: Lookup
    centre: Floats
    level: Floats
    coef: Floats
    exact: _ExactModels | None
    refuses_unseen: bool

    @staticmethod
    def of(fits: FitsRecord, keys: tuple[str, ...], refuses_unseen: bool) -> GroupPredictor:
        assert fits.groups is not None
        return GroupPredictor(
            keys=keys,
            lookup=Lookup(as_tuples(fits.groups.labels)),
            centre=fits.groups.centre,
            level=fits.groups.level,
            coef=fits.parameters[:, 1:],
            exact=_ExactModels.of(fits),
            refuses_unseen=refuses_unseen,
        )

    def __call__(self, block: Block) -> Array:
        backend = backend_of(block)
        xp = backend.xp
        key = group_key(block, self.keys)
        groups = self.lookup(key.levels)
        if self.refuses_unseen and (groups < 0).any():
            counts = np.bincount(backend.to_host(key.codes) + 1, minlength=len(groups) + 1)[1:]
            for label in key.levels[(groups < 0) & (counts > 0)][:1]:
                raise _unseen(label)
        # Each table has a row for every level of the block, and a last one for the rows without a label.
        groups = np.append(groups, -1)
        level = np.where(groups[:, None] < 0, np.nan, self.level[groups])
        tables = [
            backend.from_host(each, block.y) for each in (level, self.centre[groups], self.coef[groups])
        ]
        out = xp.empty((block.n, level.shape[1]), dtype=xp.float64, device=block.y.device)
        start = 0
        for tile in backend.tiles(block):
            codes = key.codes[start : start + tile.n]
            codes = xp.where(codes < 0, xp.full_like(codes, len(groups) - 1), codes)
            levels, centres, coefs = (backend.take(table, codes) for table in tables)
            rows = rows_of(tile)
            steps = rows.values[:, 1:] - centres
            steps = (steps if rows.low is None else steps + rows.low[:, 1:])[:, :, None]
            # A coefficient that is not determined does not matter where its column is as it was in the group.
            terms = xp.where(steps == 0, xp.zeros_like(coefs), steps * coefs)
            values = levels + xp.sum(terms, axis=1)
            if self.exact is not None:
                values = self.exact.improved(values, rows, groups[backend.to_host(codes)])
            out[start : start + tile.n, :] = values
            start += tile.n
        return out


def _unseen(label: object) -> ValueError:
    shown = repr(label) if isinstance(label, str | tuple) else str(label)
    return ValueError(
        Message(
            f"There is no fit for the group {shown}. Pass ",
            Keyword("unseen", "nan"),
            " to leave such rows empty.",
        )
    )
