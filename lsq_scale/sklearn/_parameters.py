"""What each of scikit-learn's parameters may be. A name has one meaning in all the estimators."""

import math
import numbers
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeAlias

import numpy as np
from sklearn.utils import check_random_state, check_scalar

from .._api.arguments import check_count, check_flag, check_number
from .._types import Floats

Seed: TypeAlias = int | np.random.RandomState | None
Check: TypeAlias = Callable[[str, object], object]


def one_of(*choices: str | None) -> Check:
    def check(name: str, value: object) -> None:
        if not (isinstance(value, str | None) and value in choices):
            raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")

    return check


def optional(check: Check) -> Check:
    return lambda name, value: value is None or check(name, value)


def flag_or_count(name: str, value: object) -> None:
    if not isinstance(value, bool | np.bool_):
        check_count(name, value, least=0)


def _precompute(name: str, value: object) -> None:
    is_auto = isinstance(value, str) and value == "auto"
    if not (is_auto or isinstance(value, bool | np.bool_) or np.ndim(np.asarray(value)) == 2):
        raise ValueError(f'{name} must be True, False, "auto" or a Gram matrix, not {value!r}.')


def _seed(name: str, value: object) -> None:
    if isinstance(value, numbers.Integral):  # Seeding a generator takes as long as a small fit.
        check_count(name, value, least=0)
    else:
        check_random_state(value)


def candidates(name: str, values: object, most: float | None = None) -> Floats:
    """Return one number or a sequence of them as an array, with scikit-learn's errors for a wrong one."""
    if getattr(values, "ndim", 1) == 0:
        values = np.asarray(values).item()
    given = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    if not given:
        raise ValueError(f"{name} is empty. Give at least one candidate.")
    closed = "left" if most is None else "both"
    for i, value in enumerate(given):
        check_scalar(
            value, f"{name}[{i}]", numbers.Real, min_val=0.0, max_val=most, include_boundaries=closed
        )
        check_number(f"{name}[{i}]", value)
    return np.array(given, dtype=np.float64)


CHECKS: dict[str, Check] = {
    "alpha_per_target": check_flag,
    "average": flag_or_count,
    "copy_X": check_flag,
    "early_stopping": check_flag,
    "eps": partial(check_number, least=1e-300),
    "epsilon": check_number,
    "eta0": check_number,
    "fit_intercept": check_flag,
    "gcv_mode": one_of("auto", "svd", "eigen", None),
    "learning_rate": one_of("constant", "optimal", "invscaling", "adaptive", "pa1", "pa2", "auto"),
    "loss": one_of("squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive"),
    "max_iter": optional(check_count),
    "n_iter_no_change": check_count,
    "penalty": one_of("l2", "l1", "elasticnet", None),
    "positive": check_flag,
    "power_t": partial(check_number, least=-math.inf),
    "precompute": _precompute,
    "random_state": _seed,
    "selection": one_of("cyclic", "random"),
    "shuffle": check_flag,
    "solver": one_of("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"),
    "store_cv_results": check_flag,
    "tol": optional(check_number),
    "validation_fraction": partial(check_number, most=1.0),
    "verbose": flag_or_count,
    "warm_start": check_flag,
}
"""Those that are not here, such as ``alpha`` and ``cv``, are checked where they are used."""
