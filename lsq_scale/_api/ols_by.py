"""A fit for each group."""

from typing import Literal, Unpack, get_args

import numpy as np

from .._errors import AccuracyWarning, RankWarning, listing, warn
from .._messages import Keyword, Message
from .._methods.grouped.fit import GroupFits, fit_groups
from .._model.fits import FitsRecord
from .._report.fits import label_texts
from .._solvers.cautions import warn_of_narrow_fits
from .._types import Bools
from .arguments import Data, Options, check_number, fitting
from .by import By, Results, model_of
from .fits import Fits
from .inputs import open_data, require_rereadable

Cov = Literal["classical", "HC0", "HC1", "HC2", "HC3"]


@fitting
def ols_by(
    X: Data,
    y: Data = None,
    /,
    *,
    by: Data,
    alpha: float = 0.0,
    cov: Cov = "classical",
    **options: Unpack[Options],
) -> Fits:
    """Fit each group of rows by itself, as a loop over `ols` would.

    The rows may be in any order. One read serves, with memory for a p × p matrix for each group. Groups that
    are too ill-conditioned for that share a second, and robust errors take one more.

    Parameters
    ----------
    X, y
        As in `ols`, but no iterator of ``(X, y)`` blocks.
    by : array, frame, str or list of str
        A label of any type for each row; with a formula, a column name. Several keys are a two-dimensional
        array, a frame or a list of names. A missing label makes its row a missing one.
    alpha : float, default 0
        A ridge penalty for every group, as in `ridge`. There are then no standard errors.
    cov : {"classical", "HC0", "HC1", "HC2", "HC3"}, default "classical"
        As in `ols`.

    Returns
    -------
    Fits
        One for each group that has an observation, in the order of the labels. What a group's rows do not
        determine is NaN, and one `RankWarning` counts those groups.

    Examples
    --------
    >>> import lsq_scale as lsq
    >>> fits = lsq.ols_by([1, 2, 3, 1, 2, 3], [2, 4, 6, 4, 3, 2], by=["b", "b", "b", "a", "a", "a"])
    >>> print(fits.keys, fits.coef[:, 0], fits["b"].predict([10]))
    ['a' 'b'] [-1.  2.] [20.]
    """
    if by is None:
        raise TypeError("by must be a label for each row, or a column name. ols makes one fit of all rows.")
    groups = By.of(by, formula=isinstance(X, str))
    alpha = check_number("alpha", alpha)
    if cov not in get_args(Cov):
        raise ValueError(Message(Keyword("cov"), f" must be one of {listing(get_args(Cov))}, not {cov!r}."))
    if alpha and cov != "classical":
        raise ValueError(
            Message(
                "A fit with ", Keyword("alpha"), " has no standard errors. Leave out ", Keyword("cov"), "."
            )
        )
    if cov != "classical":
        require_rereadable(X, y, f'cov="{cov}"')
    data = open_data(X, y, options, groups.labels)
    model = model_of(data, alpha)
    with np.errstate(all="ignore"):
        found = fit_groups(data, groups.keys, model, cov)
    _warn_of(found, cov)
    record = FitsRecord(
        schema=data.schema,
        n_dropped=data.log.n_dropped,
        device=data.log.device,
        passes=data.passes,
        weights_name=None if options.get("weights") is None else data.column_names.get("weights", ""),
        intercept=model.intercept,
        **vars(Results.of(found.table.T, model)),
        key_names=groups.names,
        keys_are_columns=groups.are_columns,
        cov_type=None if alpha else cov,
        alpha=alpha or None,
        groups=found.groups,
    )
    return Fits(record)


def _warn_of(found: GroupFits, cov: str) -> None:
    def counted(chosen: Bools) -> str:
        places = np.flatnonzero(chosen)
        shown = listing(label_texts(found.groups.labels, places[:5])) + (", …" if len(places) > 5 else "")
        return f"{len(places):,} of {len(chosen):,} groups ({shown})"

    sentences = []
    if found.undetermined.any():
        sentences.append(
            f"In {counted(found.undetermined)}, the rows are too few, or a column is constant or depends on "
            "others. The coefficients that they do not determine are NaN."
        )
    if found.lost.any():
        sentences.append(
            f"In {counted(found.lost)}, some {cov} standard errors are NaN. They rest on rows that are "
            "fitted exactly, as the only row of a category is, and that cannot show their own variance."
        )
    if sentences:
        warn(" ".join(sentences), RankWarning)
    if found.within_rounding.any():
        warn_of_narrow_fits(counted(found.within_rounding))
    if found.inexact.any():
        warn(
            f"The fits of {counted(found.inexact)} may have fewer than 11 correct digits. "
            "Their columns are nearly dependent, or their values or weights differ vastly in size.",
            AccuracyWarning,
        )
