// out = [1, X - shift] coef, for `coef` of shape (1 + p, targets). blockIdx.y is the target.
// `lanes` threads, a power of two up to 32, share a row.

extern "C" __global__ void __launch_bounds__(THREADS)
predict(BLOCK_PARAMETERS, const double* __restrict__ coef, int lanes, double* __restrict__ out) {
  const int lane = threadIdx.x % lanes, teams = THREADS / lanes, targets = gridDim.y;
  coef += blockIdx.y;
  const i64 step = (i64)gridDim.x * teams;
  RowsOfX<> ahead;
  ahead.look_up(rows, (i64)blockIdx.x * teams + threadIdx.x / lanes, n);
  for (i64 first = (i64)blockIdx.x * teams; first < n; first += step) {
    const i64 row = first + threadIdx.x / lanes;
    const i64 offset = ahead.offset(row, x_down);
    ahead.look_up(rows, row + step, n);
    double sum = 0;
    if (row < n)
#pragma unroll 4
      for (int j = lane; j < p; j += lanes)
        sum = fma(widened(X[offset + j * x_across]) - shift[j], coef[(1 + j) * targets], sum);
    for (int bit = 1; bit < lanes; bit *= 2) sum += __shfl_xor_sync(WHOLE_WARP, sum, bit);
    if (row < n && lane == 0) out[row * targets + blockIdx.y] = sum + coef[0];
  }
}
