"""Leave-one-out for a few alphas on many columns, from one Cholesky factor each.

Row i has the residual rᵢ and the leverage hᵢ = wᵢ·‖[1, xᵢ - shift]·G‖² in the fit to all rows, and left out,
the residual rᵢ/(1 - hᵢ). That needs no rank and no spectrum. But it cancels where a leverage is near 1 or a
fit is almost exact, and such data is left to `LeaveOneOut`.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..._backends import Block, backend_of, is_sparse
from ..._execution.threads import all_at_once
from ..._model.linear import LinearModel
from ..._numerics.double import led_by
from ..._numerics.norms import norms
from ..._solvers.accuracy import RSS_GOAL
from ..._solvers.inverse_factor import bordered
from ..._solvers.ridge import Ridge
from ..._solvers.solution import AssessedSolution
from ..._sources.dataset import Dataset
from ..._types import EPS, Array, Floats, Ints
from ..evaluation import residuals
from ..penalised_gram import read_gram, solve_gram, suits_one_factor
from ..refine import refine
from .leave_one_out import block_rows, positions_of

_MAX_ALPHAS = 3
_MAX_ROWS = 12  # for each dense column; past that, a product for each alpha costs more than the spectrum does
_PAIR_COST = 80  # of a pair of stored values in a row, beside a multiplication in a matrix product
_MAX_PAIRS = 2**21  # that are held at once
_MAX_CANCELLATION = 1e-13 / EPS


@dataclass(frozen=True, kw_only=True)
class FewAlphas:
    data: Dataset
    alphas: Floats
    solutions: list[AssessedSolution]
    models: list[_Model]
    found: _Scores

    @staticmethod
    def of(data: Dataset, method: str, standardize: bool, alphas: Floats) -> FewAlphas | None:
        """None if that would take longer than the spectrum, or lose digits."""
        if not (
            len(alphas) <= _MAX_ALPHAS and alphas.all() and suits_one_factor(data, method) and _pays(data)
        ):
            return None
        ridges = [Ridge(alpha, standardize) for alpha in alphas.tolist()]
        solutions = all_at_once(partial(solve_gram, read_gram(data)), ridges, data.factor_threads)
        # The error of G enters h, and through it 1 - h.
        error = max(each.accuracy.contraction for each in solutions)
        is_sound = all(each.can_refine and each.rss_errors.max() <= RSS_GOAL for each in solutions)
        if not (is_sound and error <= RSS_GOAL):
            return None
        solutions = [each if each.has_digits else refine(data, each, fully=False) for each in solutions]
        models = [_Model.of(each, data.source.is_sparse) for each in solutions]
        found = _read(data, models, keep=False)
        if not (error <= RSS_GOAL * found.least_gap and all(each.has_digits for each in solutions)):
            return None
        return FewAlphas(data=data, alphas=alphas, solutions=solutions, models=models, found=found)

    def solution(self, alpha: float) -> AssessedSolution:
        return self.solutions[int(np.argmax(self.alphas == alpha))]

    def path(self, _: Floats) -> Floats:
        return np.array([each.slopes() for each in self.solutions])

    def errors(self, _: Floats) -> Floats:
        """As `LeaveOneOut.errors`."""
        return np.asarray(self.found.norms[:, None] / np.sqrt(self.solutions[0].factor.moments.weight))

    def residuals(self, _: Floats) -> tuple[Ints, Floats]:
        """As `LeaveOneOut.residuals`."""
        kept = _read(self.data, self.models, keep=True).kept
        positions, values = map(np.concatenate, zip(*kept, strict=True))
        return positions, values


def _pays(data: Dataset) -> bool:
    n = data.source.n_rows
    p = len(data.schema.names)
    if n is None or not data.source.is_sparse:
        return n is not None and n <= _MAX_ROWS * p
    stored = data.source.stored_width
    return n * _PAIR_COST * stored**2 <= n * p * (stored + 8) + p**3


@dataclass(frozen=True, kw_only=True)
class _Model:
    linear: LinearModel
    G: Floats
    form: Floats | None
    """For sparse rows: M with h = w·[1, x]·M·[1, x]ᵀ."""

    @staticmethod
    def of(solution: AssessedSolution, for_sparse: bool) -> _Model:
        scaled = solution.scaled
        linear = solution.linear
        down = -led_by(0, scaled.exponent[: scaled.p])[:, None]
        G = np.ldexp(bordered(scaled, solution.system.inverse_factor), down)
        if not for_sparse:
            return _Model(linear=linear, G=G, form=None)
        unshifted = led_by(G[0] - linear.shift[: scaled.p] @ G[1:], G[1:])
        return _Model(linear=linear, G=G, form=unshifted @ unshifted.T)

    def leverages(self, block: Block, pairs: _Pairs | None) -> Array:
        """Return h/w."""
        found = None if pairs is None or self.form is None else pairs.quadratic(self.form)
        if found is not None:
            return found
        shift = block.local(self.linear.shift[: block.p])
        return backend_of(block).squared_norms(block.with_targets(), shift, self.G)


@dataclass(frozen=True, kw_only=True)
class _Pairs:
    """Every two stored values of a row, in both orders."""

    block: Block
    rows: Ints
    places: Ints
    """In the flattened M."""
    products: Floats

    @staticmethod
    def of(block: Block) -> _Pairs | None:
        """None for dense rows, and for long ones."""
        X = block.X
        if not is_sparse(X) or block.origin is not None:
            return None
        counts = np.diff(X.indptr).astype(np.int64)
        if counts @ counts > _MAX_PAIRS:
            return None
        rows = np.repeat(np.arange(block.n), counts)
        partners = counts[rows]
        first = np.repeat(np.arange(len(rows)), partners)
        second = np.arange(len(first)) - (np.cumsum(partners) - partners - X.indptr[rows])[first]
        columns = 1 + X.indices.astype(np.int64)
        values = X.data.astype(np.float64)
        return _Pairs(
            block=block,
            rows=rows[first],
            places=columns[first] * (1 + block.p) + columns[second],
            products=values[first] * values[second],
        )

    def quadratic(self, M: Floats) -> Floats | None:
        """Return [1, x]·M·[1, x]ᵀ for each row. None if its terms cancel, as for a column far from zero."""
        block = self.block
        lengths = np.sqrt(M.diagonal())
        terms = (lengths[0] + abs(block.X) @ lengths[1:]) ** 2
        if not (terms if block.w is None else terms * block.w).max() <= _MAX_CANCELLATION:
            return None
        of_pairs = np.bincount(self.rows, self.products * M.take(self.places), block.n)
        return np.asarray(M[0, 0] + 2 * (block.X @ M[0, 1:]) + of_pairs)


@dataclass(frozen=True, kw_only=True)
class _Scores:
    norms: Floats
    """Of √w times the residuals of rows that are left out, of shape (c, k)."""
    least_gap: float
    """Of 1 - h."""
    kept: list[tuple[Ints, Floats]]
    """If they are asked for: the rows' positions, and those residuals."""

    def __add__(self, other: _Scores) -> _Scores:
        return _Scores(
            norms=np.hypot(self.norms, other.norms),
            least_gap=min(self.least_gap, other.least_gap),
            kept=self.kept + other.kept,
        )


