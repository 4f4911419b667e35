"""Finding what one cluster, or one row, alone determines once fixed effects are absorbed.

Taking the effects out spreads such a direction over other clusters, so that M is small along it, and not
singular. What settles it is that the columns lose rank when the cluster is left out, and the effects are
taken out again. That costs as much as the fit, so it is tried only where the leverages leave room for it,
and a sample of the other clusters' rows does not show the full rank.

Let u be such a direction, with Σw·u² = 1, of which the cluster holds θ and has the weight W. Under one key, u
is a constant α in the rows of a level outside the cluster, and Σw·u = 0 over the whole level. If those rows
weigh V, then (V·α)² ≤ Wₗ·θₗ by Cauchy-Schwarz, and so (V·α²)³ ≤ V·α⁴·Wₗ·θₗ. Hölder's inequality adds that up:

    (1 - θ)³ ≤ θ·W·Σw·u⁴

So either the cluster holds much of u, or few rows outside it do. The leverages bound both θ and
Σw·u⁴. Under several keys an effect is a sum of u along a path of rows, which `_margin` allows for.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import add

import numpy as np

from ..._backends import Block, backend_of
from ..._execution.merge import merge_all
from ..._model.covariance import NEGLIGIBLE, Covariance, is_exact
from ..._model.effects import Absorption, key_of
from ..._model.estimate import Estimate
from ..._numerics.double import high_part
from ..._numerics.norms import norms
from ..._reductions.by_key import reduce_by_key, united
from ..._reductions.keyed_sums import KeyedSums, WaitingSums
from ..._reductions.levels import listed
from ..._reductions.passes import reduce_to_factor
from ..._sources.dataset import Dataset
from ..._types import Array, Bools, Floats, Labels
from ..residuals import ResidualModel, ResidualRows
from .contrasts import Contrasts

_NEGLECTED = 0.004  # of a cluster's leverage and of its share of the weight, over all blocks
_LEAST_LEVERAGE = 1e-6  # of a row that may alone determine a direction
_CHANCE = 1e-4  # times its leverage: a residual that hardly any fit has by chance, however many rows it has
_NULL = 1e-7  # a residual, or a singular value of the orthonormal columns, that counts as zero

_Chooser = Callable[[Block], Array]


@dataclass(frozen=True, kw_only=True)
class Suspects:
    clusters: tuple[WaitingSums | None, ...]
    """For each key, the weight and the leverage of the clusters that have much of either."""
    concentration: float = 0.0
    """Σh²/w."""
    has_rows: bool = False

    def __add__(self, other: Suspects) -> Suspects:
        pairs = zip(self.clusters, other.clusters, strict=True)
        return Suspects(
            clusters=tuple(a + b if a and b else a or b for a, b in pairs),
            concentration=self.concentration + other.concentration,
            has_rows=self.has_rows or other.has_rows,
        )


@dataclass(frozen=True, kw_only=True)
class LeftOut:
    """Looks for suspects during the pass for a covariance, and tries them afterwards."""

    keys: tuple[str, ...]
    """Those of the clusters. Without any, single rows are suspected."""
    n_rows: int
    neglected: float = _NEGLECTED

    @staticmethod
    def of(absorbed: Absorption, clusters: tuple[str, ...], n_rows: int) -> LeftOut | None:
        """None if the effects lie within the clusters, so that they spread nothing."""
        keys = tuple(name for name in clusters if len(absorbed.nested[name]) < len(absorbed.effects.keys))
        return LeftOut(keys=keys, n_rows=n_rows) if keys or not clusters else None

    def reduce(self, model: ResidualModel, rows: ResidualRows) -> Suspects:
        backend = backend_of(rows.r)
        xp = backend.xp
        if not self.keys:
            found = xp.any(xp.abs(rows.r) <= _NULL) and xp.any(_fit_themselves(model, rows))
            return Suspects(clusters=(), has_rows=bool(found))
        block = rows.block
        squares = model.leverages(replace(rows, w=None))
        weighted = Block(squares[:, None], block.y[:, :0], rows.w, large=block.large)
        least = self.neglected * block.n * np.array([1.0, 1 / self.n_rows])
        tables = []
        for name in self.keys:
            key = block.keys[name]
            sums = reduce_by_key(weighted, key, np.zeros(1)).hi
            heavy = np.flatnonzero((sums[:, 0] > least[0]) | (sums[:, 1] > least[1]))
            table = KeyedSums(
                labels=(listed(key.levels, heavy),), counts=np.ones_like(heavy), sums=sums[heavy]
            )
            tables.append(WaitingSums((table,), large=False) if len(heavy) else None)
        concentration = xp.vecdot(squares, squares if rows.w is None else squares * rows.w)
        return Suspects(clusters=tuple(tables), concentration=float(concentration))

    def finish(
        self,
        model: ResidualModel,
        suspects: Suspects,
        covariance: Covariance,
        estimate: Estimate,
        data: Dataset,
    ) -> Covariance:
        """Add to `Covariance.unit_leverage` what it lacks."""
        if is_exact(estimate).all() or not _unmarked(model, covariance).size:
            return covariance
        if suspects.has_rows:
            lost = _lost(data, model, partial(_rows_that_fit_themselves, model))
            covariance = covariance.with_unit_leverage(high_part(model.to_coefficients(lost)))
        for name, waiting in zip(self.keys, suspects.clusters, strict=True):
            assert data.absorbed is not None
            kurtosis = _kurtosis(self.n_rows * suspects.concentration, model.inverse_factor.shape[1])
            kurtosis *= _margin(data.absorbed, name, self.n_rows)
            for labels in self._groups_to_try(data, model, name, waiting, kurtosis):
                covariance = _tried(covariance, data, model, name, labels)
        return covariance

    def _groups_to_try(
        self, data: Dataset, model: ResidualModel, name: str, waiting: WaitingSums | None, kurtosis: float
    ) -> list[Labels]:
        """Return the clusters that nothing clears: in two groups, if they have most of the rows."""

        def has_room(shares: Floats) -> Bools:
            weight, leverage = shares.T
            return np.asarray((1 - leverage) ** 3 <= leverage * weight * kurtosis)

        neglected = np.full(2, self.neglected)
        if has_room(neglected):
            neglected = np.zeros(2)
            every = replace(self, keys=(name,), neglected=0.0)
            waiting = data.reduce(partial(_suspects, every, model), add, "Leverages of clusters").clusters[0]
        if waiting is None:
            return []
        total = waiting.total()
        shares = total.sums / [self.n_rows, 1]
        # The leverages add up to the rank.
        shares += np.clip([1, model.inverse_factor.shape[1]] - shares.sum(axis=0), 0.0, neglected)
        at = np.flatnonzero(has_room(shares))
        if not len(at):
            return []
        groups = (
            _halves(total.levels[at]) if shares[at, 0].sum() > 0.5 and len(at) > 1 else [total.levels[at]]
        )
        assert data.absorbed is not None
        keys = [tuple(map(key_of, key.columns)) for key in data.absorbed.effects.keys]
        found = data.reduce(partial(_contrasts, model, keys, name, groups), _added, "Samples of clusters")
        pairs = zip(groups, found, strict=True)
        return [labels for labels, own in pairs if own is None or not own.show_full_rank(_NULL)]


def _kurtosis(mean_square: float, q: int) -> float:
    """Bound the mean of b², for b = n·u², given that of a² for a = n·h/w. Their means are 1 and q.

    As b ≤ a, the mean of b² is at most that of a·b, which is q + cov(a, b).
    """
    variance = max(mean_square - q * q, 0.0)
    return min(mean_square, (math.sqrt(variance) + math.sqrt(variance + 4 * q)) ** 2 / 4)


def _margin(absorbed: Absorption, name: str, n_rows: int) -> float:
    """Return by how much Σw·u⁴ may fall short of the inequality.

    For one key that is only rounding. For several it is calibrated, and goes with the square of a path's
    length: a single cycle of L rows has one degree of freedom, and needs L².
    """
    effects = absorbed.effects
    if len(effects.keys) == 1:
        return 1.1
    return 4 * ((n_rows - absorbed.nested_rank([name])) / max(n_rows - effects.rank, 1)) ** 2


def _suspects(left_out: LeftOut, model: ResidualModel, block: Block) -> Suspects:
    return left_out.reduce(model, model.rows(block))


def _halves(labels: Labels) -> list[Labels]:
    """Neighbours are parted, since they are the likeliest to determine something together."""
    return [labels[::2], labels[1::2]]


def _fit_themselves(model: ResidualModel, rows: ResidualRows) -> Array:
    """Return a mask of the rows that have leverage, and no residual."""
    xp = backend_of(rows.r).xp
    leverages = model.leverages(rows)
    zero = xp.clip(_CHANCE * leverages, max=_NULL)[:, None]
    found = xp.all(xp.abs(rows.r) <= zero, axis=1) & (leverages >= _LEAST_LEVERAGE)
    return found & (rows.given.w == 1) if model.frequency else found


def _rows_that_fit_themselves(model: ResidualModel, block: Block) -> Array:
    return _fit_themselves(model, model.rows(block))


def _in_clusters(name: str, labels: Labels, block: Block) -> Array:
    backend = backend_of(block)
    key = block.keys[name]
    every, places = united(labels, key.levels)
    is_listed = np.arange(len(every))[places] < len(labels)
    return backend.take(backend.from_host(is_listed, key.codes), key.codes)


def _orthonormal(model: ResidualModel, block: Block) -> Block:
    """Return a block of the columns U, for which UᵀWU = I."""
    columns = model.columns(block).with_targets()
    G = model.inverse_factor / np.sqrt(model.mean_weight)
    U = backend_of(columns).predict(columns, model.shift(columns), G)
    return replace(block, X=U, origin=None, resolution=None, low=None, exact={})


def _contrasts(
    model: ResidualModel, keys: list[tuple[str, ...]], name: str, groups: list[Labels], block: Block
) -> list[Contrasts | None]:
    """Sample the rows outside each group of clusters."""
    outside = (~_in_clusters(name, labels, block) for labels in groups)
    return [Contrasts.of(block, rows, keys, lambda few: _orthonormal(model, few).X) for rows in outside]


def _added(a: list[Contrasts | None], b: list[Contrasts | None]) -> list[Contrasts | None]:
    return [merge_all(pair, add) for pair in zip(a, b, strict=True)]


def _unmarked(model: ResidualModel, covariance: Covariance) -> Floats:
    """Return an orthonormal basis of the combinations of U whose variance is still taken as known."""
    identity = np.eye(model.inverse_factor.shape[1])
    if covariance.unit_leverage is None:
        return identity
    G = high_part(model.to_coefficients(identity))
    size = np.maximum(norms(G, 1), np.finfo(np.float64).tiny)[:, None]
    marked = np.linalg.lstsq(G / size, covariance.unit_leverage / size)[0].astype(np.float64)
    return _null_space((marked / np.maximum(norms(marked, 0), _NULL)).T)


def _null_space(matrix: Floats) -> Floats:
    _, values, rows = np.linalg.svd(matrix)
    return np.asarray(rows[np.count_nonzero(values > _NULL) :].T)


def _without(model: ResidualModel, chosen: _Chooser, block: Block) -> Block:
    columns = _orthonormal(model, block)
    return backend_of(columns).select_where(columns, ~chosen(block))


def _tried(
    covariance: Covariance, data: Dataset, model: ResidualModel, name: str, labels: Labels
) -> Covariance:
    """Mark what any one of some clusters alone determines. If the others determine all, that clears them."""
    unmarked = _unmarked(model, covariance)
    if not len(labels) or not unmarked.size:
        return covariance
    lost = _lost(data, model, partial(_in_clusters, name, labels))
    if np.abs(unmarked.T @ lost).max(initial=0.0) <= NEGLIGIBLE:
        return covariance
    if len(labels) == 1:
        return covariance.with_unit_leverage(high_part(model.to_coefficients(lost)))
    for half in _halves(labels):
        covariance = _tried(covariance, data, model, name, half)
    return covariance


def _lost(data: Dataset, model: ResidualModel, chosen: _Chooser) -> Floats:
    """Return the combinations of U that the effects span once some rows are left out."""
    # A fit without effects must not wait for SciPy's sparse matrices, which the absorbing imports.
    from ..._methods.absorb.passes import OnlySingletons, absorb

    assert data.absorbed is not None
    q = model.inverse_factor.shape[1]
    schema = replace(data.schema, names=tuple(map(str, range(q))))
    rest = data.transformed(partial(_without, model, chosen), schema)
    try:
        within = absorb(rest, [key.columns for key in data.absorbed.effects.keys])
    except OnlySingletons:
        return np.eye(q)
    return _null_space(reduce_to_factor(replace(within, stepped_schema=schema), "tsqr").R[:, :q])
