// out = r scale, with r as in combination.cu and a scale for each target. `out` has shape (WORDS, n, targets).

#include "combination.cu"

extern "C" __global__ void __launch_bounds__(THREADS, 1)
residuals(BLOCK_PARAMETERS, const double* __restrict__ coef, int targets, const double* __restrict__ scale,
          double* __restrict__ out) {
  double scales[TARGETS];
#pragma unroll
  for (int t = 0; t < TARGETS; t++) scales[t] = scale[min(first_target() + t, targets - 1)];
  each_combination(BLOCK_ARGUMENTS, coef, targets, 0, 1, [&](i64 number, double, const Real*, const Real* r) {
#pragma unroll
    for (int t = 0; t < TARGETS; t++)
#pragma unroll
      for (int i = 0; i < WORDS; i++)
        if (number < n && lane() == t % LANES && first_target() + t < targets)
          out[(i * n + number) * targets + first_target() + t] = word(r[t], i) * scales[t];
  });
}
