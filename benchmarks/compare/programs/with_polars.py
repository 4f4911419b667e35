"""Time polars-ds and polars-ols on a problem of `benchmarks.compare.many`, in their own environment.

The arguments are "groups" or "windows", an .npz file of the problem, and the window. It prints JSON: for each
peer that is installed, its times and the parameters of its last fit.
"""

import importlib.util
import json
import sys
import time

import numpy as np
import polars as pl

kind, path, window = sys.argv[1:]
with np.load(path) as problem:
    names = [f"x{j}" for j in range(problem["X"].shape[1])]
    frame = pl.DataFrame(
        {**dict(zip(names, problem["X"].T.copy(), strict=True)), "y": problem["y"], "g": problem["g"]}
    )


def with_polars_ds():
    import polars_ds as pds

    if kind == "groups":
        fits = frame.group_by("g").agg(b=pds.lin_reg(*names, target="y", add_bias=True))
        return fits.filter(pl.col("g") == pl.col("g").max())["b"][0].to_list()
    fits = frame.select(b=pds.rolling_lin_reg(*names, target="y", window_size=int(window), add_bias=True))
    return fits["b"][-1]["coeffs"]


def with_polars_ols():
    import polars_ols  # noqa: F401  (it adds least_squares to expressions)

    fitting = pl.col("y").least_squares
    options = {"mode": "coefficients", "add_intercept": True}
    if kind == "groups":
        fits = frame.group_by("g").agg(b=fitting.ols(*names, **options))
        return list(fits.filter(pl.col("g") == pl.col("g").max())["b"][0].values())
    return list(
        frame.select(b=fitting.rolling_ols(*names, window_size=int(window), **options))["b"][-1].values()
    )


found = {}
for name, fit in (("polars-ds", with_polars_ds), ("polars-ols", with_polars_ols)):
    if importlib.util.find_spec(name.replace("-", "_")):
        times = []
        while len(times) < 2 or (len(times) < 5 and sum(times) < 5):
            start = time.perf_counter()
            *slopes, intercept = fit()
            times.append(time.perf_counter() - start)
        found[name] = {"times": times, "parameters": [intercept, *slopes]}
print(json.dumps(found))
