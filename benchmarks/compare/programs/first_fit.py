"""Print how much longer the first fit of a process takes than the second."""

import sys
import time

import numpy as np

import lsq_scale as lsq

rng = np.random.default_rng(0)
X = rng.standard_normal((int(sys.argv[1]), 32))
y = X.sum(axis=1) + 9 * rng.standard_normal(len(X))
times = []
for _ in range(2):
    start = time.perf_counter()
    lsq.ols(X, y)
    times.append(time.perf_counter() - start)
print(times[0] - times[1])
