"""What a first pass that gives no factor keeps for the checksum, in memory that grows with p alone."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..._backends import Block
from ..._sources.changes import changed_data
from ..._types import Floats, Ints
from ..column_stats import ColumnStats, column_stats_of
from .probe import Probe, Products, places


@dataclass(frozen=True)
class Survey:
    """The means and norms of ``[X y]``, and how each column of X goes with each target."""

    stats: ColumnStats
    correlations: Floats
    """Shape (p, k); 0 for a constant column. Unlike products, they cannot leave the range of float64."""

    @staticmethod
    def of(block: Block) -> Survey:
        stats = column_stats_of(block)
        if stats is None:  # The block went unscreened, since an earlier pass found every row complete.
            raise changed_data()
        probe = Probe.of(stats.moments, stats.norms)
        means = probe.of_means(stats.moments, np.arange(len(stats.norms)))
        centred = (probe.of_block(block).cross - means.cross)[1:]
        return Survey(stats, _rescaled(centred, probe.unit[1:], stats.norms))

    def __add__(self, other: Survey) -> Survey:
        stats = self.stats + other.stats
        gap = self.stats.moments.merge(other.stats.moments)[1]
        correlations = _rescaled(np.ones_like(self.correlations), gap, stats.norms)
        for part in (self, other):
            correlations += _rescaled(part.correlations, part.stats.norms, stats.norms)
        return Survey(stats, correlations)

    def products(self, probe: Probe, columns: Ints | None) -> Products:
        """Return the products with a probe that is not mixed, and may cover only some ``columns`` of X."""
        p, k = self.correlations.shape
        at = places(columns, p, p + k)
        norms = self.stats.norms[at]
        cross = _rescaled(self.correlations[at[:-k]], norms, probe.unit[1:])
        centred = Products(cross=np.vstack([np.zeros(k), cross]), squares=(norms / probe.unit[1:])[-k:] ** 2)
        return centred + probe.of_means(self.stats.moments, at)


def _rescaled(products: Floats, old: Floats, new: Floats) -> Floats:
    """Change the units of the columns of ``[X y]`` in the products of X with y."""
    ratio = np.divide(old, new, out=np.zeros(len(new)), where=new > 0)
    p = len(products)
    return products * ratio[:p, None] * ratio[p:]
