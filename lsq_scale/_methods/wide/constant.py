"""Whether the columns span a constant, where the rows depend on each other or nearly so.

Ridge with next to no penalty δ fits the ones but for δ·a, where (K + δ)·a = 1. Its coefficients c = Zᵀa have
the squared norm a·(1 - δ·a).
"""

from dataclasses import replace

import numpy as np

from ..._model.estimate import Estimate
from ..._numerics.norms import norm
from ..._reductions.column_stats import ColumnStats
from ..._solvers.dual import DualSystem
from ..._sources.dataset import Dataset
from ..._types import EPS
from ..iterative import constant
from .kernel import Kernel

_NOISE = 512 * EPS  # as in the rule for the rank
_ROW_SHARE = 0.1  # of the miss that one row without a level would leave


def centred_if_constant(estimate: Estimate, data: Dataset, kernel: Kernel) -> Estimate:
    """Give its `centred_norm` to an estimate without an intercept, if the columns span a constant."""
    if data.source.is_sparse:  # QR would make it dense.
        stats = ColumnStats(
            moments=kernel.moments, norms=kernel.centred_norms, longest=kernel.rows.n, batch=None
        )
        return constant.centred_if_constant(estimate, data, stats)
    if not _spans_constant(kernel):
        return estimate
    return estimate.changed(centred_norm=kernel.centred_norms[kernel.rows.p :])


def _spans_constant(kernel: Kernel) -> bool:
    n = kernel.rows.n
    size = norm(kernel.lengths) / np.sqrt(n)
    with np.errstate(all="ignore"):
        penalty = np.full(n, _NOISE * size**2)
        if _fits_ones(
            DualSystem.of_kernel(kernel.products, penalty, intercept=False), constant.SPANNED * size
        ):
            return True
        # K has lost the weak directions, and the columns in small units.
        alike = replace(kernel, scales=np.where(kernel.lengths > 0, kernel.lengths * kernel.scales, 1.0))
        noise = _NOISE * np.sqrt(np.count_nonzero(kernel.lengths) / n)
        # Along a singular value σ the miss is ‖c‖·δ/σ. That exceeds ‖c‖·√δ where σ is mere rounding.
        penalty = np.full(n, noise**2)
        return _fits_ones(DualSystem.of_triangle(alike.triangle, penalty, intercept=False), noise)


def _fits_ones(system: DualSystem | None, tolerance: float) -> bool:
    """``tolerance`` is for the miss beside ‖c‖."""
    if system is None:
        return False
    a = system.solve(np.ones((len(system.diagonal), 1))).a[:, 0]
    miss = system.diagonal * a
    c_length = np.sqrt(a @ (1 - miss))
    return bool(norm(miss) <= np.minimum(tolerance * c_length, _ROW_SHARE))
