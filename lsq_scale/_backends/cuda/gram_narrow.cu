// Z'Z for Z = sqrt(w) [1, X - shift, y - shift] with few columns: a thread takes whole rows, and keeps
// the whole triangle in registers. No product is wasted on padding, which counts where FP64 is slow.
//   P, K    the columns of X and of y
//   DEPTH   the rows that a thread loads before it uses any
// Each warp writes one packed triangle to `parts`.

constexpr int M = 1 + P + K, ENTRIES = packed(0, M);
constexpr int CHAIN = 64;  // rows between carries

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
gram_narrow(BLOCK_PARAMETERS, double* __restrict__ parts) {
  if (ADJACENT) x_across = 1;
  double lows[ENTRIES] = {};  // the two halves of a LongSum; the registers hold only the busy one
  int* const highs = (int*)(shared + M) + threadIdx.x;
  for (int e = 0; e < ENTRIES; e++) highs[e * THREADS] = 0;
  if (threadIdx.x < P + K) shared[threadIdx.x] = shift[threadIdx.x];
  __syncthreads();

  int chain = 0;
  const i64 step = (i64)gridDim.x * THREADS * DEPTH;
  for (i64 first = (i64)blockIdx.x * THREADS * DEPTH + threadIdx.x; first < n; first += step) {
    TX xs[DEPTH][P + 1];
    TY ys[DEPTH][K + 1];
    TW ws[DEPTH];
#pragma unroll
    for (int d = 0; d < DEPTH; d++) {
      const i64 row = min(first + d * THREADS, n - 1);
#pragma unroll
      for (int j = 0; j < P; j++) xs[d][j] = X[row * x_down + j * x_across];
#pragma unroll
      for (int j = 0; j < K; j++) ys[d][j] = y[row * y_down + j * y_across];
      if (WEIGHTED) ws[d] = w[row * w_down];
    }
#pragma unroll
    for (int d = 0; d < DEPTH; d++) {
      if (first + d * THREADS >= n) break;
      double z[M];
      z[0] = WEIGHTED ? sqrt(widened(ws[d])) : 1.0;
#pragma unroll
      for (int j = 0; j < P; j++) z[1 + j] = (widened(xs[d][j]) - shared[j]) * z[0];
#pragma unroll
      for (int j = 0; j < K; j++) z[1 + P + j] = (widened(ys[d][j]) - shared[P + j]) * z[0];
#pragma unroll
      for (int j = 0; j < M; j++)
#pragma unroll
        for (int i = 0; i <= j; i++) lows[packed(i, j)] = fma(z[i], z[j], lows[packed(i, j)]);
    }
    if ((chain += DEPTH) >= CHAIN) {
      chain = 0;
#pragma unroll
      for (int e = 0; e < ENTRIES; e++) {
        LongSum sum = {lows[e], highs[e * THREADS]};
        sum.carry();
        lows[e] = sum.low, highs[e * THREADS] = sum.high;
      }
    }
  }

  double* part = parts + ((i64)blockIdx.x * THREADS + threadIdx.x) / 32 * ENTRIES;
#pragma unroll
  for (int e = 0; e < ENTRIES; e++) {
    double total = LongSum{lows[e], highs[e * THREADS]}.total();
#pragma unroll
    for (int bit = 1; bit < 32; bit *= 2) total += __shfl_xor_sync(WHOLE_WARP, total, bit);
    if (threadIdx.x % 32 == 0) part[e] = total;
  }
}
