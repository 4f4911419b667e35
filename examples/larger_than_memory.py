"""Fit 100 GB on two workers of 1 GB each, and check that the planted coefficients come back.

    python examples/larger_than_memory.py [--gigabytes 100 | --small]

Each chunk is made when it is needed, reduced to a few kilobytes, and dropped.
"""

import argparse
import time

import dask.array as da
import numpy as np
from distributed import Client

import lsq_scale as lsq

INTERCEPT, PLANTED = 5.0, np.linspace(-3.0, 4.0, 15)
ROWS, COLUMNS = 500_000, len(PLANTED) + 1  # of a chunk: 64 MB


def make_chunk(block_id):
    """Return rows of [X y]. A task may be run again, so the seed depends on the chunk alone."""
    chunk = np.random.default_rng(block_id[0]).random((ROWS, COLUMNS))
    # The last column starts as noise on [0, 1), whose mean is taken off the intercept.
    chunk[:, -1] = chunk @ np.append(PLANTED, 1.0) + (INTERCEPT - 0.5)
    return chunk


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--gigabytes", type=float, default=100.0, help="the size of the data (default: 100)")
    size.add_argument("--small", dest="gigabytes", action="store_const", const=0.25, help="use 0.25 GB")
    count = max(int(np.ceil(parser.parse_args().gigabytes * 1e9 / (8 * ROWS * COLUMNS))), 1)
    data = da.map_blocks(make_chunk, chunks=((ROWS,) * count, (COLUMNS,)), meta=np.empty((0, 0)))

    with Client(
        n_workers=2,
        threads_per_worker=1,
        memory_limit="1GB",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    ):
        start = time.perf_counter()
        fit = lsq.ols(data[:, :-1], data[:, -1])
        seconds = time.perf_counter() - start

    errors = np.append(fit.coef - PLANTED, fit.intercept - INTERCEPT)
    worst = np.abs(errors / np.append(fit.stderr, fit.intercept_stderr)).max()
    print(fit)
    print(f"{data.nbytes / 1e9:,.1f} GB in {seconds:,.1f} s; reads of the data: {fit.passes}.")
    print(f"Largest error: {np.abs(errors).max():.1e}; in standard errors: {worst:.1f}.")
    if not worst < 5:
        raise SystemExit("The planted coefficients were not recovered.")


if __name__ == "__main__":
    main()
