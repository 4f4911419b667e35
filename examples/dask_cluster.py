"""Fit a Dask array on a cluster. The workers make the data, and send back small summaries alone.

python examples/dask_cluster.py                                  # starts two workers on this machine
python examples/dask_cluster.py --scheduler tcp://127.0.0.1:8786  # uses a running cluster
"""

import argparse

import dask.array as da
import numpy as np
from distributed import Client

import lsq_scale as lsq


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scheduler", metavar="ADDRESS", help="the address of a running scheduler")
    parser.add_argument("--small", action="store_true", help="use 200,000 rows in place of 20 million")
    arguments = parser.parse_args()

    n = 200_000 if arguments.small else 20_000_000
    planted, rng = np.array([2.0, -1.0, 0.5, 0.0]), da.random.default_rng(0)
    X = rng.normal(10, 1, size=(n, 4), chunks=(n // 20, 4))
    y = 3 + X @ planted + rng.standard_normal(n, chunks=n // 20)

    local = {"n_workers": 2, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(arguments.scheduler) if arguments.scheduler else Client(**local):
        fit = lsq.ols(X, y)
        error = abs(y - fit.predict(X)).mean()  # lazy, like any Dask array
        print(fit)
        print(f"Planted: {planted}. Mean absolute error: {error.compute():.4f}")


if __name__ == "__main__":
    main()
