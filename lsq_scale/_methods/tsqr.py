"""The QR factorisation of X itself."""

from dataclasses import replace
from operator import add

import numpy as np

from .._model.factor import check_width
from .._reductions.passes import reduce_to_factor
from .._reductions.shift import too_large
from .._sources.dataset import Dataset
from .._sources.fixed_blocks import FixedBlocks
from .._types import Array, Floats
from .tsqr_q import Tree, finite_leaf_of, leaf_of, q_of_no_columns, signs

_LARGEST_BLOCK = 2**23  # values


def r_alone(data: Dataset) -> Floats:
    """Return R, from one pass."""
    if not data.schema.names:
        return np.zeros((0, 0))
    factor = reduce_to_factor(data, "tsqr")
    with np.errstate(over="ignore"):
        R = _finite(factor.uncentred())
    return np.triu(signs(R) * R)


def q_and_r(data: Dataset) -> tuple[Array, Floats]:
    """Return Q and R, from two passes. The second is lazy if the data is."""
    p = len(data.schema.names)
    check_width(p)
    data.require_rereadable('mode="reduced"')
    if p == 0:
        return data.map(q_of_no_columns, 0, "Q"), np.zeros((0, 0))
    # Each block leaves p² values on the host: a thousandth of it, as far as memory for blocks allows.
    data = replace(data, source=FixedBlocks(data.source, min(1024 * p * p, _LARGEST_BLOCK), data.threads))
    tree = Tree.of(data.reduce(leaf_of, add, "R", first_try=finite_leaf_of), data.device)
    R = _finite(tree.R).copy()
    return data.map(tree.q_of, len(R), "Q"), R


def _finite(R: Floats) -> Floats:
    if not np.isfinite(R).all():
        raise too_large()
    return R
