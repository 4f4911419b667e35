"""Ridge regression."""

from typing import Unpack

from .._methods.shape import solve_ridge
from .arguments import (
    Alpha,
    Data,
    Method,
    Options,
    check_alpha,
    check_flag,
    check_one_each,
    fitting,
    with_frequency,
)
from .effects import Effects
from .fit import Fit
from .inputs import open_data
from .records import fit_record
from .restrictions import Bounds, Constraints, Restrictions


@fitting
def ridge(
    X: Data,
    y: Data = None,
    /,
    alpha: Alpha = 1.0,
    *,
    standardize: bool = False,
    absorb: Data = None,
    frequency: Data = None,
    method: Method = "auto",
    bounds: Bounds = None,
    constraints: Constraints = None,
    **options: Unpack[Options],
) -> Fit:
    """Fit ridge regression: minimise Σw·(y - intercept - x·b)² + α‖b‖², as scikit-learn does.

    It costs the same reads and memory as `ols`, and is as accurate.

    Parameters
    ----------
    X, y
        As in `ols`.
    alpha : float or array, default 1.0
        The strength of the penalty, or one for each target. With 0 this is `ols`.
    standardize : bool, default False
        Penalise each coefficient as if its column had been scaled to standard deviation 1.
        The coefficients are still in the units of X.
    absorb : array, frame, str or list of str, optional
        As in `ols`. The effects are not penalised, and ``standardize`` goes by the columns less those.
    method : {"auto", "gram", "tsqr"}, default "auto"
        As in `ols`.
    frequency, bounds, constraints
        As in `ols`.

    Returns
    -------
    Fit
        With its `alpha`, and with NaN standard errors unless that is 0.

    Examples
    --------
    >>> import lsq_scale as lsq
    >>> lsq.ridge([1, 2, 3], [2, 4, 6], alpha=2.0).coef
    array([1.])
    """
    strength = check_alpha(alpha)
    standardize = check_flag("standardize", standardize)
    effects = Effects.of(X, absorb)
    data = open_data(X, y, with_frequency(options, frequency), effects.labels, defer_levels=True)
    strength = check_one_each(strength, data.schema)
    with data.blas_limited():
        data = effects.absorbed(data)
        region = Restrictions.of(bounds, constraints, data)
        estimate = solve_ridge(data, method, strength, standardize, region)
    return Fit(fit_record(estimate, data, alpha=strength))
