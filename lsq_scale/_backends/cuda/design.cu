// Write the transpose of Z = sqrt(w) [1, X - shift, y - shift], for cuBLAS and cuSOLVER.
// A block turns 32 x 32 values in shared memory, so that both reading and writing are coalesced.

extern "C" __global__ void __launch_bounds__(THREADS)
design(BLOCK_PARAMETERS, int by_column, double* __restrict__ out) {
  const int fast = threadIdx.x % 32, left = blockIdx.y * 32;
  const i64 first = (i64)blockIdx.x * 32;
#pragma unroll
  for (int pass = 0; pass < 32; pass += THREADS / 32) {
    const int slow = pass + threadIdx.x / 32, i = by_column ? fast : slow, j = by_column ? slow : fast;
    const int c = left + j - 1;
    const i64 row = first + i;
    if (row >= n || c >= p + k) continue;
    double value = 1;
    if (c >= p) value = widened(y[row * y_down + (c - p) * y_across]) - shift[c];
    else if (c >= 0) value = widened(X[row * x_down + c * x_across]) - shift[c];
    shared[33 * j + i] = value;
  }
  __syncthreads();
  if (first + fast >= n) return;
  const double root = WEIGHTED ? sqrt(widened(w[(first + fast) * w_down])) : 1.0;
  for (int j = threadIdx.x / 32; j < 32 && left + j <= p + k; j += THREADS / 32)
    out[(left + j) * n + first + fast] = shared[33 * j + fast] * root;
}
