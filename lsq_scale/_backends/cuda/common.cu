// Put before every kernel, after the macros that plans.py defines:
//   THREADS      the threads in a block; or the most, if that varies
//   TX, TY, TW   the element types of X, y and the weights
//   WEIGHTED     whether there are weights
//   ADJACENT     whether x_across is 1; knowing that saves the registers for the columns' offsets
//   SELECTED     whether row i of the block is row rows[i] of X. If not, `rows` is null. Row i of y and of
//                the weights is always their row i.
// `Kernel.source` replaces each #include with the file's text.
// Kernels are compiled with --fmad=false: a product and a sum are fused only where fma() says so.
// Strides count elements, and may be zero or negative.

typedef long long i64;
struct Half { unsigned short bits; };

extern __shared__ __align__(16) double shared[];

[[maybe_unused]] constexpr unsigned WHOLE_WARP = 0xffffffffu;

__device__ __forceinline__ double infinity() { return __hiloint2double(0x7ff00000, 0); }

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
  const TX *__restrict__ X, i64 x_down, i64 x_across, const int *__restrict__ rows,                \
      const TY *__restrict__ y, i64 y_down, i64 y_across, const TW *__restrict__ w, i64 w_down,    \
      i64 n, int p, int k, const double *__restrict__ shift
#define BLOCK_ARGUMENTS X, x_down, x_across, rows, y, y_down, y_across, w, w_down, n, p, k, shift

// Where COUNT rows of the block lie in X: the rows first, first + APART, and so on. A kernel that calls
// look_up() a step before it needs offset() does not wait for the row numbers.
template <int COUNT = 1, int APART = 1> struct RowsOfX {
#if SELECTED
  unsigned numbers[COUNT];

  // A row past the end stands for the last one. A selection has under 2^31 rows.
  __device__ __forceinline__ void look_up(const int* __restrict__ rows, i64 first, i64 n) {
#pragma unroll
    for (int i = 0; i < COUNT; i++) numbers[i] = rows[min((unsigned)first + i * APART, (unsigned)n - 1)];
  }

  __device__ __forceinline__ i64 offset(i64, i64 x_down, int i = 0) const { return numbers[i] * x_down; }
#else
  __device__ __forceinline__ void look_up(const int*, i64, i64) {}

  __device__ __forceinline__ i64 offset(i64 first, i64 x_down, int i = 0) const {
    return first * x_down + i * (APART * x_down);
  }
#endif
};

// N neighbours in memory, which one instruction loads or stores. Their address is a multiple of their size.
template <class T, int N> struct alignas(N * sizeof(T)) Vector { T at[N]; };

template <int N, class T> __device__ __forceinline__ Vector<T, N>& vector_at(T* first) {
  __builtin_assume((i64)first % (N * sizeof(T)) == 0);
  return *(Vector<T, N>*)first;
}

template <int N, class T> __device__ __forceinline__ const Vector<T, N>& vector_at(const T* first) {
  return vector_at<N>(const_cast<T*>(first));
}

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

// Several numbers that are added side by side.
template <class T, int N> struct Several { T at[N]; };

template <class T, int N> __device__ __forceinline__ Several<T, N> operator+(Several<T, N> a, const Several<T, N>& b) {
#pragma unroll
  for (int i = 0; i < N; i++) a.at[i] = a.at[i] + b.at[i];
  return a;
}

// Give each thread the sum over the threads whose numbers differ only in the bits from `first` to below `end`.
// T is made of doubles. Sums across warps go through the start of shared memory: one T for each thread.
template <class T> __device__ __forceinline__ T across_threads(T sum, int first, int end) {
  constexpr int WORDS = sizeof(T) / sizeof(double);
  T other;
  double* const ours = (double*)&sum;
  double* const theirs = (double*)&other;
#pragma unroll
  for (int bit = 1; bit < 32; bit *= 2) {
    if (bit < first || bit >= end) continue;
#pragma unroll
    for (int i = 0; i < WORDS; i++) theirs[i] = __shfl_xor_sync(WHOLE_WARP, ours[i], bit);
    sum = sum + other;
  }
  const int apart = max(first, 32);
  if (apart >= end) return sum;
#pragma unroll
  for (int i = 0; i < WORDS; i++) shared[i * THREADS + threadIdx.x] = ours[i];
  __syncthreads();
  const double* const leader = shared + (threadIdx.x & ~(end - apart));
#pragma unroll
  for (int i = 0; i < WORDS; i++) ours[i] = leader[i * THREADS];
  for (int thread = apart; thread < end; thread += apart) {
#pragma unroll
    for (int i = 0; i < WORDS; i++) theirs[i] = leader[i * THREADS + thread];
    sum = sum + other;
  }
  __syncthreads();
  return sum;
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
