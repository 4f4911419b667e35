"""From a file to a checked model, with its plots.

python examples/checked_model.py [--small] [FOLDER]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import lsq_scale as lsq
from lsq_scale import plot

FLIGHTS = Path(__file__).parent / "data" / "flights_sample.parquet"
FORMULA = "arr_delay ~ dep_delay + distance + air_time + C(carrier) + C(origin)"

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("folder", nargs="?", type=Path, default=Path("plots"), help="where to write the plots")
parser.add_argument("--small", action="store_true", help="generate 100,000 rows in place of 10 million")
arguments = parser.parse_args()
arguments.folder.mkdir(parents=True, exist_ok=True)


def save(figure, name):
    figure.savefig(arguments.folder / name, dpi=80)
    print(f"Wrote {arguments.folder / name}")


# 1. Fit and check. The findings say that the errors differ in size, and that neighbouring rows share them.
first = lsq.ols(FORMULA, FLIGHTS, diagnostics=True)
print(first, end="\n\n")

# 2. Flights to one airport share its weather and its traffic, so let their errors be correlated.
# A warning names the carriers that fly to one airport only: their own errors cannot be estimated.
fit = lsq.ols(FORMULA, FLIGHTS, cluster="dest")
print(pd.DataFrame({"classical": first.stderr, "clustered": fit.stderr}, fit.names).tail(5), end="\n\n")
before, after = first.wald_test("C(origin)"), fit.wald_test("C(origin)")
print(f"Does the origin matter? p = {before.pvalue:.2g}; with clustered errors, p = {after.pvalue:.2g}")

# 3. Predict. The errors have a long right tail, so the interval is only a rough one.
flight = pd.DataFrame(
    [{"dep_delay": 30, "distance": 1085, "air_time": 150, "carrier": "AA", "origin": "LGA"}]
)
((value, lower, upper),) = fit.predict(flight, interval="prediction")
print(f"\nA flight that leaves 30 minutes late arrives {value:.0f} late, from {lower:.0f} to {upper:.0f}\n")
save(plot.overview(first, FLIGHTS, figure=Figure()), "flights.png")

# 4. Other ways to the same model.
lasso = lsq.lasso_cv(FORMULA, FLIGHTS, standardize=True)
figure = Figure(figsize=(15, 4), layout="constrained")
axes = figure.subplots(1, 3)
plot.path(lasso, axes[0])
plot.cv(lasso, axes[1])
plot.loss(lsq.gradient_descent(FORMULA, FLIGHTS), axes[2])
save(figure, "selection.png")

# 5. Many rows, with a curve that a line misses, a spread that grows, and three wild values.
rng = np.random.default_rng(0)
x = rng.standard_normal(100_000 if arguments.small else 10_000_000)
y = 2 * x + 0.15 * x**2 + rng.standard_normal(len(x)) * np.exp(x / 5)
y[:3] += [22, -18, 15]
line = lsq.ols(x, y)
figure = Figure(figsize=(15, 4), layout="constrained")
for draw, ax in zip((plot.fitted, plot.residuals, plot.qq), figure.subplots(1, 3), strict=True):
    draw(line, x, y, ax)
save(figure, "large.png")
