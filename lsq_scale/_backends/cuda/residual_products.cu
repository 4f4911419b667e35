// A'Wr and r'Wr in one read, with A and r as in combination.cu, over the rows start, start + every, and so on.
// W is the weights times `share`, which double-double arithmetic leaves out.
// Each block of the grid's x axis writes WORDS rows of `parts`, each of shape (targets, p + 2): A'Wr, then r'Wr.

#include "combination.cu"

constexpr int CHAIN = 8;  // rows between normalisations

extern "C" __global__ void __launch_bounds__(THREADS, 1)
residual_products(BLOCK_PARAMETERS, const double* __restrict__ coef, int targets, double share,
                  double* __restrict__ parts, i64 start, i64 every) {
  Several<Real, EACH + 2> sums[TARGETS] = {};  // the columns of X, then the ones, then r
  int chain = 0;
  each_combination(BLOCK_ARGUMENTS, coef, targets, start, every, [&](i64 number, double weight, const Real* z,
                                                                     const Real* r) {
    chain++;
#pragma unroll
    for (int t = 0; t < TARGETS; t++) {
      Real* const sum = sums[t].at;
      const Real weighted = !EXACT ? r[t] * real(weight * share) : WEIGHTED ? r[t] * real(weight) : r[t];
      const Real wr = number < n ? weighted : real(0);
#pragma unroll
      for (int e = 0; e < EACH; e++) sum[e] = add_product(sum[e], z[e], wr);
      sum[EACH] = sum[EACH] + wr;
      sum[EACH + 1] = sum[EACH + 1] + real(word(wr, 0) * word(r[t], 0));
      if (EXACT && chain % CHAIN == 0)
#pragma unroll
        for (int e = 0; e < EACH + 2; e++) sum[e] = normalised(sum[e]);
    }
  });

  const i64 entries = (i64)targets * (p + 2);
#pragma unroll
  for (int t = 0; t < TARGETS; t++) {
    const auto totals = across_teams(sums[t]);
    double* const part = parts + blockIdx.x * WORDS * entries + (first_target() + t) * (p + 2);
    if (team() > 0 || first_target() + t >= targets) continue;
#pragma unroll
    for (int e = 0; e < EACH + 2; e++) {
      const int entry = e < EACH ? 1 + x_column(e) : e == EACH ? 0 : 1 + p;
#pragma unroll
      for (int i = 0; i < WORDS; i++)
        if (e < EACH ? x_column(e) < p : lane() == 0) part[i * entries + entry] = word(totals.at[e], i);
    }
  }
}
