// Copy `count` rows of [X y] as float64: those in `listed`, or the first ones if that is null.

extern "C" __global__ void __launch_bounds__(THREADS)
widen(BLOCK_PARAMETERS, const i64* __restrict__ listed, i64 count, int by_column, double* __restrict__ out) {
  const int width = p + k;
  for (i64 at = (i64)blockIdx.x * THREADS + threadIdx.x; at < count * width; at += (i64)gridDim.x * THREADS) {
    const i64 i = by_column ? at % count : at / width, j = by_column ? at / count : at % width;
    const i64 number = listed ? listed[i] : i;
    RowsOfX<> place;
    place.look_up(rows, number, n);
    out[at] = j < p ? widened(X[place.offset(number, x_down) + j * x_across])
                    : widened(y[number * y_down + (j - p) * y_across]);
  }
}
