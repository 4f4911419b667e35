// Reading a block row by row. A team of threads shares a row, and holds it in registers.
//   LANES       the threads in a team: a power of two, up to a whole block
//   EACH        the columns of X that one of them takes
//   VECTOR      the neighbours in a row of X that one load takes
//   TARGETS     the most columns of y, which the lanes also share out
//   DEPTH       the rows that a team has on their way while it works on as many others
//   BY_COLUMN   whether X is laid out by column. Neighbouring threads then take neighbouring rows.

constexpr int TEAMS = THREADS / LANES, Y_EACH = (TARGETS + LANES - 1) / LANES;
constexpr int LANE_BIT = BY_COLUMN ? TEAMS : 1, TEAM_BIT = BY_COLUMN ? 1 : LANES;

__device__ __forceinline__ int lane() { return threadIdx.x / LANE_BIT % LANES; }
__device__ __forceinline__ int team() { return threadIdx.x / TEAM_BIT % TEAMS; }

// The column of X, and of y, of a thread's value number e.
__device__ __forceinline__ int x_column(int e) { return (e / VECTOR * LANES + lane()) * VECTOR + e % VECTOR; }
__device__ __forceinline__ int y_column(int e) { return e * LANES + lane(); }

template <class T> __device__ __forceinline__ T across_lanes(T a) {
  return across_threads(a, LANE_BIT, LANE_BIT * LANES);
}

template <class T> __device__ __forceinline__ T across_teams(T a) {
  return across_threads(a, TEAM_BIT, TEAM_BIT * TEAMS);
}

// A thread's part of a row. Columns past the last are zeros.
struct Row {
  Vector<TX, VECTOR> xs[EACH / VECTOR];
  TY ys[Y_EACH];
  TW w;

  __device__ __forceinline__ double x(int e) const { return widened(xs[e / VECTOR].at[e % VECTOR]); }
  __device__ __forceinline__ double y(int e) const { return widened(ys[e]); }
};

// Call visit(number, row) for the rows start, start + every, and so on, which the blocks of the grid's x axis
// share out. All threads of a block make each call together, so a number may lie past the end.
// Without AHEAD no rows are on their way during the calls, which halves the registers.
template <bool AHEAD = true, class F>
__device__ __forceinline__ void each_row(BLOCK_PARAMETERS, i64 start, i64 every, F visit) {
  if (ADJACENT) x_across = 1;
  const i64 apart = TEAMS * every, step = gridDim.x * DEPTH * apart, own = team() * every;
  Row next[DEPTH] = {};
  RowsOfX<> ahead[DEPTH];

  auto look_up = [&](i64 first) {
#pragma unroll
    for (int d = 0; d < DEPTH; d++) ahead[d].look_up(rows, min(first + own + d * apart, n - 1), n);
  };
  auto fetch = [&](i64 first) {
#pragma unroll
    for (int d = 0; d < DEPTH; d++) {
      const i64 number = min(first + own + d * apart, n - 1);
      const TX* const x = X + ahead[d].offset(number, x_down);
#pragma unroll
      for (int e = 0; e < EACH; e += VECTOR)
        if (x_column(e) < p) next[d].xs[e / VECTOR] = vector_at<VECTOR>(x + x_column(e) * x_across);
#pragma unroll
      for (int e = 0; e < Y_EACH; e++)
        if (y_column(e) < k) next[d].ys[e] = y[number * y_down + y_column(e) * y_across];
      if (WEIGHTED) next[d].w = w[number * w_down];
    }
    look_up(first + step);
  };

  i64 first = start + blockIdx.x * DEPTH * apart;
  look_up(first);
  if (AHEAD) fetch(first);
#pragma unroll 1
  for (; first < n; first += step) {
    if (!AHEAD) {
#pragma unroll
      for (int d = 0; d < DEPTH; d++) next[d] = {};  // else the columns past the last would hold their registers
      fetch(first);
    }
    Row current[DEPTH];
#pragma unroll
    for (int d = 0; d < DEPTH; d++) current[d] = next[d];
    if (AHEAD) fetch(first + step);
#pragma unroll
    for (int d = 0; d < DEPTH; d++) visit(first + own + d * apart, current[d]);
  }
}
