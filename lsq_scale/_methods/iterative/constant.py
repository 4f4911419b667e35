"""Whether columns that were never factored together span a constant, so that R² is taken about the mean.

Let A be the centred columns, and m their means, both in units of the standard deviations. The columns span
a constant if A·c = 0 for some c with m·c = 1. Conjugate gradients on AᵀA·z = m give evidence either way:

- With q = m·z, the coefficients c = z/(1 + q) miss the constant by 1/√(1 + q). If there is an exact c, then z
  diverges along it, and the miss vanishes beside ‖c‖.
- Each residual s = m - AᵀA·z has s·c = 1 for an exact c, and the residuals are orthogonal. So ‖c‖² ≥ Σ 1/‖s‖²
  (Bessel). That sum diverges if there is no such c. For a one-hot set, in any order and units, ‖c‖ < 1.
"""

from dataclasses import replace

import numpy as np

from ..._model.estimate import Estimate
from ..._numerics.norms import norm
from ..._reductions.column_stats import ColumnStats
from ..._reductions.passes import reduce_to_factor
from ..._solvers.constant import constant_combination
from ..._solvers.equilibrated import EquilibratedFactor
from ..._solvers.system import TriangularSystem
from ..._sources.dataset import Dataset
from ..._types import EPS, Floats
from .one_hot import OneHotSets
from .operator import Operator

SPANNED = 1e-9  # the miss beside ‖c‖
_LONGEST = 1e6  # the ‖c‖ past which columns are not taken to give a constant

_PATIENCE = 100
"""The reads after which QR decides, unless that costs too much."""
_FACTORED_COLUMNS = 2048
_FACTORED_WORK = 2**36  # n·p², for sparse rows
_MAX_READS = 2000


def centred_if_constant(estimate: Estimate, data: Dataset, stats: ColumnStats) -> Estimate:
    """Give its `centred_norm` to an estimate without an intercept, if all the columns span a constant."""
    if estimate.has_constant:
        return estimate
    spans = spans_constant(data, stats)
    if spans is False:
        return estimate
    centred = stats.norms[len(data.schema.names) :]
    return estimate.changed(centred_norm=centred if spans else np.full_like(centred, np.nan))


def spans_constant(data: Dataset, stats: ColumnStats) -> bool | None:
    """None if the reads run out before that is settled."""
    operator = Operator.of(replace(data, intercept=True, matrix_free=True), stats, 0.0)
    means = stats.moments.mean.hi[: operator.p]
    if means[operator.inverse == 0].any():
        return True
    if OneHotSets.of(operator.data, stats.moments, stats.norms, np.ones(operator.p)) is not None:
        return True
    residual = means * operator.inverse
    rounding = 64 * EPS * norm(residual)
    direction = residual
    z = np.zeros(operator.p)
    q = 0.0
    least_squared_length = 0.0
    for reads in range(_MAX_READS):
        if reads == _PATIENCE and _rows_have_one_sum(operator, means):
            return True
        if reads == _PATIENCE and _can_factor(data, stats.moments.n):
            return _spans_by_factor(data)
        size = norm(residual)
        if size <= max(rounding, 1 / _LONGEST):  # which also keeps its inverse square in range
            return False
        least_squared_length += size**-2
        if least_squared_length**0.5 > _LONGEST:
            return False

        length = norm(direction)
        product, curvature = operator.products(direction[:, None] / length, "Constant")
        step = (size / length) ** 2 / max(curvature[0], EPS**2)
        z += step * direction
        q += step * size**2
        miss = (1 + q) ** -0.5
        c_length = norm(z) / (1 + q)
        if miss <= SPANNED * c_length:
            return True
        residual = residual - step * length * product[:, 0]
        direction = residual + (norm(residual) / size) ** 2 * direction
    return None


def _rows_have_one_sum(operator: Operator, means: Floats) -> bool:
    """Try equal coefficients, which serve for shares and for full one-hot sets in any order."""
    spreads = np.divide(1.0, operator.inverse, out=np.zeros(operator.p), where=operator.inverse > 0)
    length = norm(spreads)
    if not length < _LONGEST * abs(means.sum()):
        return False
    return bool(operator.products(spreads[:, None] / length, "Constant")[1][0] <= SPANNED**2)


def _can_factor(data: Dataset, n: int) -> bool:
    p = len(data.schema.names)
    return p <= _FACTORED_COLUMNS and (not data.source.is_sparse or n * p**2 <= _FACTORED_WORK)


def _spans_by_factor(data: Dataset) -> bool:
    factor = reduce_to_factor(replace(data, matrix_free=False), "tsqr")
    system = TriangularSystem.of(EquilibratedFactor.of(factor, intercept=False))
    return constant_combination(system) is not None
