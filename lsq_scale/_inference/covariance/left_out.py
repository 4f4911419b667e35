"""Finding what one cluster, or one row, alone determines once fixed effects are absorbed.

Taking the effects out spreads such a direction over other clusters, so that M is small along it, and not
singular. What settles it is that the columns lose rank when the cluster is left out, and the effects are
taken out again. That costs as much as the fit, so it is tried only where the leverages leave room for it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import add

import numpy as np

from ..._backends import Block, backend_of
from ..._model.covariance import Covariance, is_exact
from ..._model.estimate import Estimate
from ..._numerics.double import high_part
from ..._numerics.norms import norms
from ..._reductions.by_key import reduce_by_key, united
from ..._reductions.keyed_sums import KeyedSums, WaitingSums
from ..._reductions.levels import listed
from ..._reductions.passes import reduce_to_factor
from ..._sources.dataset import Dataset
from ..._types import Array, Floats, Labels
from ..residuals import ResidualModel, ResidualRows

_DOMINANT = 0.4
"""If a cluster alone determines a direction, its share of that direction's squares is 1 less the effects' own
leverage there: about the share of the weight that lies elsewhere. It is left out from so much of that."""

_NEGLECTED = 0.05  # of a cluster's leverage, over all blocks
_LEAST_LEVERAGE = 1e-6  # of a row that may alone determine a direction
_CHANCE = 1e-4  # times its leverage: a residual that hardly any fit has by chance, however many rows it has
_NULL = 1e-7  # a residual, or a singular value of the orthonormal columns, that counts as zero

_Chooser = Callable[[Block], Array]


@dataclass(frozen=True)
class Suspects:
    clusters: tuple[WaitingSums | None, ...]
    """For each key and the clusters that have much: their leverage, plus `_DOMINANT` times their weight."""
    has_rows: bool

    def __add__(self, other: Suspects) -> Suspects:
        pairs = zip(self.clusters, other.clusters, strict=True)
        return Suspects(
            tuple(a + b if a and b else a or b for a, b in pairs), self.has_rows or other.has_rows
        )


@dataclass(frozen=True, kw_only=True)
class LeftOut:
    """Looks for suspects during the pass for a covariance, and tries them afterwards."""

    keys: tuple[str, ...]
    """Those of the clusters. Without any, single rows are suspected."""
    n_rows: int

    def reduce(self, model: ResidualModel, rows: ResidualRows) -> Suspects:
        if not self.keys:
            xp = backend_of(rows.r).xp
            found = xp.any(xp.abs(rows.r) <= _NULL) and xp.any(_fit_themselves(model, rows))
            return Suspects((), has_rows=bool(found))
        block = rows.block
        shares = model.leverages(rows) + _DOMINANT / self.n_rows * (1.0 if rows.w is None else rows.w)
        weighted = Block(block.y[:, :0], block.y[:, :0], shares, large=block.large)
        tables = []
        for name in self.keys:
            key = block.keys[name]
            sums = reduce_by_key(weighted, key, np.zeros(0)).hi
            heavy = np.flatnonzero(sums[:, 0] > _NEGLECTED * block.n / self.n_rows)
            table = KeyedSums(
                labels=(listed(key.levels, heavy),), counts=np.ones_like(heavy), sums=sums[heavy]
            )
            tables.append(WaitingSums((table,), large=False) if len(heavy) else None)
        return Suspects(tuple(tables), has_rows=False)

    def finish(
        self,
        model: ResidualModel,
        suspects: Suspects,
        covariance: Covariance,
        estimate: Estimate,
        data: Dataset,
    ) -> Covariance:
        """Add to `Covariance.unit_leverage` what it lacks."""
        if is_exact(estimate).all():
            return covariance
        known = _marked(model, covariance)
        if known.shape[0] == known.shape[1]:
            return covariance
        if suspects.has_rows:
            covariance = _tried(covariance, data, model, partial(_rows_that_fit_themselves, model))
        for name, waiting in zip(self.keys, suspects.clusters, strict=True):
            if waiting is None:
                continue
            total = waiting.total()
            labels = total.levels[total.sums[:, 0] >= _DOMINANT - _NEGLECTED]
            if not len(labels):
                continue
            work = partial(_grams, model, name, labels)
            for at, gram in enumerate(data.reduce(work, add, "Leverages of clusters")):
                least = _DOMINANT * (1 - gram[0, 0] / (self.n_rows * model.mean_weight))
                held = np.count_nonzero(np.linalg.eigvalsh(gram[1:, 1:]) >= least)
                if held > np.count_nonzero(np.linalg.eigvalsh(known.T @ gram[1:, 1:] @ known) >= least):
                    covariance = _tried(covariance, data, model, partial(_in_cluster, name, labels, at))
        return covariance


def _fit_themselves(model: ResidualModel, rows: ResidualRows) -> Array:
    """Return a mask of the rows that have leverage, and no residual."""
    xp = backend_of(rows.r).xp
    leverages = model.leverages(rows)
    zero = xp.clip(_CHANCE * leverages, max=_NULL)[:, None]
    found = xp.all(xp.abs(rows.r) <= zero, axis=1) & (leverages >= _LEAST_LEVERAGE)
    return found & (rows.given.w == 1) if model.frequency else found


def _rows_that_fit_themselves(model: ResidualModel, block: Block) -> Array:
    return _fit_themselves(model, model.rows(block))


def _places(name: str, labels: Labels, block: Block) -> Array:
    """Return where each row's cluster stands among some; past their end if it is none of them."""
    backend = backend_of(block)
    key = block.keys[name]
    every, places = united(labels, key.levels)
    return backend.take(backend.from_host(np.arange(len(every))[places], key.codes), key.codes)


