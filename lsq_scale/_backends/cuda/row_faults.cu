// For each row of [X y]: INFINITE if it holds infinity, else MISSING if it holds NaN, else 0.

#include "by_row.cu"

struct Worst { double fault; };

__device__ __forceinline__ Worst operator+(Worst a, Worst b) { return {fmax(a.fault, b.fault)}; }

__device__ __forceinline__ int fault_of(double value) {
  return value != value ? MISSING : fabs(value) == infinity() ? INFINITE : 0;
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
row_faults(BLOCK_PARAMETERS, signed char* __restrict__ faults) {
  each_row(BLOCK_ARGUMENTS, 0, 1, [&](i64 number, const Row& row) {
    int fault = 0;
#pragma unroll
    for (int e = 0; e < EACH; e++) fault = max(fault, fault_of(row.x(e)));
#pragma unroll
    for (int e = 0; e < Y_EACH; e++) fault = max(fault, fault_of(row.y(e)));
    const Worst worst = across_lanes(Worst{(double)fault});
    if (number < n && lane() == 0) faults[number] = worst.fault;
  });
}
