"""The one further pass that gives a least-squares estimate its robust covariance and its diagnostics."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._backends import Block, backend_of
from .._execution.merge import merge_all
from .._methods.direct import SMALL
from .._model.covariance import Covariance, classical, is_exact
from .._model.estimate import Estimate
from .._model.results import Diagnostics
from .._numerics.norms import norms
from .._sources.dataset import Dataset
from .._types import Floats
from . import clusters, sandwich
from .diagnostics import Checks
from .findings import findings
from .frame import ResidualModel
from .products import TooFewDigits

_Reducer = sandwich.Sandwich | clusters.Clustered | Checks

_GRAM_CONDITION = 500.0  # past this, a Gram matrix is unlikely to pass its check


def examine(
    data: Dataset, estimate: Estimate, kind: str, diagnose: bool, to_powers: Floats | None = None
) -> tuple[Covariance | None, Diagnostics | None]:
    """Return the covariance of the given kind and, if asked for, the diagnostics.

    ``data`` gives the columns that the estimate was fitted on. For a polynomial those are a basis, and
    ``to_powers`` converts from it.
    """
    assert estimate.root is not None  # only an unpenalised fit is examined
    frame = ResidualModel.of(estimate, estimate.root)
    errors: sandwich.Sandwich | clusters.Clustered | None = None
    if kind in sandwich.KINDS:
        errors = sandwich.Sandwich.of(frame, kind, estimate)
    elif kind in clusters.KINDS:
        errors = clusters.Clustered(frame, kind)
    checks = Checks.of(frame, estimate) if diagnose else None
    reducers = [reducer for reducer in (errors, checks) if reducer]

    def attempt(squared: bool) -> tuple[Covariance | None, Diagnostics | None]:
        label = "Robust errors" if errors else "Diagnostics"
        sums = data.reduce(partial(_of_block, frame, reducers, squared), _merge, label)
        found = None
        if checks:
            found = checks.diagnostics(sums[-1], estimate, data.schema.vector, to_powers)
            names = data.schema.names if to_powers is None else None
            found = replace(
                found, findings=findings(found, names, is_exact(estimate), estimate.moments.n, kind)
            )
        return errors.covariance(sums[0], estimate) if errors else classical(estimate), found

    if _suits_gram(frame, estimate):
        with suppress(TooFewDigits):
            return attempt(squared=True)
    return attempt(squared=False)


def _suits_gram(frame: ResidualModel, estimate: Estimate) -> bool:
    """Tell whether the data is large enough for speed to matter, and its squares are safe."""
    lengths = norms(frame.root, 1)
    in_range = bool(np.all(np.abs(np.log10(lengths[lengths > 0])) < 100))
    large = estimate.moments.n * len(estimate.line.shift) > SMALL
    return large and in_range and frame.condition <= _GRAM_CONDITION and not is_exact(estimate).any()


def _of_block(
    frame: ResidualModel, reducers: Sequence[_Reducer], squared: bool, block: Block
) -> list[Any] | None:
    def of_piece(piece: Block) -> list[Any]:
        w, r = frame.weights(piece), frame.residuals(piece)
        return [reducer.reduce(piece, w, r, squared) for reducer in reducers]

    return merge_all(map(of_piece, backend_of(block.X).pieces(block)), _merge)


def _merge(ours: list[Any], theirs: list[Any]) -> list[Any]:
    return [a + b for a, b in zip(ours, theirs, strict=True)]