def _read(data: Dataset, models: list[_Model], keep: bool) -> _Scores:
    rows = None if data.source.is_sparse else block_rows(len(data.schema.names))
    work = partial(_scores, models, keep)
    return data.reduce(work, _Scores.__add__, "Leaving one out", offsets=keep, max_rows=rows)


def _scores(models: list[_Model], keep: bool, block: Block) -> _Scores:
    backend = backend_of(block)
    w = np.ones(block.n) if block.w is None else backend.to_host(backend.as_float64(block.w))
    gaps = np.empty((block.n, len(models)))
    start = 0
    stored = 1 + block.X.nnz // block.n if is_sparse(block.X) else 1
    for span in block.split(max(_MAX_PAIRS // (4 * stored**2), 1)):
        pairs = _Pairs.of(span)
        for c, model in enumerate(models):
            gaps[start : start + span.n, c] = backend.to_host(model.leverages(span, pairs))
        start += span.n
    gaps = 1 - w[:, None] * gaps
    values = np.stack([backend.to_host(residuals(model.linear, block)) for model in models], axis=1)
    values *= (np.sqrt(w)[:, None] / gaps)[:, :, None]
    return _Scores(
        norms=norms(values.reshape(block.n, -1), 0).reshape(len(models), -1),
        least_gap=float(gaps.min()),
        kept=[(positions_of(block), values)] if keep else [],
    )
