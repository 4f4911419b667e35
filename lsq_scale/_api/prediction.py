"""Applying a fit to new rows."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .._backends import Block, backend_of, is_instance, returned_for
from .._inference.intervals import HalfWidth
from .._methods.evaluation import fitted_values
from .._methods.polynomial.basis import Basis
from .._model.linear import LinearModel
from .._types import Array
from .arguments import check_level, check_number
from .hypotheses import require_inference
from .inputs import open_features

if TYPE_CHECKING:
    from .fit import Fit


@dataclass(frozen=True)
class Predictor:
    """Takes a block without targets to ŷ, of shape (n, k); with a reach, to [ŷ, lower, upper]."""

    line: LinearModel
    basis: Basis | None
    reach: HalfWidth | None = None

    @staticmethod
    def of(fit: Fit, interval: str | None = None, level: float = 0.95, weights: Any = None) -> Predictor:
        if interval not in (None, "confidence", "prediction"):
            raise ValueError(f'interval must be None, "confidence" or "prediction", not {interval!r}.')
        if weights is not None and interval != "prediction":
            raise ValueError('weights change only the width of an interval="prediction". Leave them out.')
        check_level(level)
        if interval is None:
            return Predictor(fit._estimate.line, fit._basis)
        root, covariance = require_inference(fit, "An interval")
        noise = _noise(fit, weights) if interval == "prediction" else 0.0
        reach = HalfWidth.of(fit._estimate, root, covariance, fit._critical(level), noise)
        return Predictor(fit._estimate.line, fit._basis, reach)

    @property
    def width(self) -> int:
        return int(self.line.coef.hi.shape[1]) * (1 if self.reach is None else 3)

    def features(self, tile: Block) -> Block:
        """Return the columns that the line applies to."""
        return tile if self.basis is None else self.basis.expand(tile)

    def __call__(self, block: Block) -> Array:
        if self.basis is None and self.reach is None:
            return fitted_values(self.line, block)
        backend, start = backend_of(block.X), 0
        xp = backend.xp
        out = xp.empty((block.n, self.width), dtype=xp.float64, device=block.y.device)
        for tile in map(self.features, backend.tiles(block)):
            values = fitted_values(self.line, tile)
            if self.reach is not None:
                reach = self.reach(tile)
                values = xp.concat([values, values - reach, values + reach], axis=1)
            out[start : start + tile.n, :] = values
            start += tile.n
        return out


def _noise(fit: Fit, weights: Any) -> float | None:
    """Return 1/w for the new rows, or None if each has its own."""
    if weights is None:
        if fit._weighted:
            raise ValueError(
                "The model was fitted with weights, so the error of a new row depends on its weight. "
                "Pass weights= for the new rows: one for each, or one number for all."
            )
        return 1.0
    if isinstance(weights, numbers.Real):
        return 1 / weight if (weight := check_number("weights", weights)) else math.inf
    return None


def predict(fit: Fit, X: Any, interval: str | None, level: float, weights: Any, read_options: Any) -> Array:
    predictor = Predictor.of(fit, interval, level, weights)
    by_row = None if isinstance(weights, numbers.Real) else weights
    data = open_features(X, fit._schema, {"weights": by_row, "read_options": read_options})
    values = returned_for(X, data.map(predictor, predictor.width, "Predicting"))
    if interval is None:
        return values[:, 0] if fit._schema.vector else values
    if fit._schema.vector:
        return values
    if not is_instance(values, "dask.array", "Array"):
        return _by_target(values)
    chunks = (values.chunks[0], (3,), (predictor.width // 3,))
    return values.map_blocks(_by_target, new_axis=2, chunks=chunks, meta=values._meta[..., None])


def _by_target(values: Array) -> Array:
    return backend_of(values).xp.reshape(values, (values.shape[0], 3, values.shape[1] // 3))
