// The least and the greatest of some weights, which are the one column of X, and the sum of their logarithms.

#include "by_column.cu"

struct Stats {
  Range range;
  double logs;
};

__device__ __forceinline__ Stats operator+(Stats a, Stats b) { return {a.range + b.range, a.logs + b.logs}; }

extern "C" __global__ void __launch_bounds__(THREADS, 2)
weight_stats(BLOCK_PARAMETERS, int width, double* __restrict__ parts) {
  const Column column(p, width);
  Range range;
  Pair logs = {};
  column.each_value(BLOCK_ARGUMENTS, [&](double value, double, bool live) {
    range = range + Range{value, value};
    logs = logs + Pair{log(live ? value : 1.0), 0};
  });
  column.write(Stats{range, logs.hi + logs.lo}, p, parts);
}
