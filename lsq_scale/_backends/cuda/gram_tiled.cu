// Z'Z for Z = sqrt(w) [1, X - shift, y - shift], in one read. While the warps multiply one tile of Z in
// shared memory, the next is on its way into registers. A tile has the ones last, which keeps X aligned.
//   P, K           the columns of X and of y
//   BANDS, EDGE    a tile's columns are so many bands of 8, and then an edge of 0, 1 or 2
//   ROWS, STAGES   the rows in a tile, and the tiles in shared memory (1 or 2)
//   DOWN           the threads that lie down a tile as they load it
//   BY_COLUMN      whether X is laid out by column; the tile then is too
//   STACKED        whether x_down is 1
//   VECTOR         the neighbours in X that one load takes: down a column if BY_COLUMN, else along a row
//   GROUPS         how many warps share out the triangle. If a block has more, they share out the rows;
//                  if fewer, neighbouring blocks read the same rows, through L2.
//   PATCHES        EACH patches for each group, and
//   STRIPS         STRIPS_EACH strips; NONE fills up a shorter list
//   MMA            16 for m16n8k4 on the tensor cores, 8 for m8n8k4, 0 for plain FMA
//   UNROLL         the quads in one turn of the inner loop
// Each set of GROUPS warps writes one packed triangle to `parts`.
//
// A patch is the product of bands i and i + 1 with band j: 16 x 8 entries. With g = lane / 4 and t = lane % 4,
// a lane holds its entries (g, 2t), (g, 2t + 1), (g + 8, 2t) and (g + 8, 2t + 1). For four rows of Z the
// tensor cores want A[g][t], A[g + 8][t] and B[t][g] from the lane. Here A = B', so the one value
// Z[t][8c + g] serves on both sides for band c.
//
// Strip c is the product of band c with the edge, and strip BANDS that of the edge with itself. The same
// value Z[t][8c + g] serves again, by FMA, and the sum over t is left to the end.
//
// Whatever lies in a tile past Z's last column reaches only entries that are never written out.

constexpr int M = P + K + 1, NONE = -1;
constexpr int WARPS = THREADS / 32;
constexpr int SLICES = (WARPS + GROUPS - 1) / GROUPS, NEIGHBOURS = (GROUPS + WARPS - 1) / WARPS;
constexpr int CHAIN = (128 * SLICES + ROWS - 1) / ROWS;  // tiles between carries

// A tile is made of quads of four rows. A stride of 4 modulo 8 puts the 4 x 4 values that half a warp reads
// into different banks. By row, each quad also starts two values late, for the sake of the stores.
constexpr int ROW_STEP = BY_COLUMN ? 1 : 8 * BANDS + 4, COLUMN_STEP = BY_COLUMN ? ROWS + 4 : 1;
constexpr int QUAD_STEP = BY_COLUMN ? 4 : 4 * ROW_STEP + 2;
constexpr int TILE = BY_COLUMN ? (8 * BANDS + EDGE) * COLUMN_STEP : ROWS / 4 * QUAD_STEP;

__device__ constexpr int row_start(int row) { return row / 4 * QUAD_STEP + row % 4 * ROW_STEP; }

template <int N> struct Constant { static constexpr int value = N; };

template <int FIRST, int END, class F> __device__ __forceinline__ void unrolled(F body) {
  if constexpr (FIRST < END) {
    body(Constant<FIRST>{});
    unrolled<FIRST + 1, END>(body);
  }
}

// Loading

constexpr int ACROSS = THREADS / DOWN, DEPTH = ROWS / DOWN;  // DEPTH is the rows that a thread has of a tile
constexpr int TALL = BY_COLUMN ? VECTOR : 1, WIDE = BY_COLUMN ? 1 : VECTOR;  // what one load of X covers
constexpr int X_LOADS = (P + ACROSS * WIDE - 1) / (ACROSS * WIDE), Y_LOADS = (K + ACROSS - 1) / ACROSS;
constexpr int STORED = VECTOR > 1 ? 2 : 1;  // the values of X in one store

// Where a thread lies over a tile.
struct Seat { int row, column; };

__device__ __forceinline__ Seat seat_of(int tid) {
  if (BY_COLUMN) return {tid % DOWN, tid / DOWN};
  // The lanes of one store to shared memory span two rows, which must start in complementary banks:
  // rows 4 apart if each lane has 32 bytes of the tile, and else rows 2 apart.
  constexpr int LANES = VECTOR > 1 ? 4 : 8;
  const int turn = tid / LANES % DOWN, column = tid / (LANES * DOWN) * LANES + tid % LANES;
  constexpr int APART = VECTOR == 4 ? 4 : 2;
  return {turn / (2 * APART) * (2 * APART) + turn % 2 * APART + turn % (2 * APART) / 2, column};
}

