"""The passes that reduce a whole dataset to its factor."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from operator import add
from typing import Any, Generic, TypeVar

import numpy as np

from .._backends import Block
from .._model.factor import RFactor, check_width, has_many_targets
from .._sources.dataset import Dataset
from .cholesky import gram_factor
from .coded_gram import CodedGram, NeedsMatrix, coded_gram_of, screened_coded_gram_of
from .coded_qr import CodedFactor, coded_factor_of, screened_coded_factor_of
from .gram import gram_of, merge_grams, screened_gram_of
from .qr import qr_factor_of, screened_qr_factor_of
from .residual_factor import with_residuals

T = TypeVar("T")


@dataclass(frozen=True)
class Reduction(Generic[T]):
    """A way from blocks to a factor. All but the last are as in `Dataset.reduce`."""

    label: str
    first_try: Callable[[Block], T | None]
    work: Callable[[Block], T | None]
    merge: Callable[[T, T], T]
    matrix_free: bool
    factor: Callable[[T], RFactor]


_GRAM = Reduction(
    label="XᵀX",
    first_try=gram_of,
    work=screened_gram_of,
    merge=merge_grams,
    matrix_free=False,
    factor=gram_factor,
)
_QR = Reduction(
    label="QR",
    first_try=qr_factor_of,
    work=screened_qr_factor_of,
    merge=add,
    matrix_free=False,
    factor=lambda R: R,
)
_LAST_QR = replace(
    _QR, first_try=partial(with_residuals, qr_factor_of), work=partial(with_residuals, screened_qr_factor_of)
)


def with_reduction(
    data: Dataset, method: str, read: Callable[[Reduction[Any]], T], qr: Reduction[RFactor] = _QR
) -> T:
    """Call ``read``, which makes one pass, with the reduction for "gram" or "tsqr" that suits the data."""

    def coded_factor(gram: CodedGram) -> RFactor:
        check_width(len(data.schema.names))
        return gram_factor(gram.expanded(data.source.column_layout()))

    def model_factor(found: CodedFactor) -> RFactor:
        return found.expanded(data.source.column_layout())

    # With many targets, the form of a factor depends on the number of its columns.
    finds_levels = data.source.levels_pending and not has_many_targets(0, len(data.schema.targets))
    if method == "tsqr" and finds_levels and not data.source.rereadable:
        return read(
            Reduction(
                label="QR",
                first_try=coded_factor_of,
                work=screened_coded_factor_of,
                merge=add,
                matrix_free=False,
                factor=model_factor,
            )
        )
    if method == "gram" and data.source.is_coded and not data.steps:
        check_width(len(data.schema.names))
        with suppress(NeedsMatrix):
            return read(
                Reduction(
                    label="XᵀX",
                    first_try=coded_gram_of,
                    work=screened_coded_gram_of,
                    merge=add,
                    matrix_free=True,
                    factor=coded_factor,
                )
            )
    data.find_levels()
    check_width(len(data.schema.names), None if method == "gram" else data.source.n_rows)
    return read(_GRAM if method == "gram" else qr)


def reduce_to_factor(data: Dataset, method: str, is_last: bool = False) -> RFactor:
    """Read the data once, by "gram" or "tsqr". ``is_last`` says that no refinement will follow."""

    def read(way: Reduction[T]) -> RFactor:
        found = data.reduce(
            way.work,
            way.merge,
            way.label,
            matrix_free=way.matrix_free,
            first_try=way.first_try,
            gives_factor=True,
        )
        return way.factor(found)

    factor = with_reduction(data, method, read, _LAST_QR if is_last or not data.source.rereadable else _QR)
    data.record_factor(factor)
    if data.absorbed is None:
        return factor
    given = np.maximum(data.absorbed.norms_of(data.schema.names), factor.raw_norms()[: factor.p])
    return replace(factor, given_norms=given)
