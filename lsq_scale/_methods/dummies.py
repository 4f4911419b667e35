"""Least squares from XᵀX beside full sets of sparse one-hot columns, where QR would make every row dense.

XᵀX cannot tell a dependence from a near one. But that of such a set can be checked exactly, and then each
set's centred columns add up to zero. So one of them is left out of the matrix, and put back into its factor.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from .._model.factor import RFactor, check_width
from .._numerics.norms import norm
from .._reductions.cholesky import gram_factor
from .._reductions.gram import Gram, gram_of, merge_grams, screened_gram_of
from .._reductions.passes import reduce_to_factor
from .._sources.dataset import Dataset

if TYPE_CHECKING:
    from .iterative.one_hot import OneHotSets


def factor_with_sets(data: Dataset, method: str) -> RFactor:
    """Do as `reduce_to_factor` does, and read the data again if it may have such sets."""
    source = data.source
    on_host = source.is_sparse and source.rereadable and data.device != "cuda"
    if method != "gram" or not on_host or data.absorbed is not None:
        return reduce_to_factor(data, method)
    from .iterative.one_hot import OneHotSets

    p = len(data.schema.names)
    check_width(p)
    gram = data.reduce(screened_gram_of, merge_grams, "XᵀX", first_try=gram_of)
    sets = OneHotSets.of(replace(data, matrix_free=True), gram.moments, gram.norms(), np.ones(p))
    return gram_factor(gram) if sets is None else _with_sets(gram, sets)


def _with_sets(gram: Gram, sets: OneHotSets) -> RFactor:
    norms = gram.norms()
    members = np.split(sets.columns, sets.starts[1:])
    # Without a rare level, the others would all but add up to a constant.
    left_out = [columns[norms[columns].argmax()] for columns in members]
    kept = np.delete(np.arange(len(norms)), left_out)
    part = gram_factor(gram.of_columns(kept))
    R = np.zeros((len(part.R), len(norms)))
    R[:, kept] = part.R
    noise = np.zeros(len(norms))
    noise[kept] = part.gram_noise
    for j, columns in zip(left_out, members, strict=True):
        R[:, j] = -R[:, columns].sum(axis=1)
        noise[j] = norm(noise[columns])
        # The noise of column i now meets bᵢ - bⱼ, whose square is at most 2·(bᵢ² + bⱼ²).
        noise[columns] *= np.sqrt(2)
    factor = RFactor(
        moments=gram.moments, R=R, gram_noise=noise, qr_noise=np.zeros(len(noise)), known_nullity=sets.nullity
    )
    return replace(factor, R=factor.compact(factor.stacked(R)))
