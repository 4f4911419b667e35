"""The lasso on many columns, against scikit-learn's coordinate descent at ``tol=1e-8``."""

import numpy as np

import lsq_scale as lsq

from ..suite.devices import parameters
from ..suite.problems import is_small
from .race import Entry, Findings, no_slower, race, time_over

_PEER = {"tol": 1e-8, "max_iter": 100_000}


def _problem(rows: int, columns: int, used: int) -> tuple[np.ndarray, np.ndarray]:
    """Return independent columns that are not centred, and a noisy y that depends on so many of them."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns)) + rng.uniform(1, 5, columns)
    return X, 5 + X[:, :used] @ rng.standard_normal(used) + rng.standard_normal(rows)


def _solution(X: np.ndarray, y: np.ndarray, alpha: float, signs: np.ndarray) -> np.ndarray:
    """Solve the optimality conditions for the given signs, and check that they hold for every column."""
    means = X.mean(axis=0)
    centred = X - means
    used = centred[:, signs != 0]
    slopes = np.zeros(len(signs))
    slopes[signs != 0] = np.linalg.solve(
        used.T @ used, (y - y.mean()) @ used - len(y) * alpha * signs[signs != 0]
    )
    pull = (y - y.mean() - centred @ slopes) @ centred / len(y)
    if not (np.array_equal(np.sign(slopes), signs) and np.abs(pull).max() <= alpha * (1 + 1e-9)):
        raise ValueError("These are not the signs of the solution.")
    return np.append(y.mean() - means @ slopes, slopes)


def lasso() -> Findings:
    """lasso on wide and on tall data, with few and with most columns in use."""
    from sklearn.linear_model import Lasso

    cases = [
        (500, 3000, 20, 0.1, 1),
        (500, 3000, 20, 0.03, None),
        (200, 50_000, 20, 0.2, None),
        (10_000, 300, 20, 0.1, None),
        (10_000, 1000, 20, 0.1, 0.8),
        (10_000, 1000, 1000, 0.1, None),
    ]
    for rows, columns, used, alpha, target in [(40, 300, 3, 0.3, 1)] if is_small() else cases:
        X, y = _problem(rows, columns, used)
        model = Lasso(alpha, **_PEER)

        def peer(model=model, X=X, y=y) -> np.ndarray:
            model.fit(X, y)
            return np.append(model.intercept_, model.coef_)

        signs = np.sign(peer()[1:])
        answer = _solution(X, y, alpha, signs)
        entries = [
            Entry("lsq.lasso", lambda X=X, y=y, alpha=alpha: parameters(lsq.lasso(X, y, alpha)), answer),
            Entry("sklearn Lasso", peer, answer),
        ]
        case = f"{rows:,} × {columns:,}, {np.count_nonzero(signs):,} in use"
        yield race(case, entries)
        yield time_over(case, *entries) if target is None else no_slower(case, *entries, target)


def lasso_cv() -> Findings:
    """lasso_cv with 5 folds against LassoCV, each on its own grid of 100 alphas."""
    from sklearn.linear_model import LassoCV

    rows, columns = (200, 20) if is_small() else (10_000, 1000)
    X, y = _problem(rows, columns, columns // 20)
    entries = [
        Entry("lsq.lasso_cv", lambda: lsq.lasso_cv(X, y, split="contiguous")),
        Entry("sklearn LassoCV", lambda: LassoCV(**_PEER).fit(X, y)),
    ]
    case = f"{rows:,} × {columns:,}"
    yield race(f"{case}, cross-validation", entries)
    yield no_slower(case, *entries, 0.5)
