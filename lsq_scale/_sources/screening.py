"""Finding the rows that are no observation, and the values that are an error."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._backends import Block, backend_of
from .._model.schema import Schema
from .._types import Bools


@dataclass(frozen=True)
class Screen:
    """The rules for missing and unusable values."""

    schema: Schema
    drop: bool

    def check_weights(self, block: Block) -> float:
        """Refuse negative and infinite weights, and return the least one: NaN if one is missing."""
        if block.w is None:
            return 1.0
        least, most = backend_of(block.X).weight_range(block.w)
        if least < 0:
            raise ValueError(f"weights holds the negative value {least:g}. Weights must be zero or more.")
        if most == np.inf:
            raise ValueError("weights holds infinity. Weights must be finite.")
        return least

    def __call__(self, piece: Block) -> tuple[Block, int]:
        """Return the observations of a piece, and the count of rows dropped for a missing value."""
        backend = backend_of(piece.X)
        missing = backend.incomplete_rows(piece)
        observed = np.ones(piece.n, dtype=bool)
        if piece.w is not None:
            w = backend.to_host(backend.as_float64(piece.w))
            unknown, observed = np.isnan(w), w != 0
            if not unknown.all():
                self.check_weights(
                    backend.select(piece, np.flatnonzero(~unknown)) if unknown.any() else piece
                )
        if missing.any():
            self._check_values(piece, np.flatnonzero(missing), observed)
        if piece.w is not None:
            missing = missing | self._allowed(unknown, "weights")
        if piece.labels is not None:
            missing = missing | self._allowed(
                missing_labels(piece.labels) & observed, "The fold or cluster label"
            )
        keep = observed & ~missing
        kept = piece if keep.all() else backend.select(piece, np.flatnonzero(keep))
        return kept, int(np.count_nonzero(observed & missing))

    def _check_values(self, piece: Block, rows: NDArray[np.int64], observed: Bools) -> None:
        step = max(2**18 // (piece.p + piece.k), 1)
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            values = backend_of(piece.X).sample(piece, some)
            for column in np.flatnonzero(np.isinf(values).any(axis=0)).tolist():
                raise ValueError(f"{self._describe(column)} holds infinity. Remove or replace those rows.")
            for column in np.flatnonzero(np.isnan(values[observed[some]]).any(axis=0)).tolist():
                self._allowed(np.ones(1, dtype=bool), self._describe(column))

    def _allowed(self, missing: Bools, what: str) -> Bools:
        if not self.drop and missing.any():
            raise ValueError(
                f"{what} has a missing value (NaN, null or masked). "
                'Pass missing="drop" to leave out such rows.'
            )
        return missing

    def _describe(self, column: int) -> str:
        names, targets = self.schema.names, self.schema.targets
        if column < len(names):
            return f"Column {names[column]!r} of X" + ("" if self.schema.named else f" (column {column})")
        name = targets[column - len(names)]
        return "y" if name == "y" else f"Column {name!r} of y"


def missing_labels(labels: NDArray[Any]) -> Bools:
    """Return a mask of the labels that are NaN, NaT or None."""
    missing = labels != labels
    return np.asarray(missing | np.equal(labels, np.array(None)) if labels.dtype == object else missing)
