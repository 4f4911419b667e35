"""Fit the arrival delay of New York's flights on every backend that is present, and compare the results.

python examples/flights.py [flights.parquet]
"""

import argparse
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

import lsq_scale as lsq

FORMULA = "arr_delay ~ dep_delay + distance + air_time + C(carrier) + C(origin)"

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("path", nargs="?", default=Path(__file__).parent / "data" / "flights_sample.parquet")
path = parser.parse_args().path

# Straight from the file, which may be larger than memory.
fit = lsq.ols(FORMULA, path)
print(fit, end="\n\n")

# The same model from arrays.
flights = pd.read_parquet(path).dropna(subset=["arr_delay", "dep_delay", "distance", "air_time"])
dummies = pd.get_dummies(flights[["carrier", "origin"]], drop_first=True)
X = dummies.join(flights[["dep_delay", "distance", "air_time"]]).to_numpy(dtype=float)
y = flights["arr_delay"].to_numpy()

backends = {"NumPy": np.asarray}
if find_spec("dask"):
    import dask.array as da

    backends["Dask"] = lambda array: da.from_array(array, chunks=(10_000, *array.shape[1:]))
try:
    import cupy

    if cupy.cuda.is_available():
        backends["CuPy"] = cupy.asarray
        if "Dask" in backends:
            backends["Dask with CuPy"] = lambda array: backends["Dask"](array).map_blocks(cupy.asarray)
except ImportError:
    pass

for name, convert in backends.items():
    other = lsq.ols(convert(X), convert(y))
    difference = np.abs(np.r_[other.intercept / fit.intercept, other.coef / fit.coef] - 1).max()
    print(f"{name:15} on {other.device}: largest relative difference {difference:.1e}")
    if not difference <= 1e-10:
        raise SystemExit(f"{name} disagrees with the fit from the file.")
