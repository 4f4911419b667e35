"""One pass over a fit's data, which gives the clouds of any of its plots."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from .._api.arguments import Options
from .._api.fit import Fit
from .._api.inputs import open_features
from .._api.prediction import Predictor
from .._backends import Block, backend_of
from .._execution.merge import merge_all
from .._model.schema import Schema
from .._sources.dataset import Dataset
from ._cloud import Cloud

Panel = Literal["fitted", "residuals", "qq"]
Clouds = dict[Panel, Cloud]

_SIZES: dict[Panel, tuple[int, int]] = {"fitted": (256, 192), "residuals": (256, 192), "qq": (2**14, 1)}


def clouds_of(fit: Fit, X: Any, y: Any, target: int, panels: Sequence[Panel], options: Options) -> Clouds:
    data = _open(fit._schema, X, y, options)
    reader = _Reader(Predictor.of(fit), len(fit._schema.names), target, panels)
    return data.reduce(reader, _merge, "Binning")


def _open(schema: Schema, X: Any, y: Any, options: Options) -> Dataset:
    if schema.encoding is not None:
        if y is not None:
            raise TypeError(
                "This fit has a formula, which names its y. Pass the table or path alone, and Axes as ax=."
            )
        from .._formula.opening import with_responses

        return open_features(X, with_responses(schema, X, options.get("read_options")), options)
    if y is None:
        raise TypeError("y is missing. A fit without a formula is plotted from X and y.")
    data = open_features(X, schema, {"missing": "drop", **options}, y)
    if (found := len(data.schema.targets)) != len(schema.targets):
        raise ValueError(f"y has {found:,} columns, but the model was fitted on {len(schema.targets):,}.")
    return data


@dataclass(frozen=True)
class _Reader:
    predictor: Predictor
    p: int
    target: int
    panels: Sequence[Panel]

    def __call__(self, block: Block) -> Clouds | None:
        if not block.k:
            block = replace(block, X=block.X[:, : self.p], y=block.X[:, self.p :])
        backend = backend_of(block.X)
        cut = backend.pieces if self.predictor.basis is None else backend.tiles
        return merge_all(map(self._of_piece, cut(block)), _merge)

    def _of_piece(self, piece: Block) -> Clouds:
        backend, line, t = backend_of(piece.X), self.predictor.line, self.target

        def column(array: Any, at: int) -> Any:
            return backend.to_host(backend.as_float64(array[:, at : at + 1]))[:, 0]

        rows = self.predictor.features(piece)
        shift, centre = rows.local(line.shift), line.shift[line.p + t]
        fitted = backend.predict(Block(rows.X, rows.y[:, :0]), shift[: line.p], line.coef.hi[:, t : t + 1])
        fitted, y = column(fitted, 0), column(piece.y, t) - shift[line.p + t]
        e = y - fitted if piece.w is None else (y - fitted) * np.sqrt(column(piece.w[:, None], 0))
        fitted = x = fitted + centre
        if self.p == 1:
            x = column(piece.X, 0) + (0.0 if piece.origin is None else piece.origin[0])
        axes = {"fitted": (x, y + centre), "residuals": (fitted, e), "qq": (e, np.zeros_like(e))}
        return {panel: Cloud.of(np.stack(axes[panel]), _SIZES[panel]) for panel in self.panels}


def _merge(ours: Clouds, theirs: Clouds) -> Clouds:
    return {panel: cloud + theirs[panel] for panel, cloud in ours.items()}
