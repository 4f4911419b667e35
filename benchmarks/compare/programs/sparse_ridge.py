"""Fit ridge to a square sparse matrix of the given size. Print its and the fit's memory, over its own."""

import sys
import tracemalloc

import lsq_scale as lsq

from ...suite.problems import sparse_arrays

size = int(sys.argv[1])
X, y = sparse_arrays(size, size)
stored = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes
tracemalloc.start()
lsq.ridge(X, y, alpha=10.0)
print(1 + tracemalloc.get_traced_memory()[1] / stored)
