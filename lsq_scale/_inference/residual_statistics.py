"""The one further pass that gives a least-squares estimate its robust covariance and its diagnostics."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._backends import Block, backend_of
from .._execution.merge import merge_all
from .._methods.choice import gram_else_qr
from .._methods.direct import SMALL
from .._model.covariance import Covariance, classical, is_exact
from .._model.estimate import Estimate
from .._model.results import Diagnostics
from .._numerics.norms import norms
from .._sources.dataset import Dataset
from .._types import Floats
from .covariance.base import Sandwich
from .diagnostics import Checks
from .residuals import ResidualModel

_GRAM_CONDITION = 500.0  # past this, a Gram matrix is unlikely to pass its check
_ROWS_PER_LEVEL = 8  # fewer, and a table of sums by level would cost as much as the rows that it sums up


def residual_statistics(
    data: Dataset,
    estimate: Estimate,
    sandwich: Sandwich[Any] | None,
    diagnose: bool,
    to_powers: Floats | None = None,
) -> tuple[Covariance | None, Diagnostics | None]:
    """Return the covariance, which is the classical one without a sandwich; and perhaps the diagnostics.

    ``data`` gives the columns that the estimate was fitted on. For a polynomial those are a basis, and
    ``to_powers`` converts from it.
    """
    assert estimate.root is not None  # a penalised fit has no such statistics
    model = ResidualModel.of(estimate, estimate.root)
    checks = Checks.of(model, estimate) if diagnose else None
    min_rows = _ROWS_PER_LEVEL * data.log.levels if sandwich and sandwich.keys else 0

    def attempt(squared: bool) -> tuple[Covariance | None, Diagnostics | None]:
        work = _Reduction(model, sandwich, checks, squared, min_rows)
        label = "Robust errors" if sandwich else "Diagnostics"
        matrix_free = squared and data.source.is_coded
        sums = data.reduce(work, _merge, label, min_rows=min_rows, matrix_free=matrix_free)
        found = None
        if checks:
            found = checks.diagnostics(sums[-1], estimate, data.schema.vector, to_powers)
        return sandwich.finish(model, sums[0], estimate) if sandwich else classical(estimate), found

    method = "auto" if _suits_gram(model, estimate) else "tsqr"
    return gram_else_qr(method, lambda reduction: attempt(squared=reduction == "gram"))


def _suits_gram(model: ResidualModel, estimate: Estimate) -> bool:
    """Tell whether the data is large enough for speed to matter, and its squares are safe."""
    lengths = norms(model.inverse_factor, 1)
    in_range = bool(np.all(np.abs(np.log10(lengths[lengths > 0])) < 100))
    large = estimate.moments.n * len(estimate.line.shift) > SMALL
    return large and in_range and model.condition <= _GRAM_CONDITION and not is_exact(estimate).any()


@dataclass(frozen=True)
class _Reduction:
    model: ResidualModel
    sandwich: Sandwich[Any] | None
    checks: Checks | None
    squared: bool
    min_rows: int

    def __call__(self, block: Block) -> list[Any] | None:
        vectors = block.k * (12 if self.checks else 4)  # the numbers that are held for each row
        rows = max(backend_of(block).span_rows(block, vectors), 2 * self.min_rows)
        return merge_all(map(self._of_span, block.split(rows)), _merge)

    def _of_span(self, span: Block) -> list[Any]:
        rows = self.model.rows(span)
        reducers = [each for each in (self.sandwich, self.checks) if each]
        return [reducer.reduce(self.model, rows, self.squared) for reducer in reducers]


def _merge(ours: list[Any], theirs: list[Any]) -> list[Any]:
    return [a + b for a, b in zip(ours, theirs, strict=True)]
