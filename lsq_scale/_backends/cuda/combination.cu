// r = (y - shift) + A coef for each row of A = [1, X - shift]. A residual takes the negated coefficients, and a
// block without y gives predictions. blockIdx.y counts the targets, TARGETS at a time.
//   EXACT   whether the arithmetic is double-double. `coef` has shape (targets, 1 + p), and if so a last axis
//           of hi and lo.

#include "by_row.cu"

#if EXACT
typedef Pair Real;
__device__ __forceinline__ Pair real(double a) { return {a, 0}; }
__device__ __forceinline__ Pair difference(double a, double b) { return two_sum(a, -b); }
__device__ __forceinline__ Pair add_product(Pair sum, Pair a, Pair b) { return sum + a * b; }
__device__ __forceinline__ double word(Pair a, int i) { return i ? a.lo : a.hi; }
#else
typedef double Real;
__device__ __forceinline__ double real(double a) { return a; }
__device__ __forceinline__ double difference(double a, double b) { return a - b; }
__device__ __forceinline__ double add_product(double sum, double a, double b) { return fma(a, b, sum); }
__device__ __forceinline__ double word(double a, int) { return a; }
__device__ __forceinline__ double normalised(double a) { return a; }
#endif

constexpr int WORDS = 1 + EXACT;

__device__ __forceinline__ int first_target() { return blockIdx.y * TARGETS; }

// Call visit(number, w, z, r) as each_row does: z is the thread's part of X - shift, and r is for this block's
// targets. Columns and targets past the last are zeros.
template <class F>
__device__ __forceinline__ void each_combination(BLOCK_PARAMETERS, const double* __restrict__ coef, int targets,
                                                 i64 start, i64 every, F visit) {
  y += first_target() * y_across;
  k = min(k - first_target(), TARGETS);
  double centres[EACH] = {}, y_centres[Y_EACH] = {};
#pragma unroll
  for (int e = 0; e < EACH; e++)
    if (x_column(e) < p) centres[e] = shift[x_column(e)];
#pragma unroll
  for (int e = 0; e < Y_EACH; e++)
    if (y_column(e) < k) y_centres[e] = shift[p + first_target() + y_column(e)];
  Real intercepts[TARGETS] = {}, slopes[TARGETS][EACH] = {};
#pragma unroll
  for (int t = 0; t < TARGETS; t++) {
    if (first_target() + t >= targets) continue;
    const Real* const own = (const Real*)coef + (i64)(first_target() + t) * (1 + p);
    intercepts[t] = own[0];
#pragma unroll
    for (int e = 0; e < EACH; e++)
      if (x_column(e) < p) slopes[t][e] = own[1 + x_column(e)];
  }

  each_row(BLOCK_ARGUMENTS, start, every, [&](i64 number, const Row& row) {
    Real z[EACH];
#pragma unroll
    for (int e = 0; e < EACH; e++) z[e] = difference(row.x(e), centres[e]);
    Several<Real, TARGETS> r;
#pragma unroll
    for (int t = 0; t < TARGETS; t++) {
      const Real response = difference(row.y(t / LANES), y_centres[t / LANES]);
      r.at[t] = lane() == t % LANES ? response : real(0);
#pragma unroll
      for (int e = 0; e < EACH; e++) r.at[t] = add_product(r.at[t], z[e], slopes[t][e]);
    }
    r = across_lanes(r);
    // The intercept comes last: in a prediction it may dwarf the other terms.
#pragma unroll
    for (int t = 0; t < TARGETS; t++) r.at[t] = normalised(r.at[t] + intercepts[t]);
    visit(number, WEIGHTED ? widened(row.w) : 1.0, z, r.at);
  });
}