def _in_cluster(name: str, labels: Labels, at: int, block: Block) -> Array:
    return _places(name, labels, block) == at


def _orthonormal(model: ResidualModel, block: Block) -> Block:
    """Return a block of the columns U, for which UᵀWU = I."""
    columns = model.columns(block).with_targets()
    G = model.inverse_factor / np.sqrt(model.mean_weight)
    U = backend_of(columns).predict(columns, model.shift(columns), G)
    return replace(block, X=U, origin=None, resolution=None, low=None, integers={})


def _grams(model: ResidualModel, name: str, labels: Labels, block: Block) -> Floats:
    """Return [1 U]ᵀW[1 U] within each of some clusters."""
    places = _places(name, labels, block)
    block = _orthonormal(model, block)
    block = block.with_targets(w=block.w)
    grams = np.zeros((len(labels), 1 + block.p, 1 + block.p))
    for at in range(len(labels)):
        own = backend_of(block).select_where(block, places == at)
        if own.n:
            grams[at] = backend_of(own).gram(own, np.zeros(own.p))
    return grams


def _marked(model: ResidualModel, covariance: Covariance) -> Floats:
    """Return an orthonormal basis of the combinations of U whose variance is already taken as unknown."""
    identity = np.eye(model.inverse_factor.shape[1])
    if covariance.unit_leverage is None:
        return identity[:, :0]
    G = high_part(model.to_coefficients(identity))
    size = np.maximum(norms(G, 1), np.finfo(np.float64).tiny)[:, None]
    marked = np.linalg.lstsq(G / size, covariance.unit_leverage / size)[0].astype(np.float64)
    basis, values, _ = np.linalg.svd(marked / np.maximum(norms(marked, 0), _NULL), full_matrices=False)
    return np.asarray(basis[:, values > _NULL])


def _null_space(matrix: Floats) -> Floats:
    _, values, rows = np.linalg.svd(matrix)
    return np.asarray(rows[np.count_nonzero(values > _NULL) :].T)


def _without(model: ResidualModel, chosen: _Chooser, block: Block) -> Block:
    columns = _orthonormal(model, block)
    return backend_of(columns).select_where(columns, ~chosen(block))


def _tried(covariance: Covariance, data: Dataset, model: ResidualModel, chosen: _Chooser) -> Covariance:
    """Mark the directions that the effects span once some rows are left out."""
    # A fit without effects must not wait for SciPy's sparse matrices, which the absorbing imports.
    from ..._methods.absorb.passes import OnlySingletons, absorb

    assert data.absorbed is not None
    q = model.inverse_factor.shape[1]
    schema = replace(data.schema, names=tuple(map(str, range(q))))
    rest = data.transformed(partial(_without, model, chosen), schema)
    try:
        within = absorb(rest, [key.columns for key in data.absorbed.effects.keys])
    except OnlySingletons:
        null = np.eye(q)
    else:
        null = _null_space(reduce_to_factor(replace(within, stepped_schema=schema), "tsqr").R[:, :q])
    if not null.size:
        return covariance
    return covariance.with_unit_leverage(high_part(model.to_coefficients(null)))