// How far a thread's row d is from its first: in the block, and in a tile. The order of a tile's rows is free,
// so the lanes can store side by side.
__device__ constexpr int block_row(int d) { return d / TALL * TALL * DOWN + d % TALL; }
constexpr int TOGETHER = BY_COLUMN ? STORED : 1;
__device__ constexpr int tile_row(int d) { return d / TOGETHER * TOGETHER * DOWN + d % TOGETHER; }

// A thread's part of a tile, as it comes from memory.
struct Fetched {
  Vector<TX, VECTOR> x[DEPTH / TALL][X_LOADS + 1];
  TY y[DEPTH][Y_LOADS + 1];
  TW w[DEPTH];
};

// Whether a thread's load number c is within so many columns. Only the last load needs a test at run time.
__device__ __forceinline__ bool exists(int c, Seat seat, int columns) {
  return (c + 1) * ACROSS <= columns || c * ACROSS + seat.column < columns;
}

// Convert, shift and weight the fetched values, and write them to a tile. Unless the tile is WHOLE, the rows
// from `end` on, counted from the thread's first, become zeros.
template <bool WHOLE>
__device__ __forceinline__ void store(double* tile, const Fetched& from, const double* centres, Seat seat, int end) {
  double* const z = tile + (BY_COLUMN ? seat.row * TOGETHER : row_start(seat.row));
  double roots[DEPTH];
#pragma unroll
  for (int d = 0; d < DEPTH; d++) roots[d] = WEIGHTED ? sqrt(widened(from.w[d])) : 1.0;
  auto scaled = [&](double value, int d) { return WHOLE || block_row(d) < end ? value * roots[d] : 0.0; };
  auto entry = [&](int d, int column) { return z + row_start(tile_row(d)) + column * COLUMN_STEP; };

  constexpr int BATCH = 4 / WIDE;  // centres are read together, as the compiler cannot move a load past a store
#pragma unroll
  for (int batch = 0; batch < X_LOADS; batch += BATCH) {
    Vector<double, WIDE == 1 ? 1 : 2> at[BATCH][(WIDE + 1) / 2];
#pragma unroll
    for (int c = batch; c < batch + BATCH && c < X_LOADS; c++)
#pragma unroll
      for (int v = 0; v < WIDE; v += 2)
        if (exists(c, seat, P / WIDE))
          at[c - batch][v / 2] = vector_at<WIDE == 1 ? 1 : 2>(centres + (c * ACROSS + seat.column) * WIDE + v);
#pragma unroll
    for (int c = batch; c < batch + BATCH && c < X_LOADS; c++) {
      if (!exists(c, seat, P / WIDE)) continue;
#pragma unroll
      for (int d = 0; d < DEPTH; d += TALL)
#pragma unroll
        for (int v = 0; v < VECTOR; v += STORED) {
          Vector<double, STORED> values;
#pragma unroll
          for (int u = v; u < v + STORED; u++) {
            const double centre = at[c - batch][u % WIDE / 2].at[u % WIDE % 2];
            values.at[u - v] = scaled(widened(from.x[d / TALL][c].at[u]) - centre, d + u % TALL);
          }
          vector_at<STORED>(entry(d + v % TALL, (c * ACROSS + seat.column) * WIDE + v % WIDE)) = values;
        }
    }
  }

#pragma unroll
  for (int c = 0; c < Y_LOADS; c++) {
    if (!exists(c, seat, K)) continue;
    const int column = P + c * ACROSS + seat.column;
    const double centre = centres[column];
#pragma unroll
    for (int d = 0; d < DEPTH; d++) *entry(d, column) = scaled(widened(from.y[d][c]) - centre, d);
  }
  if ((WEIGHTED || !WHOLE) && seat.column == ACROSS - 1)  // else the ones are still there
#pragma unroll
    for (int d = 0; d < DEPTH; d++) *entry(d, M - 1) = scaled(1.0, d);
}

// Multiplying

struct Patch { int i, j; };

__device__ constexpr Patch PATCH[GROUPS][EACH] = PATCHES;
__device__ constexpr int STRIP[GROUPS][STRIPS_EACH + 1] = STRIPS;

// A warp's share of the triangle. All indices into it are constants, so it stays in registers.
struct Sums {
  LongSum patches[EACH][4];
  LongSum strips[STRIPS_EACH + 1][EDGE + 1];
};

