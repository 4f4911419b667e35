"""Measure the error estimates against the errors themselves: `python -m benchmarks.calibration [PROBLEMS]`.

Each figure is an error over its estimate, so below 1 the estimate holds. The reference is the solution from
QR, refined to the last digit, which the tests check against 150-digit arithmetic. Run this after changing how
a reduction adds up, or a constant in `lsq_scale._solvers.accuracy` or `lsq_scale._numerics.tolerances`.
"""

import argparse
import warnings
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from lsq_scale._api.inputs import open_data
from lsq_scale._methods.refine import refine
from lsq_scale._numerics.double import Double
from lsq_scale._reductions.passes import reduce_to_factor
from lsq_scale._reductions.residual_products import residual_pass
from lsq_scale._solvers.equilibrated import EquilibratedFactor
from lsq_scale._solvers.ols import least_squares
from lsq_scale._solvers.solution import AssessedSolution
from lsq_scale._sources.dataset import Dataset
from lsq_scale._types import EPS

ROWS = ("distinct", "repeated", "two values")
"""Rounding errors cancel among distinct rows, and pile up where rows or values repeat."""

_VISIBLE = 1e-13  # a relative error below this is mixed with the rounding of the result, and is left out


def problem(seed: int, rows: str, dependent: bool = False) -> Dataset:
    """Vary the shape, the conditioning, the noise, the origins, the units, the weights and the intercept."""
    rng = np.random.default_rng(seed)
    p = int(2 ** rng.uniform(1, 6))
    n = int(2 ** rng.uniform(14, 21.5)) // p
    distinct = min(p + 60, n) if rows == "repeated" else n

    def draw(*shape: int) -> np.ndarray:
        return rng.choice([-0.9, 1.3], shape) if rows == "two values" else rng.standard_normal(shape)

    rotation = np.linalg.qr(rng.standard_normal((p, p)))[0]
    X = draw(distinct, p) @ (rotation * np.geomspace(1, 10 ** -rng.uniform(0, 3.5), p)) @ rotation.T
    y = X @ rng.uniform(-2, 2, p) + 10 ** rng.uniform(-6, 0.5) * draw(distinct)
    intercept = bool(rng.random() < 0.8)
    if intercept:
        X += rng.choice([0, 1], p) * 10 ** rng.uniform(0, 5, p)
        y += 3
    if dependent:
        X = np.column_stack([X, X[:, 0] if rng.random() < 0.5 else X[:, 0] - 0.7 * X[:, 1]])
    X *= 10 ** rng.uniform(-6, 6, X.shape[1])
    weights = 10 ** rng.uniform(-1, 1, distinct) if rng.random() < 0.4 else None
    at = np.arange(n) % distinct
    return open_data(
        X[at], y[at], {"weights": None if weights is None else weights[at], "intercept": intercept}
    )


def _parameters(solution: AssessedSolution) -> Double:
    line = solution.scaled.linear_model(solution.coef)
    return Double.joined(line.intercept()[None], line.coef[1:])


def _rss(solution: AssessedSolution) -> float:
    return float(np.ldexp(solution.rss[0], 2 * solution.scaled.exponent[-1]))


def _spread(solution: AssessedSolution) -> np.ndarray:
    return np.ldexp(solution.system.row_norms, -solution.scaled.exponent[:-1])


def _step_lengths(data: Dataset, solution: AssessedSolution) -> Iterator[float]:
    scaled = solution.scaled
    for _ in range(2):
        found = residual_pass(data, scaled.exponent, scaled.mean.hi, solution.coef, 2)
        correction = solution.corrected(found.products, found.rss)
        solution = correction.solution
        yield float(correction.length[0])


def ratios(seed: int, rows: str) -> Iterator[tuple[str, float]]:
    """Yield each error of one problem over its estimate."""
    data = problem(seed, rows)
    gram = least_squares(reduce_to_factor(data, "gram"), data.intercept)
    qr = least_squares(reduce_to_factor(data, "tsqr"), data.intercept)
    exact = refine(data, qr, fully=True)
    for name, solution in (("XᵀX", gram), ("QR", qr)):
        if not solution.can_refine or len(solution.system.rank.unidentified()):
            continue
        errors = np.abs((_parameters(solution) - _parameters(exact)).hi)
        estimates = np.ldexp(solution.errors(), solution.scaled.coef_exponent())
        fitted = slice(0 if data.intercept else 1, None)
        yield f"Worst coefficient after {name}", float((errors[fitted] / estimates[fitted]).max())
        if _VISIBLE < solution.rss_errors[0] < 1e-3:
            yield f"`rss` after {name}", abs(_rss(solution) / _rss(exact) - 1) / solution.rss_errors[0]
        if solution.accuracy.contraction > _VISIBLE:
            first, second = _step_lengths(data, solution)
            yield (
                f"What a step of refinement leaves after {name}",
                second / first / solution.accuracy.contraction,
            )
    expected = EPS * gram.system.rank.condition.value**2
    if gram.can_refine and expected > _VISIBLE:
        yield (
            "Standard errors after XᵀX, over κ²·eps",
            np.abs(_spread(gram) / _spread(qr) - 1).max() / expected,
        )

    data = problem(seed, rows, dependent=True)
    for name, method in (("XᵀX", "gram"), ("QR", "tsqr")):
        scaled = EquilibratedFactor.of(reduce_to_factor(data, method), data.intercept)
        values = np.linalg.svd(scaled.X / scaled.rank_noise(), compute_uv=False)
        yield f"A zero singular value after {name}, over the noise", values[-1] * (len(values) == scaled.p)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="?", type=int, default=200, help="for each kind of rows")
    count = parser.parse_args().problems
    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with warnings.catch_warnings(action="error"):
        for rows in ROWS:
            for seed in range(count):
                for name, ratio in ratios(seed, rows):
                    found[name][rows].append(ratio)
    print(f"| Error over its estimate: median, largest | {' | '.join(rows.capitalize() for rows in ROWS)} |")
    print("|---" * (1 + len(ROWS)) + "|")
    for name in sorted(found):
        columns = (found[name][rows] or [np.nan] for rows in ROWS)
        print(f"| {name} | {' | '.join(f'{np.median(each):.2g}, {max(each):.2g}' for each in columns)} |")


if __name__ == "__main__":
    main()
