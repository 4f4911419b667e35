// What a kernel sees of CUDA under g++. No standard header is included, so that builds are quick.

#define __global__
#define __device__
#define __shared__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes)
#define __builtin_assume emulator::assume

namespace emulator {
struct Index { unsigned x, y; };
__attribute__((const)) Index thread_index(), block_index(), block_size(), grid_size();
void block_barrier();
void assume(bool truth);
// Every lane of a warp gives three numbers, and gets those of all lanes.
const double (*exchange(double a, double b, double c))[3];
}  // namespace emulator

#define threadIdx emulator::thread_index()
#define blockIdx emulator::block_index()
#define blockDim emulator::block_size()
#define gridDim emulator::grid_size()
#define __syncthreads emulator::block_barrier

#define fma __builtin_fma
#define fmax __builtin_fmax
#define fabs __builtin_fabs
#define sqrt __builtin_sqrt
#define log __builtin_log

template <class T> T min(T a, T b) { return b < a ? b : a; }
template <class T> T max(T a, T b) { return b > a ? b : a; }

inline int __double2hiint(double value) { return __builtin_bit_cast(long long, value) >> 32; }
inline double __hiloint2double(int hi, int lo) {
  return __builtin_bit_cast(double, (unsigned long long)(unsigned)hi << 32 | (unsigned)lo);
}

// Both return the old value.
int atomicAdd(int* at, int term);
int atomicCAS(int* at, int expected, int replacement);

// The masks are full, so all 32 lanes must arrive.
double __shfl_xor_sync(unsigned mask, double value, int bit);

// The instructions that kernels name in asm statements, with their operands in the order of the PTX.
inline void cvt_f64_f32(double& wide, float value) { wide = value; }
void cvt_f32_f16(float& single, unsigned short bits);
void mma_sync_aligned_m8n8k4_row_col_f64_f64_f64_f64(double&, double&, double, double, double, double);
void mma_sync_aligned_m16n8k4_row_col_f64_f64_f64_f64(double&, double&, double&, double&, double, double, double,
                                                      double, double, double, double);

// A kernel's parameters as text, in NumPy's terms: "*f8 !f8 i4" stands for (const double*, double*, int).
namespace emulator {
template <class T> struct Code {
  static constexpr char kind() {
    if constexpr (__is_class(T) || __is_same(T, float) || __is_same(T, double)) return 'f';
    else return __is_same(T, bool) ? 'b' : T(-1) < T(0) ? 'i' : 'u';
  }
  static void write(char*& to) { *to++ = kind(), *to++ = '0' + sizeof(T), *to++ = ' '; }
};
template <class T> struct Code<T*> { static void write(char*& to) { *to++ = '!', Code<T>::write(to); } };
template <class T> struct Code<const T*> { static void write(char*& to) { *to++ = '*', Code<T>::write(to); } };

template <class... T> void describe(void (*)(T...), char* to) { (Code<T>::write(to), ...); }

// As in cuLaunchKernel, each argument is bytes that the kernel reads as its own type.
template <class... T> struct Call {
  __attribute__((no_sanitize("thread"))) Call(void (*kernel)(T...), T... arguments) { kernel(arguments...); }
};
template <class... T>
__attribute__((no_sanitize("thread"))) void call(void (*kernel)(T...), const long long* slots) {
  Call<T...>{kernel, *(const T*)slots++...};
}
}  // namespace emulator