template <int GROUP, class F> __device__ __forceinline__ void each_patch(Sums& sums, F body) {
  unrolled<0, EACH>([&](auto q) {
    constexpr Patch at = PATCH[GROUP][decltype(q)::value];
    if constexpr (at.i != NONE) body(sums.patches[decltype(q)::value], at.i, at.j);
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

// Add this warp's quads of a tile to its sums. Where i == j, a patch's lower half is under the diagonal.
template <int GROUP> __device__ __forceinline__ void multiply(Sums& sums, const double* first, int g, int t) {
#pragma unroll(UNROLL)
  for (int step = 0; step < ROWS / 4 / SLICES; step++) {
    const double* const quad = first + step * SLICES * QUAD_STEP;
    const double* const row = quad + t * ROW_STEP;
    double band[BANDS + 1] = {};  // the compiler drops the loads that this group does not use
#pragma unroll
    for (int c = 0; c < BANDS; c++) band[c] = row[(8 * c + g) * COLUMN_STEP];
#if MMA
    each_patch<GROUP>(sums, [&](LongSum* c, int i, int j) { mma(c, band[i], band[i + 1], band[j], i < j); });
#else
#pragma unroll 1
    for (const double* z = quad; z < quad + 4 * ROW_STEP; z += ROW_STEP)
      each_patch<GROUP>(sums, [&](LongSum* c, int i, int j) {
#pragma unroll
        for (int e = 0; e < 4; e++)
          if (i + e / 2 <= j)
            c[e].low = fma(z[(8 * (i + e / 2) + g) * COLUMN_STEP], z[(8 * j + 2 * t + e % 2) * COLUMN_STEP], c[e].low);
      });
#endif
#if EDGE
    Vector<double, EDGE> edge;
    if (BY_COLUMN)
      for (int e = 0; e < EDGE; e++) edge.at[e] = row[(8 * BANDS + e) * COLUMN_STEP];
    else
      edge = vector_at<EDGE>(row + 8 * BANDS);
    unrolled<0, STRIPS_EACH>([&](auto q) {
      constexpr int c = STRIP[GROUP][decltype(q)::value];
      if constexpr (c != NONE) {
        const double value = c < BANDS ? band[c] : g == 0 ? edge.at[0] : edge.at[EDGE - 1];
        LongSum* strip = sums.strips[decltype(q)::value];
#pragma unroll
        for (int e = 0; e < EDGE; e++) strip[e].low = fma(value, edge.at[e], strip[e].low);
      }
    });
#endif
  }
}

// Reach a group's own code by bisection. To choose before the loop over the tiles instead would repeat that
// whole loop for each of up to 32 groups, and all the warps of a block could no longer share its code.
template <int FIRST, int END>
__device__ __forceinline__ void multiply_for(int group, Sums& sums, const double* quad, int g, int t) {
  constexpr int MIDDLE = (FIRST + END) / 2;
  if constexpr (FIRST == MIDDLE) multiply<FIRST>(sums, quad, g, t);
  else if (group < MIDDLE) multiply_for<FIRST, MIDDLE>(group, sums, quad, g, t);
  else multiply_for<MIDDLE, END>(group, sums, quad, g, t);
}

// The sums carry in turns, since all at once would take more registers.
__device__ __forceinline__ void carry(Sums& sums, int turn) {
#pragma unroll
  for (int q = 0; q < EACH; q++)
    if (q % CHAIN == turn)
#pragma unroll
      for (int e = 0; e < 4; e++) sums.patches[q][e].carry();
#pragma unroll
  for (int q = 0; q < STRIPS_EACH; q++)
    if ((EACH + q) % CHAIN == turn)
#pragma unroll
      for (int e = 0; e < EDGE; e++) sums.strips[q][e].carry();
}

__device__ __forceinline__ void write_out(double* part, const Sums& sums, int group, int g, int t) {
  // The entry for columns i and j of a tile. In Z the ones come first.
  auto write = [&](int i, int j, double total) {
    if (i > j || j >= M) return;
    part[j < M - 1 ? packed(i + 1, j + 1) : packed(0, (i + 1) % M)] = total;
  };
#pragma unroll
  for (int q = 0; q < EACH; q++) {
    const int i = PATCH[group][q].i, j = PATCH[group][q].j;
#pragma unroll
    for (int e = 0; e < 4; e++)
      if (i != NONE) write(8 * (i + e / 2) + g, 8 * j + 2 * t + e % 2, sums.patches[q][e].total());
  }
#pragma unroll
  for (int q = 0; q < STRIPS_EACH; q++)
#pragma unroll
    for (int e = 0; e < EDGE; e++) {
      double total = sums.strips[q][e].total();
      total += __shfl_xor_sync(WHOLE_WARP, total, 1);
      total += __shfl_xor_sync(WHOLE_WARP, total, 2);
      if (STRIP[group][q] != NONE && t == 0) write(8 * STRIP[group][q] + g, 8 * BANDS + e, total);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
gram_tiled(BLOCK_PARAMETERS, double* __restrict__ parts) {
  if (ADJACENT) x_across = 1;
  if (STACKED) x_down = 1;
  const int tid = threadIdx.x, warp = tid / 32, g = tid % 32 / 4, t = tid % 4;
  const int group = (blockIdx.x * WARPS + warp) % GROUPS, slice = warp / GROUPS;
  const int set = blockIdx.x / NEIGHBOURS, sets = gridDim.x / NEIGHBOURS;
  const Seat seat = seat_of(tid);

  double* const centres = shared + STAGES * TILE;
  for (int j = tid; j < P + K; j += THREADS) centres[j] = shift[j];
  for (int i = tid; i < STAGES * ROWS; i += THREADS)
    shared[i / ROWS * TILE + row_start(i % ROWS) + (M - 1) * COLUMN_STEP] = 1;
  __syncthreads();

  Fetched fetched = {};
  RowsOfX<DEPTH / TALL, DOWN * TALL> ahead;
  auto first_row = [&](int tile) { return (i64)tile * ROWS + seat.row * TALL; };

  // The thread's first values of the next tile to be fetched. With a selection, x stays in X's first row.
  const TX* x = X + (SELECTED ? 0 : first_row(set) * x_down) + seat.column * WIDE * x_across;
  const TY* targets = y + first_row(set) * y_down + seat.column * y_across;
  const TW* weights = w + first_row(set) * w_down;
  const i64 step = (i64)sets * ROWS;

  // Load a tile that is whole, or else the thread's rows before `end`.
  auto fetch = [&](auto whole, int tile, int end) {
    constexpr bool WHOLE = decltype(whole)::value;
#pragma unroll
    for (int d = 0; d < DEPTH; d++) {
      if (!WHOLE && block_row(d) >= end) continue;
      const TX* const row = x + ahead.offset(0, x_down, d / TALL) + d % TALL;
#pragma unroll
      for (int c = 0; c < X_LOADS; c++) {
        if (!exists(c, seat, P / WIDE)) continue;
        const TX* const from = row + c * ACROSS * WIDE * x_across;
        if (!WHOLE && BY_COLUMN) fetched.x[d / TALL][c].at[d % TALL] = *from;
        else if (d % TALL == 0) fetched.x[d / TALL][c] = vector_at<VECTOR>(from);
      }
#pragma unroll
      for (int c = 0; c < Y_LOADS; c++)
        if (exists(c, seat, K)) fetched.y[d][c] = targets[block_row(d) * y_down + c * ACROSS * y_across];
      if (WEIGHTED) fetched.w[d] = weights[block_row(d) * w_down];
    }
    if (!WHOLE) return;
    ahead.look_up(rows, first_row(tile + sets), n);
    if (!SELECTED) x += step * x_down;
    targets += step * y_down;
    weights += step * w_down;
  };

  const int whole_tiles = n / ROWS, tiles = (n + ROWS - 1) / ROWS;
  Sums sums = {};
  ahead.look_up(rows, first_row(set), n);
  if (set < whole_tiles) fetch(Constant<true>{}, set, 0);
  for (int tile = set, stage = 0, turn = 0; tile < tiles; tile += sets) {
    double* const z = shared + stage * TILE;
    if (tile < whole_tiles) {
      store<true>(z, fetched, centres, seat, 0);
      if (tile + sets < whole_tiles) fetch(Constant<true>{}, tile + sets, 0);
    } else {
      const int end = n - first_row(tile);
      fetch(Constant<false>{}, tile, end);
      store<false>(z, fetched, centres, seat, end);
    }
    __syncthreads();
    multiply_for<0, GROUPS>(group, sums, z + slice * QUAD_STEP, g, t);
    carry(sums, turn);
    if (STAGES == 1) __syncthreads();
    stage = (stage + 1) % STAGES;
    turn = turn + 1 == CHAIN ? 0 : turn + 1;
  }
  write_out(parts + ((i64)set * SLICES + slice) * packed(0, M), sums, group, g, t);
}
