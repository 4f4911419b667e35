// The sums of v, v z and v z^2 down each column of z = (X - shift) scale, for v = w / top.

#include "by_column.cu"

extern "C" __global__ void __launch_bounds__(THREADS, 2)
column_sums(BLOCK_PARAMETERS, int width, double* __restrict__ parts, const double* __restrict__ scale, double top) {
  const Column column(p, width);
  const double centre = shift[min(column.j, p - 1)], factor = scale[min(column.j, p - 1)];
  Several<Pair, 3> sums = {};
  column.each_value(BLOCK_ARGUMENTS, [&](double value, double weight, bool live) {
    const double z = (value - centre) * factor, v = !live ? 0.0 : WEIGHTED ? weight / top : 1.0;
    sums = sums + Several<Pair, 3>{{{v, 0}, {v * z, 0}, {v * (z * z), 0}}};
  });
  Several<double, 3> totals;
#pragma unroll
  for (int i = 0; i < 3; i++) totals.at[i] = sums.at[i].hi + sums.at[i].lo;
  column.write(totals, p, parts);
}
