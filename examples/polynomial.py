"""Choose a polynomial's degree by cross-validation, and plot the choice and the fit.

python examples/polynomial.py [--small] [PICTURE]
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import lsq_scale as lsq
from lsq_scale import plot

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("picture", nargs="?", type=Path, default=Path("polynomial.png"), help="the file to write")
parser.add_argument("--small", action="store_true", help="generate 2,000 rows in place of 5 million")
arguments = parser.parse_args()

# An hour of readings against Unix time: a quintic, plus noise. Plain powers of x would be useless here.
rng = np.random.default_rng(0)
start, rows = 1_700_000_000, 2_000 if arguments.small else 5_000_000
truth = np.polynomial.Chebyshev([20, 2, -1, 1.5, 0, 0.8], domain=[start, start + 3600])
time = start + 3600 * rng.random(rows)
reading = truth(time) + rng.standard_normal(rows)

fit = lsq.polyfit_cv(time, reading, range(1, 13))
for degree, mse in zip(fit.cv.candidates, fit.cv.mse.mean(axis=1), strict=True):
    print(f"degree {degree:2}: held-out mse {mse:.6f}" + "  (chosen)" * int(degree == fit.degree))
grid = np.linspace(start, start + 3600, 200)
print(
    f"{fit.passes} reads. The fit is within {np.abs(fit.predict(grid) - truth(grid)).max():.3f} of the truth."
)

figure = Figure(figsize=(11, 4), layout="constrained")
left, right = figure.subplots(1, 2)
plot.cv(fit, left)
plot.fitted(fit, time, reading, right)
arguments.picture.parent.mkdir(parents=True, exist_ok=True)
figure.savefig(arguments.picture, dpi=100)
print(f"Wrote {arguments.picture}")
