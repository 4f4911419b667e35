// Put before every kernel, after the macros that plans.py defines:
//   TX, TY, TW   the element types of X, y and the weights
//   WEIGHTED     whether there are weights
//   ADJACENT     whether x_across is 1; knowing that saves the registers for the columns' offsets
// Kernels are compiled with --fmad=false: a product and a sum are fused only where fma() says so.
// Strides count elements, and may be zero or negative.

typedef long long i64;
struct Half { unsigned short bits; };

extern __shared__ double shared[];

constexpr unsigned WHOLE_WARP = 0xffffffffu;

template <class T> __device__ __forceinline__ double widened(T value) { return (double)value; }

// CuPy compiles with -ftz=true, under which a cast would turn subnormal floats into zero.
__device__ __forceinline__ double widened(float value) {
  double wide;
  asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(value));
  return wide;
}

__device__ __forceinline__ double widened(Half value) {
  float single;
  asm("cvt.f32.f16 %0, %1;" : "=f"(single) : "h"(value.bits));
  return widened(single);
}

// The first parameters of every kernel that reads a block: n rows, p columns of X and k of y.
#define BLOCK_PARAMETERS                                                                           \
  const TX *__restrict__ X, i64 x_down, i64 x_across, const TY *__restrict__ y, i64 y_down,        \
      i64 y_across, const TW *__restrict__ w, i64 w_down, i64 n, int p, int k,                     \
      const double *__restrict__ shift

// Double-double arithmetic: the unevaluated sum hi + lo.
struct Pair { double hi, lo; };

__device__ __forceinline__ Pair two_sum(double a, double b) {
  const double sum = a + b, part = sum - a;
  return {sum, (a - (sum - part)) + (b - part)};
}

__device__ __forceinline__ Pair normalised(Pair a) { return two_sum(a.hi, a.lo); }

// The results of + and * are not normalised: lo grows by an ulp of hi with each operation.
__device__ __forceinline__ Pair operator+(Pair a, Pair b) {
  const Pair top = two_sum(a.hi, b.hi);
  return {top.hi, top.lo + (a.lo + b.lo)};
}

__device__ __forceinline__ Pair operator*(Pair a, Pair b) {
  const double top = a.hi * b.hi;
  return {top, fma(a.hi, b.lo, fma(a.lo, b.hi, fma(a.hi, b.hi, -top)))};
}

// Add up over the lanes of a warp whose numbers differ only in the bits from `first` to below `end`.
__device__ __forceinline__ Pair across_lanes(Pair a, int first, int end) {
#pragma unroll
  for (int bit = first; bit < end; bit *= 2)
    a = a + Pair{__shfl_xor_sync(WHOLE_WARP, a.hi, bit), __shfl_xor_sync(WHOLE_WARP, a.lo, bit)};
  return a;
}

// A sum of any length for one more register. Terms go into `low`, and carry() moves all but the last
// 2^-20 of the total into `high`, the upper word of a double. So each term is rounded to an ulp of the
// terms since the last carry, not of the total.
struct LongSum {
  double low;
  int high;

  __device__ __forceinline__ double total() const { return __hiloint2double(high, 0) + low; }

  __device__ __forceinline__ void carry() {
    const int next = __double2hiint(total());
    low -= __hiloint2double(next, 0) - __hiloint2double(high, 0);
    high = next;
  }
};

// Where entry (i, j), i <= j, of a symmetric matrix is kept.
__device__ constexpr int packed(int i, int j) { return j * (j + 1) / 2 + i; }
