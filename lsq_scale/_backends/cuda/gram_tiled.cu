// Z'Z for Z = sqrt(w) [1, X - shift, y - shift], in one read. While the warps multiply one tile of Z in
// shared memory, the next is on its way into registers.
//   BANDS                     the columns of Z, in bands of 8
//   X_LOADS, Y_LOADS          the values of X and of y that a thread loads from a row
//   ROWS, STAGES              the rows in a tile, and the tiles in shared memory (1 or 2)
//   BY_COLUMN                 whether X is laid out by column; the tile then is too
//   GROUPS                    how many warps share out the triangle. If a block has more, they share out
//                             the rows; if fewer, neighbouring blocks read the same rows, through L2.
//   MMA                       16 for m16n8k4 on the tensor cores, 8 for m8n8k4, 0 for plain FMA
// Each set of GROUPS warps writes one packed triangle to `parts`.
//
// The triangle is covered by patches of 16 x 8 entries. With g = lane / 4 and t = lane % 4, a lane holds
// the entries (g, 2t), (g, 2t + 1), (g + 8, 2t) and (g + 8, 2t + 1) of a patch. For four rows of Z the
// tensor cores want A[g][t], A[g + 8][t] and B[t][g] from it. Here A = B', so the one value
// Z[t][8c + g] serves on both sides for band c.

constexpr int WARPS = THREADS / 32;
constexpr int SLICES = (WARPS + GROUPS - 1) / GROUPS, NEIGHBOURS = (GROUPS + WARPS - 1) / WARPS;
constexpr int DOWN = 16, ACROSS = THREADS / DOWN, DEPTH = ROWS / DOWN;  // how the threads lie over a tile
constexpr int CHAIN = (128 * SLICES + ROWS - 1) / ROWS;                 // tiles between carries

// A stride of 4 modulo 8 puts the 4 x 4 values that half a warp reads into different banks.
constexpr int ROW_STEP = BY_COLUMN ? 1 : 8 * BANDS + 4, COLUMN_STEP = BY_COLUMN ? ROWS + 4 : 1;
constexpr int TILE = BY_COLUMN ? 8 * BANDS * COLUMN_STEP : ROWS * ROW_STEP;

// A patch is the product of bands i and i + 1 with band j. Neighbours in this order share their bands.
struct Patch { int i, j; };

__device__ constexpr Patch patch(int index) {
  for (int left = 0;; left += 4)
    for (int i = 0; i < left + 4 && i < BANDS; i += 2) {
      const int from = i > left ? i : left, count = (left + 4 < BANDS ? left + 4 : BANDS) - from;
      if (index < count) return {i, from + index};
      index -= count;
    }
}

constexpr int PATCHES = (BANDS + 1) * (BANDS + 1) / 4, EACH = (PATCHES + GROUPS - 1) / GROUPS;

template <int N> struct Constant { static constexpr int value = N; };

template <int FIRST, int END, class F> __device__ __forceinline__ void unrolled(F body) {
  if constexpr (FIRST < END) {
    body(Constant<FIRST>{});
    unrolled<FIRST + 1, END>(body);
  }
}

__device__ constexpr int first_patch(int group) { return group * PATCHES / GROUPS; }

// Call body(sums, i, j) for each patch of a group. All indices are constants, so sums stay in registers.
template <int GROUP, class F> __device__ __forceinline__ void each_patch(LongSum (&sums)[EACH][4], F body) {
  constexpr int FIRST = first_patch(GROUP);
  unrolled<FIRST, first_patch(GROUP + 1)>([&](auto index) {
    constexpr Patch at = patch(decltype(index)::value);
    body(sums[decltype(index)::value - FIRST], at.i, at.j);
  });
}

#if MMA == 16
__device__ __forceinline__ void mma(LongSum* c, double upper, double lower, double b, bool) {
  asm volatile("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
               : "+d"(c[0].low), "+d"(c[1].low), "+d"(c[2].low), "+d"(c[3].low)
               : "d"(upper), "d"(lower), "d"(b));
}
#elif MMA == 8
__device__ __forceinline__ void half_mma(LongSum* c, double a, double b) {
  asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
               : "+d"(c[0].low), "+d"(c[1].low)
               : "d"(a), "d"(b));
}

__device__ __forceinline__ void mma(LongSum* c, double upper, double lower, double b, bool both) {
  half_mma(c, upper, b);
  if (both) half_mma(c + 2, lower, b);
}
#endif

