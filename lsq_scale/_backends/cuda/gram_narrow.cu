// Z'Z for Z = sqrt(w) [1, X - shift, y - shift] with few columns: a thread takes whole rows, and keeps
// the whole triangle in registers. No product is wasted on padding, which counts where FP64 is slow.
//   P, K      the columns of X and of y
//   DEPTH     the rows that a thread loads before it uses any
//   VECTOR    the neighbours in a row of X that one load takes
//   STACKED   whether x_down is 1
// Each warp writes one packed triangle to `parts`.

constexpr int M = 1 + P + K, ENTRIES = packed(0, M);
constexpr int ROWS = THREADS * DEPTH;  // what a block takes in a step
constexpr int CHAIN = 64;              // a thread's rows between carries

struct Row {
  Vector<TX, VECTOR> x[P / VECTOR + 1];
  TY y[K + 1];
  TW w;
};

// Add a row's products to the triangle. The shift is at the start of shared memory.
__device__ __forceinline__ void add_row(double (&lows)[ENTRIES], const Row& row) {
  double z[M];
  z[0] = WEIGHTED ? sqrt(widened(row.w)) : 1.0;
#pragma unroll
  for (int j = 0; j < P; j++) z[1 + j] = (widened(row.x[j / VECTOR].at[j % VECTOR]) - shared[j]) * z[0];
#pragma unroll
  for (int j = 0; j < K; j++) z[1 + P + j] = (widened(row.y[j]) - shared[P + j]) * z[0];
#pragma unroll
  for (int j = 0; j < M; j++)
#pragma unroll
    for (int i = 0; i <= j; i++) lows[packed(i, j)] = fma(z[i], z[j], lows[packed(i, j)]);
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
gram_narrow(BLOCK_PARAMETERS, double* __restrict__ parts) {
  if (ADJACENT) x_across = 1;
  if (STACKED) x_down = 1;
  double lows[ENTRIES] = {};  // the two halves of a LongSum; the registers hold only the busy one
  int* const highs = (int*)(shared + M) + threadIdx.x;
  for (int e = 0; e < ENTRIES; e++) highs[e * THREADS] = 0;
  if (threadIdx.x < P + K) shared[threadIdx.x] = shift[threadIdx.x];
  __syncthreads();

  auto load = [&](Row& row, const TX* x, const TY* targets, const TW* weight) {
#pragma unroll
    for (int j = 0; j < P; j += VECTOR) row.x[j / VECTOR] = vector_at<VECTOR>(x + j * x_across);
#pragma unroll
    for (int j = 0; j < K; j++) row.y[j] = targets[j * y_across];
    if (WEIGHTED) row.w = *weight;
  };

  // The loop takes whole steps only. With a test for the end among its rows, ptxas would move each row's
  // loads behind that test, and just one row would be in flight.
  const i64 whole = n / ROWS * ROWS, step = (i64)gridDim.x * ROWS;
  i64 first = (i64)blockIdx.x * ROWS + threadIdx.x;
  RowsOfX<DEPTH, THREADS> ahead;
  ahead.look_up(rows, first, n);
  for (int chain = 0; first < whole; first += step) {
    Row loaded[DEPTH];
    const TY* targets = y + first * y_down;
    const TW* weight = w + first * w_down;
#pragma unroll
    for (int d = 0; d < DEPTH; d++, targets += THREADS * y_down, weight += THREADS * w_down)
      load(loaded[d], X + ahead.offset(first, x_down, d), targets, weight);
    ahead.look_up(rows, first + step, n);
#pragma unroll
    for (int d = 0; d < DEPTH; d++) add_row(lows, loaded[d]);
    chain += DEPTH;
    if (chain >= CHAIN) {
      chain = 0;
#pragma unroll
      for (int e = 0; e < ENTRIES; e++) {
        LongSum sum = {lows[e], highs[e * THREADS]};
        sum.carry();
        lows[e] = sum.low, highs[e * THREADS] = sum.high;
      }
    }
  }

#pragma unroll 1
  for (i64 i = whole + blockIdx.x * THREADS + threadIdx.x; i < n; i += gridDim.x * THREADS) {
    RowsOfX<> place;
    place.look_up(rows, i, n);
    Row row;
    load(row, X + place.offset(i, x_down), y + i * y_down, w + i * w_down);
    add_row(lows, row);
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
