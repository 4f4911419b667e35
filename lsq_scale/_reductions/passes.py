"""The passes that reduce a whole dataset to its factor."""

from .._model.factor import RFactor
from .._sources.dataset import Dataset
from .cholesky import gram_factor
from .gram import gram_of, merge_grams, screened_gram_of
from .qr import qr_factor_of, screened_qr_factor_of

MAX_COLUMNS = 20_000


def check_width(p: int, k: int = 1) -> None:
    if p > MAX_COLUMNS:
        raise ValueError(
            f"X has {p:,} columns, and direct methods take at most {MAX_COLUMNS:,}, since they hold "
            "a p × p matrix. Use gradient_descent, which does not."
        )
    if k > MAX_COLUMNS:
        raise ValueError(
            f"y has {k:,} columns, and direct methods take at most {MAX_COLUMNS:,}, since they hold "
            "a k × k matrix. Fit a thousand or so at a time."
        )


def reduce_to_factor(data: Dataset, method: str) -> RFactor:
    """Read the data once, by "gram" or "tsqr"."""
    check_width(len(data.schema.names), len(data.schema.targets))
    if method == "gram":
        return gram_factor(data.reduce(screened_gram_of, merge_grams, "XᵀX", first_try=gram_of))
    return data.reduce(screened_qr_factor_of, RFactor.__add__, "QR", first_try=qr_factor_of)
