// Copy n rows of X as float64: those listed in `rows` if `listed` is set, else the first.

extern "C" __global__ void __launch_bounds__(THREADS)
widen(const TX* __restrict__ X, i64 down, i64 across, i64 n, int p, const i64* __restrict__ rows, int listed,
      double* __restrict__ out, i64 out_down, i64 out_across) {
  const bool by_column = out_down < out_across;
  for (i64 at = (i64)blockIdx.x * THREADS + threadIdx.x; at < n * p; at += (i64)gridDim.x * THREADS) {
    const i64 i = by_column ? at % n : at / p, j = by_column ? at / n : at % p;
    out[i * out_down + j * out_across] = widened(X[(listed ? rows[i] : i) * down + j * across]);
  }
}
