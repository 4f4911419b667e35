"""The cost of bounds and constraints on tall data."""

import numpy as np

import lsq_scale as lsq

from ..suite.problems import is_small
from .race import Entry, Findings, no_slower, race


def bounded() -> Findings:
    """ols within bounds, and under a constraint too, against a plain ols."""
    for n, p in [(2_000, 8)] if is_small() else [(4_000_000, 16), (500_000, 128)]:
        yield from _against_plain(n, p)


def _against_plain(n: int, p: int) -> Findings:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p))
    y = 1 + X @ np.linspace(-1, 1, p) + rng.standard_normal(n)  # the bounds hold half of the coefficients
    total = (np.ones(p), 1.0)
    plain = Entry("lsq.ols", lambda: lsq.ols(X, y).coef)
    restricted = [
        Entry("lsq.ols, not negative", lambda: lsq.ols(X, y, bounds=(0, None)).coef),
        Entry("lsq.ols, shares of 1", lambda: lsq.ols(X, y, bounds=(0, 1), constraints=total).coef),
    ]
    case = f"{n:,} × {p}"
    yield race(f"Bounds on {case}", [plain, *restricted])
    for entry in restricted:
        yield no_slower(case, entry, plain, 1.2)
