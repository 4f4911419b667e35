"""Ordinary least squares."""

from typing import Any, Literal, Unpack

from .._solvers.direct import solve_data
from .arguments import Method, Options, fitting
from .fit import Fit
from .inputs import open_data


@fitting
def ols(
    X: Any,
    y: Any = None,
    /,
    *,
    method: Method = "auto",
    refine: bool | Literal["auto"] = "auto",
    **options: Unpack[Options],
) -> Fit:
    """Fit ordinary or weighted least squares: minimise Σw·(y - intercept - x·b)².

    A well-conditioned problem takes one read of the data and memory for a few p × p matrices. Further
    reads are made only where fewer than 11 digits would be right without them.

    Parameters
    ----------
    X, y
        Arrays or frames with one row per observation; a formula and a table or path; or, alone, an
        iterator of ``(X, y)`` blocks. A two-dimensional y holds several targets.
    method : {"auto", "gram", "tsqr"}, default "auto"
        "gram" accumulates XᵀX, and raises where that cannot solve the problem. "tsqr" is a tall-skinny QR:
        slower, and stable on any data. "auto" tries the first and, where it is not enough, the second.
    refine : bool or "auto", default "auto"
        Correct the solution with residuals in double-double arithmetic. True goes on to the last digit.
        "auto" does so on small data, and otherwise refines only as far as 11 digits need.

    Returns
    -------
    Fit
        If the columns are dependent, it holds the solution of minimum norm and a `RankWarning` names them.

    Examples
    --------
    >>> import lsq_scale as lsq
    >>> fit = lsq.ols([50, 60, 70, 80, 90, 100], [150, 180, 210, 240, 265, 290])
    >>> print(fit.coef[0] == 197 / 70, fit.intercept == 80 / 7)
    True True
    """
    data = open_data(X, y, options)
    with data.working():
        return Fit._of(solve_data(data, method, refine), data)