// Add this warp's rows of a tile to its patches. Where i == j, a patch's lower half is under the diagonal.
template <int GROUP>
__device__ __forceinline__ void multiply(LongSum (&sums)[EACH][4], const double* tile, int slice, int g, int t) {
#if MMA
#pragma unroll(THREADS > 256 ? 1 : 2)
  for (int step = 0; step < ROWS / 4 / SLICES; step++) {
    const double* z = tile + (4 * (step * SLICES + slice) + t) * ROW_STEP + g * COLUMN_STEP;
    double band[BANDS + 1] = {};  // the compiler drops the loads that this group does not use
#pragma unroll
    for (int c = 0; c < BANDS; c++) band[c] = z[8 * c * COLUMN_STEP];
    each_patch<GROUP>(sums, [&](LongSum* c, int i, int j) { mma(c, band[i], band[i + 1], band[j], i < j); });
  }
#else
#pragma unroll 1
  for (int row = slice; row < ROWS; row += SLICES) {
    const double* z = tile + row * ROW_STEP;
    each_patch<GROUP>(sums, [&](LongSum* c, int i, int j) {
#pragma unroll
      for (int e = 0; e < 4; e++)
        if (i + e / 2 <= j)
          c[e].low = fma(z[(8 * (i + e / 2) + g) * COLUMN_STEP], z[(8 * j + 2 * t + e % 2) * COLUMN_STEP], c[e].low);
    });
  }
#endif
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
gram_tiled(BLOCK_PARAMETERS, double* __restrict__ parts) {
  if (ADJACENT) x_across = 1;
  const int tid = threadIdx.x, warp = tid / 32, g = tid % 32 / 4, t = tid % 4;
  const int group = (blockIdx.x * WARPS + warp) % GROUPS, slice = warp / GROUPS;
  const int my_row = BY_COLUMN ? tid % DOWN : 4 * (warp % 4) + t;
  const int my_column = BY_COLUMN ? tid / DOWN : 8 * (warp / 4) + g;

  double* const centre = shared + STAGES * TILE;
  for (int i = tid; i < STAGES * TILE; i += THREADS) shared[i] = 0;  // the padding stays zero
  for (int j = tid; j < p + k; j += THREADS) centre[j] = shift[j];
  __syncthreads();

  TX xs[X_LOADS + 1][DEPTH] = {};
  TY ys[Y_LOADS + 1][DEPTH] = {};
  TW ws[DEPTH] = {};
  auto exists = [&](int load, int loads, int columns) {
    return load < loads - 1 || load * ACROSS + my_column < columns;
  };

  auto fetch = [&](i64 first) {
#pragma unroll
    for (int d = 0; d < DEPTH; d++) {
      const i64 row = min(first + my_row + d * DOWN, n - 1);
      const TX* x_row = X + row * x_down + my_column * x_across;
      const TY* y_row = y + row * y_down + my_column * y_across;
#pragma unroll
      for (int c = 0; c < X_LOADS; c++)
        if (exists(c, X_LOADS, p)) xs[c][d] = x_row[c * ACROSS * x_across];
#pragma unroll
      for (int c = 0; c < Y_LOADS; c++)
        if (exists(c, Y_LOADS, k)) ys[c][d] = y_row[c * ACROSS * y_across];
      if (WEIGHTED) ws[d] = w[row * w_down];
    }
  };

  // Write the fetched values of X or y, from column `left` of [X y] on. Rows past the end become zeros.
  auto put = [&](auto loads, auto& values, int left, int columns, double* z, const double* roots, int rows) {
    constexpr int LOADS = decltype(loads)::value, BATCH = 6;
    left += my_column;
#pragma unroll
    for (int from = 0; from < LOADS; from += BATCH) {
      double at[BATCH] = {};  // read together, as the compiler cannot move a load past a store to the tile
#pragma unroll
      for (int c = from; c < from + BATCH && c < LOADS; c++)
        if (exists(c, LOADS, columns)) at[c - from] = centre[left + c * ACROSS];
#pragma unroll
      for (int c = from; c < from + BATCH && c < LOADS; c++)
#pragma unroll
        for (int d = 0; d < DEPTH; d++)
          if (exists(c, LOADS, columns))
            z[d * DOWN * ROW_STEP + (1 + left + c * ACROSS) * COLUMN_STEP] =
                d * DOWN < rows ? (widened(values[c][d]) - at[c - from]) * roots[d] : 0.0;
    }
  };

  auto store = [&](double* tile, i64 first) {
    const int rows = (int)min(n - first, (i64)ROWS) - my_row;
    double* z = tile + my_row * ROW_STEP;
    double roots[DEPTH];
#pragma unroll
    for (int d = 0; d < DEPTH; d++) {
      roots[d] = WEIGHTED ? sqrt(widened(ws[d])) : 1.0;
      if (my_column == ACROSS - 1) z[d * DOWN * ROW_STEP] = d * DOWN < rows ? roots[d] : 0.0;
    }
    put(Constant<X_LOADS>{}, xs, 0, p, z, roots, rows);
    put(Constant<Y_LOADS>{}, ys, p, k, z, roots, rows);
  };

  LongSum sums[EACH][4] = {};
  i64 first = (i64)(blockIdx.x / NEIGHBOURS) * ROWS;
  fetch(first);
  for (int stage = 0, turn = 0; first < n; stage = (stage + 1) % STAGES, turn = (turn + 1) % CHAIN) {
    double* tile = shared + stage * TILE;
    store(tile, first);
    first += (i64)(gridDim.x / NEIGHBOURS) * ROWS;
    if (first < n) fetch(first);
    __syncthreads();
    unrolled<0, GROUPS>([&](auto which) {
      if (group == decltype(which)::value) multiply<decltype(which)::value>(sums, tile, slice, g, t);
    });
#pragma unroll
    for (int q = 0; q < EACH; q++)  // in turns, since all at once would take more registers
      if (q % CHAIN == turn)
#pragma unroll
        for (int e = 0; e < 4; e++) sums[q][e].carry();
    if (STAGES == 1) __syncthreads();
  }

  const int m = 1 + p + k;
  double* part = parts + ((i64)(blockIdx.x / NEIGHBOURS) * SLICES + slice) * packed(0, m);
#pragma unroll
  for (int q = 0; q < EACH; q++) {
    if (first_patch(group) + q == first_patch(group + 1)) break;
    const Patch at = patch(first_patch(group) + q);
#pragma unroll
    for (int e = 0; e < 4; e++) {
      const int row = 8 * (at.i + e / 2) + g, column = 8 * at.j + 2 * t + e % 2;
      if (row <= column && column < m) part[packed(row, column)] = sums[q][e].total();
    }
  }
}
