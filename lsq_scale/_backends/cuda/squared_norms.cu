// out = |a L|^2 for each row a of [1, X - shift]. A thread holds a whole row, so LANES is 1.
// L has `groups` groups of GROUP columns, and `matrix` is L with shape (groups, 1 + EACH, GROUP). Its entries
// that lie more than `below` under the diagonal are zeros: in a triangle they are half of the work.

#include "by_row.cu"

constexpr int RUN = 8;  // rows of L between tests for the zeros

extern "C" __global__ void __launch_bounds__(THREADS, 1)
squared_norms(BLOCK_PARAMETERS, const double* __restrict__ matrix, int groups, int below, double* __restrict__ out) {
  double* const L = shared;
  double* const centres = L + groups * (1 + EACH) * GROUP;
  for (int i = threadIdx.x; i < groups * (1 + EACH) * GROUP; i += THREADS) L[i] = matrix[i];
  for (int j = threadIdx.x; j < EACH; j += THREADS) centres[j] = j < p ? shift[j] : 0.0;
  __syncthreads();

  each_row<false>(BLOCK_ARGUMENTS, 0, 1, [&](i64 number, const Row& row) {
    double z[EACH], squares = 0;
#pragma unroll
    for (int e = 0; e < EACH; e++) z[e] = row.x(e) - centres[e];
#pragma unroll 1
    for (int group = 0; group < groups; group++) {
      const double* const entries = L + group * (1 + EACH) * GROUP;
      double u[GROUP] = {};
#pragma unroll
      for (int e = 0; e < EACH; e++) {
        if (e % RUN == 0 && 1 + e >= (group + 1) * GROUP + below) break;
#pragma unroll
        for (int c = 0; c < GROUP; c++)
          u[c] = fma(z[e], vector_at<2>(entries + (1 + e) * GROUP + c / 2 * 2).at[c % 2], u[c]);
      }
#pragma unroll
      for (int c = 0; c < GROUP; c++) squares = fma(u[c] + entries[c], u[c] + entries[c], squares);
    }
    if (number < n) out[number] = squares;
  });
}
