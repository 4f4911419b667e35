"""Sums by level of the columns less their effects, without rounding.

Those sums would be zero for exact effects, so their rounding limits the effects to eps of a column. That is
too coarse where a combination of the columns is a millionth of them, as in an almost exact fit.

Each term is split in two. The first part is a multiple of a step so large that no sum of such is rounded. The
second is about eps of the first, so its sums' rounding does not count.
"""

from dataclasses import dataclass
from operator import add

import numpy as np

from ..._backends import Block, Key, backend_of
from ..._execution.merge import merge_all
from ..._numerics.double import Double, exponent_of
from ..._reductions.by_key import reduce_by_key
from ..._reductions.keyed_sums import WaitingSums
from ..._sources.dataset import Dataset
from ..._types import Floats
from .within import Within


def exact_sums(data: Dataset, within: Within, bounds: Floats) -> list[Floats]:
    """Read the data once, and return Σw·[X y] for each key's levels. ``bounds`` are on each Σw·|column|."""
    work = _Sums(within=within, step=np.ldexp(1.0, exponent_of(bounds) - 50))
    found = data.reduce(work, _merged, "Refining effects")
    tables = []
    for at, key in enumerate(within.keys):
        total = found[at].total()
        table = np.zeros((len(key.levels), len(bounds)))
        table[key.levels.find(total.labels)] = add(*np.hsplit(total.sums[:, 1:], 2))
        tables.append(table)
    return tables


@dataclass(frozen=True, kw_only=True)
class _Sums:
    within: Within
    step: Floats

    def __call__(self, block: Block) -> list[WaitingSums] | None:
        return merge_all(map(self._of_piece, backend_of(block).pieces(block)), _merged)

    def _of_piece(self, piece: Block) -> list[WaitingSums] | None:
        rows = self.within(piece)
        if not rows.n:
            return None
        backend = backend_of(rows)
        xp = backend.xp
        terms = Double(xp.concat([rows.X, rows.y], axis=1), xp.concat([rows.low, rows.y_low], axis=1))
        if rows.w is not None:
            terms = terms * backend.as_float64(rows.w)[:, None]
        step = backend.from_host(self.step, rows.y)
        coarse = xp.round(terms.hi / step) * step
        parts = Block(
            xp.concat([coarse, (terms.hi - coarse) + terms.lo], axis=1), rows.y[:, :0], large=rows.large
        )

        def add_up(key: Key) -> Floats:
            return np.asarray(reduce_by_key(parts, key, np.zeros(parts.p)).hi)

        return [WaitingSums.of(rows, key.names, add_up) for key in self.within.keys]


def _merged(ours: list[WaitingSums], theirs: list[WaitingSums]) -> list[WaitingSums]:
    return list(map(add, ours, theirs))
