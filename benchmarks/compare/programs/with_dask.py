"""Fit the flights in a folder with Dask frames and `dask.array.linalg.lstsq`."""

import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
from threadpoolctl import threadpool_limits

from . import flights

threadpool_limits(1, "blas")  # Dask's own threads fill the cores

# The six columns are kept in memory, so that the levels, the row counts and the fit share one read.
frame = dd.read_parquet(sys.argv[1], columns=flights.COLUMNS).dropna().persist()
lengths, *levels = dask.compute(
    frame.map_partitions(len), *(frame[name].unique() for name in flights.CATEGORIES)
)
coded = flights.dummies(levels)
width = len(flights.terms(coded))


def design(part):
    part = part.astype(dict.fromkeys(flights.CATEGORIES, "category"))
    columns = [np.ones(len(part)), *(part[name] == level for name, level in coded)]
    return np.array([*columns, *(part[name] for name in flights.NUMBERS)], dtype=np.float64).T


blocks = zip(frame.to_delayed(), lengths, strict=True)
X = da.concatenate([da.from_delayed(dask.delayed(design)(part), (n, width), float) for part, n in blocks])
y = frame[flights.TARGET].to_dask_array(lengths=list(lengths)).astype(float)
flights.show(coded, da.linalg.lstsq(X, y)[0].compute())
