"""Several fits side by side."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from .._model.records import FitRecord
from .._report.comparison import comparison
from .arguments import check_count, check_flag
from .fit import Fit, record_of

if TYPE_CHECKING:
    import pandas as pd


def compare(
    fits: Iterable[Fit] | Mapping[str, Fit], /, *, digits: int = 4, stars: bool = False
) -> pd.DataFrame:
    """Set several fits side by side, as a pandas frame of text.

    Parameters
    ----------
    fits : list of Fit, or dict from names to them
        Those of a list are numbered. A fit of several targets gets a column for each.
    digits : int, default 4
        The significant digits of each number.
    stars : bool, default False
        Mark p-values below 0.05, 0.01 and 0.001 with one, two and three stars.

    Returns
    -------
    pandas.DataFrame
        A row for each term, with the standard error in parentheses, and then rows on each model. Its
        ``to_latex``, ``to_markdown`` and ``to_html`` write every name as text, whatever marks it holds.

    Examples
    --------
    >>> import lsq_scale as lsq
    >>> x, y = [1, 2, 3, 4, 5], [1.0, 3.0, 2.0, 5.0, 4.0]
    >>> lsq.compare({"plain": lsq.ols(x, y), "robust": lsq.ols(x, y, cov="HC1")}).loc["x0"].tolist()
    ['0.8000 (0.3464)', '0.8000 (0.2633)']
    """
    from .._report.text_frame import TextFrame

    records = records_by_name(fits, "compare")
    table = comparison(records, check_count("digits", digits), check_flag("stars", stars))
    return TextFrame(table.cells, index=table.labels, columns=table.header)


def records_by_name(fits: Iterable[Fit] | Mapping[str, Fit], function: str) -> dict[str, FitRecord]:
    """Check the fits that a function was given. Those of a list are numbered."""
    if not isinstance(fits, Iterable) or isinstance(fits, str):
        raise TypeError(
            f"{function} takes a list of fits, or a dict from names to fits, not {type(fits).__name__}."
        )
    pairs = list(
        fits.items() if isinstance(fits, Mapping) else ((f"({j})", fit) for j, fit in enumerate(fits, 1))
    )
    if not pairs:
        raise ValueError("There are no fits to compare.")
    for name, fit in pairs:
        if not isinstance(fit, Fit):
            raise TypeError(f"{function} takes fits, and {name!r} is a {type(fit).__name__}.")
    records = {str(name): record_of(fit) for name, fit in pairs}
    if len(records) < len(pairs):
        raise ValueError("Two of the fits have names that are spelt alike. Rename one.")
    return records
