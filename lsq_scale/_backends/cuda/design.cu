// Write the transpose of Z = sqrt(w) [1, X - shift, y - shift], for cuBLAS and cuSOLVER. Z is continued
// with rows of zeros, to `length` rows in all.
// A block turns 32 x 32 values in shared memory, so that both reading and writing are coalesced.

constexpr int APART = THREADS / 32, PASSES = 32 / APART;

extern "C" __global__ void __launch_bounds__(THREADS)
design(BLOCK_PARAMETERS, int by_column, i64 length, double* __restrict__ out) {
  const int fast = threadIdx.x % 32, slow = threadIdx.x / 32, left = blockIdx.y * 32;
  const i64 first = (i64)blockIdx.x * 32;
  auto row_in = [&](int pass) { return by_column ? fast : slow + pass * APART; };
  auto column_in = [&](int pass) { return by_column ? slow + pass * APART : fast; };

  // All the loads come before the first use of any, so that they are in flight together.
  RowsOfX<> places[PASSES];
#pragma unroll
  for (int pass = 0; pass < PASSES; pass++) places[pass].look_up(rows, first + row_in(pass), n);
  TX xs[PASSES] = {};
  TY ys[PASSES] = {};
  double centres[PASSES] = {};
#pragma unroll
  for (int pass = 0; pass < PASSES; pass++) {
    const i64 row = min(first + row_in(pass), n - 1);
    const int c = left + column_in(pass) - 1;
    const TX* x = X + places[pass].offset(row, x_down) + c * x_across;
    const TY* target = y + row * y_down + (c - p) * y_across;
    if (c >= 0 && c < p) xs[pass] = *x;
    if (c >= p && c < p + k) ys[pass] = *target;
    if (c >= 0 && c < p + k) centres[pass] = shift[c];
  }
  TW weight = {};
  if (WEIGHTED) weight = w[min(first + fast, n - 1) * w_down];
#pragma unroll
  for (int pass = 0; pass < PASSES; pass++) {
    const int c = left + column_in(pass) - 1;
    const double value = c < p ? widened(xs[pass]) : widened(ys[pass]);
    shared[33 * column_in(pass) + row_in(pass)] = c < 0 ? 1.0 : value - centres[pass];
  }
  __syncthreads();
  if (first + fast >= length) return;
  const double root = WEIGHTED ? sqrt(widened(weight)) : 1.0;
  for (int j = slow; j < 32 && left + j <= p + k; j += APART)
    out[(left + j) * length + first + fast] = first + fast < n ? shared[33 * j + fast] * root : 0.0;
}
