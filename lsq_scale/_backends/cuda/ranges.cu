// The least and the greatest value in each column of X.

#include "by_column.cu"

extern "C" __global__ void __launch_bounds__(THREADS, 4)
ranges(BLOCK_PARAMETERS, int width, double* __restrict__ parts) {
  const Column column(p, width);
  Range range;
  column.each_value(BLOCK_ARGUMENTS, [&](double value, double, bool) { range = range + Range{value, value}; });
  column.write(range, p, parts);
}
