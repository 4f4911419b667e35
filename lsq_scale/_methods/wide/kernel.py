"""The kernel of the rows: ZZᵀ for Z = (X - centre)/s, where s scales the penalty."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import scipy

from ..._backends import Block, backend_of
from ..._execution.devices import placed
from ..._model.moments import Moments
from ..._numerics.double import Double, two_sum
from ..._numerics.lapack import triangular
from ..._numerics.norms import norms
from ..._solvers.dual import DualSystem
from ..._solvers.ridge import standard_deviations
from ..._sources.dataset import Dataset
from ..._types import Array, Floats
from .rows import WideRows

_SPARSE_COST = 100  # of a multiplication in SciPy's sparse product, beside one in BLAS


@dataclass(frozen=True)
class Kernel:
    rows: WideRows
    intercept: bool
    device: str
    moments: Moments
    centred_norms: Floats
    """√(Σw·(x - mean)²) for each column of ``[X y]``."""
    scales: Floats
    """s."""
    lengths: Floats
    """The norms of the columns of Z, without the weights."""
    products: Floats
    """ZZᵀ."""
    systems: Mapping[float, DualSystem] = field(default_factory=dict)
    """Those that have been factored already, by their alpha."""

    @staticmethod
    def of(data: Dataset, standardize: bool, offsets: bool = False, rereads: bool = False) -> Kernel:
        rows = WideRows.of(data, offsets, rereads)
        with np.errstate(all="ignore"):
            columns = _of_sparse(rows, data, standardize) or _of_panels(rows, data, standardize)
            y = (rows.y - rows.y[0]).hi
            remainder = rows.w / rows.w.sum() @ y
            of_targets = norms((y - remainder) * np.sqrt(rows.w)[:, None], 0)
        return Kernel(
            rows=rows,
            intercept=data.intercept,
            device=data.device,
            moments=rows.moments(Double.joined(columns.mean, rows.y[0] + remainder)),
            centred_norms=np.concatenate([columns.centred_norms, of_targets]),
            scales=columns.scales,
            lengths=columns.lengths,
            products=columns.products,
        )

    @property
    def centre(self) -> Double:
        """Of ``[X y]``: zero without an intercept."""
        mean = self.moments.mean
        return mean if self.intercept else Double.of(np.zeros(len(mean.hi)))

    @property
    def shift(self) -> Floats:
        return np.asarray(self.centre.hi[: self.rows.p])

    @cached_property
    def triangle(self) -> Floats:
        """R with RᵀR = ZZᵀ, from a tall-skinny QR of Zᵀ."""
        rows = self.rows
        R = np.zeros((0, rows.n))
        for columns in rows.panels():
            Z = rows.shifted(columns, self.shift[columns])
            Z -= rows.to_device(self.centre.lo[columns])
            Z /= rows.to_device(self.scales[columns])
            for block in _transposed(rows, Z, self.device):
                # That factor begins with a column of ones, which is not wanted here.
                R = triangular(R, backend_of(block).r_factor(block, np.zeros(rows.n))[:, 1:])
        return R


@dataclass(frozen=True, kw_only=True)
class _Columns:
    """What a `Kernel` has of X."""

    mean: Double
    centred_norms: Floats
    scales: Floats
    lengths: Floats
    products: Floats


def _of_panels(rows: WideRows, data: Dataset, standardize: bool) -> _Columns:
    backend = rows.backend
    share = rows.w / rows.w.sum()
    weighted = rows.w.min() < rows.w.max()
    moments = rows.moments(mean=Double.of(np.zeros(0)))
    means = []
    centred_norms, scales, lengths = np.ones((3, rows.p))
    products = np.zeros((rows.n, rows.n))
    with data.progress.stage("XXᵀ") as report:
        for columns in rows.panels():
            # Less one of its own values, a constant column is exactly zero.
            first = rows.first_row(columns)
            Z = rows.shifted(columns, first)
            remainder = backend.product(rows.to_device(share[None]), Z)
            Z -= remainder
            means.append(two_sum(first, backend.to_host(remainder)[0]))
            sizes = _norms(rows, Z)
            centred = _norms(rows, Z, np.sqrt(rows.w)) if weighted else sizes * np.sqrt(rows.w[0])
            if not data.intercept:
                Z = rows.shifted(columns, np.zeros(len(first)))
                sizes = _norms(rows, Z)
            if standardize:
                part = moments.of_columns(means[-1], columns)
                scales[columns] = standard_deviations(part, centred)
                Z /= rows.to_device(scales[columns])
            centred_norms[columns] = centred
            lengths[columns] = sizes / scales[columns]
            for block in _transposed(rows, Z, data.device):
                on_device = backend_of(block)
                products += on_device.to_host(on_device.product(block.X.T, block.X))
                data.log.device = on_device.device
            report(columns.stop, rows.p)
    return _Columns(
        mean=Double.joined(*means),
        centred_norms=centred_norms,
        scales=scales,
        lengths=lengths,
        products=products,
    )


def _of_sparse(rows: WideRows, data: Dataset, standardize: bool) -> _Columns | None:
    """Centre the product of the stored values. None where that would lose digits, or take longer."""
    X = None if data.device == "cuda" else rows.sparse
    if X is None:
        return None
    counts = np.bincount(X.indices, minlength=rows.p)
    if _SPARSE_COST * float(counts @ counts) > rows.n**2 * rows.p:
        return None
    weight = rows.w.sum()
    mean = rows.w @ X / weight
    centred = np.sqrt(rows.w @ X.power(2) - weight * mean**2)
    scales = np.ones(rows.p)
    if standardize:
        scales = standard_deviations(rows.moments(Double.of(mean)), centred)
    centre = mean * data.intercept / scales
    Z = X @ scipy.sparse.diags_array(1 / scales)
    products = (Z @ Z.T).toarray()
    along = Z @ centre - centre @ centre / 2
    products -= along[:, None] + along
    if 4 * products.diagonal().min() < centre @ centre:
        return None
    stored = np.bincount(Z.indices, (Z.data - centre[Z.indices]) ** 2, rows.p)
    lengths = np.sqrt(stored + (rows.n - counts) * centre**2)
    return _Columns(
        mean=Double.of(mean), centred_norms=centred, scales=scales, lengths=lengths, products=products
    )


def _norms(rows: WideRows, Z: Array, sqrt_w: Floats | None = None) -> Floats:
    backend = rows.backend
    if sqrt_w is not None:
        Z = Z * rows.to_device(sqrt_w[:, None])
    return backend.column_norms(Z)


def _transposed(rows: WideRows, Z: Array, device: str) -> Iterator[Block]:
    """Yield Zᵀ as blocks of tall data, on the device that was asked for."""
    with closing(placed(Block(X=Z.T, y=Z.T[:, :0], large=rows.blocks[0].large), device)) as parts:
        yield from parts
