// Add the lower triangles of `runs` matrices of m x m to a packed triangle in double-double, in a fixed order.
// The triangle is total[0] + total[1]. blockIdx.x is the row.

extern "C" __global__ void __launch_bounds__(THREADS)
add_runs(const double* __restrict__ products, int runs, i64 m, double* __restrict__ total) {
  const i64 row = blockIdx.x, column = blockIdx.y * THREADS + threadIdx.x;
  if (column > row) return;
  double* const hi = total + row * (row + 1) / 2 + column;
  double* const lo = hi + m * (m + 1) / 2;
  Pair sum = {*hi, *lo};
#pragma unroll 4
  for (int run = 0; run < runs; run++) sum = sum + Pair{products[(run * m + row) * m + column], 0};
  sum = normalised(sum);
  *hi = sum.hi, *lo = sum.lo;
}
