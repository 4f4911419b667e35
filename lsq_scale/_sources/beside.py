"""An X that comes as several arguments, as it does with instruments. They are joined as they are read."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._backends import NUMPY, SideBySide, backend_of, is_instance
from .._types import Array
from .operands import Operand, operand, side_by_side
from .values import Values, join, joint_exact, joint_origin, with_long_columns

LETTERS = {"X": "x", "endog": "d", "instruments": "z"}
"""The arguments that may be parts, each with the letter for its columns that have no names."""


@dataclass(frozen=True)
class Parts:
    arguments: Mapping[str, Any]
    """From left to right."""


def arguments_of(X: Any) -> Mapping[str, Any]:
    return X.arguments if isinstance(X, Parts) else {"X": X}


def joined_operand(arguments: Mapping[str, Any]) -> Operand:
    parts = {
        what: data if isinstance(data, Operand) else operand(what, data) for what, data in arguments.items()
    }
    (first, leading), *others = parts.items()
    for what, part in others:
        if part.shape[0] != leading.shape[0]:
            raise ValueError(
                f"{first} has {leading.shape[0]:,} rows, but {what} has {part.shape[0]:,}. "
                "They must match row for row."
            )
    names = tuple(
        name
        for what, part in parts.items()
        for name in part.names or (f"{LETTERS[what]}{j}" for j in range(part.width))
    )
    filled = [part for part in parts.values() if part.width] or [leading]
    whole = side_by_side(filled)
    return replace(
        whole,
        read=lambda start, stop: _joined([part.read(start, stop) for part in filled]),
        names=names,
        grain=max(part.grain for part in filled),
        density=sum(part.density * part.width for part in filled) / whole.width if whole.width else 1.0,
    )


def _joined(parts: list[Values]) -> Values:
    """The parts may be of several kinds. One that is sparse or on a device decides that of the whole."""
    other = next((part.array for part in parts if not _is_plain(part.array)), None)
    if other is None:
        return join(parts)
    parts = list(map(with_long_columns, parts))
    arrays = [NUMPY.as_float64(part.array) if _is_plain(part.array) else part.array for part in parts]
    if is_instance(other, "scipy.sparse", "sparray", "spmatrix"):
        from scipy import sparse

        whole = sparse.hstack([sparse.csr_array(each, dtype=np.float64) for each in arrays], format="csr")
        resolution = np.concatenate([part.resolution for part in parts])
        return Values(whole, resolution, joint_origin(parts), joint_exact(parts))
    moved = (backend_of(other).from_host(each, other) if _is_plain(each) else each for each in arrays)
    return join([replace(part, array=array) for part, array in zip(parts, moved, strict=True)])


def _is_plain(array: Array) -> bool:
    return isinstance(array, np.ndarray | SideBySide)
