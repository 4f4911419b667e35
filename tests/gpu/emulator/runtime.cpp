// Runs a grid on one CPU thread, with a fiber for each CUDA thread, and checks it as it goes.
//
// Kernels are compiled with -fsanitize=thread, which calls a hook before each access to memory. The hooks
// here stand in for the sanitizer's own, and refuse what a GPU would punish: an access outside the
// arguments or the shared memory, a misaligned one, and a race on shared memory between two barriers.

#include <setjmp.h>
#include <ucontext.h>

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstring>

namespace emulator { struct Index { unsigned x, y; }; }
using emulator::Index;

constexpr int MOST_THREADS = 1024, STACK = 64 * 1024, MOST_SHARED = 228 * 1024;

alignas(16) double shared[MOST_SHARED / 8];

namespace {

struct Span { const char *first, *end; int64_t writable; };
struct Word { uint64_t written, read; int writer, reader; };  // when a word of shared memory was used, and by whom
constexpr int ATOMIC = -2;  // as a writer: any thread, by an atomic operation
enum State { AT_BARRIER, IN_EXCHANGE, DONE };

alignas(64) char stacks[MOST_THREADS][STACK];
jmp_buf fibers[MOST_THREADS], scheduler;
bool started[MOST_THREADS];
State states[MOST_THREADS];
int thread = -1, turn;
Index block, threads, grid;
void (*entry)(const int64_t*);
const int64_t* slots;
const Span* spans;
int span_count, shared_bytes;
Word words[MOST_SHARED / 4];
uint64_t interval;  // counts barriers
double given[2][32][3];
char problem[200];

void pause(State state) {
  states[thread] = state;
  if (!_setjmp(fibers[thread])) _longjmp(scheduler, 1);
}

void fiber() {
  for (;;) entry(slots), pause(DONE);
}

void resume(int which) {
  thread = which;
  if (_setjmp(scheduler)) return;
  if (started[thread]) _longjmp(fibers[thread], 1);
  // ucontext makes a system call at each switch, so it only starts a fiber.
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stacks[thread], context.uc_stack.ss_size = STACK;
  makecontext(&context, fiber, 0);
  started[thread] = true;
  setcontext(&context);
}

void report(const char* what) {
  snprintf(problem, sizeof problem, "%s in thread %d of block (%u, %u)", what, thread, block.x, block.y);
}

[[noreturn]] void fail(const char* what) { report(what), _longjmp(scheduler, 1); }

int count(int first, int end, State state) {
  int found = 0;
  for (int i = first; i < end; i++) found += states[i] == state;
  return found;
}

void run_block() {
  memset(shared, 0xff, shared_bytes);  // NaN, to show a read before any write
  for (int done = 0; done < (int)threads.x;) {
    interval++;
    for (int first = 0; first < (int)threads.x; first += 32)
      for (int exchanging = 32; exchanging; turn ^= 1) {
        for (int i = first; i < first + 32 && !*problem; i++) resume(i);
        if (*problem) return;
        exchanging = count(first, first + 32, IN_EXCHANGE);
        if (exchanging % 32) return report("a shuffle or mma that only part of the warp reached");
      }
    done = count(0, threads.x, DONE);
    if (done % threads.x) return report("a barrier that only part of the block reached");
  }
}

inline void check(const void* address, size_t size, size_t alignment, bool writing, bool atomic = false) {
  const char* at = (const char*)address;
  if (thread < 0 || size_t(at - stacks[thread]) < STACK || size_t(at - (char*)given) < sizeof given) return;
  if ((uintptr_t)at % alignment) fail("a misaligned access");
  const size_t offset = at - (char*)shared;
  if (offset < MOST_SHARED) {
    if (offset + size > (size_t)shared_bytes) fail("an access past the shared memory");
    const int writer = atomic ? ATOMIC : thread;
    for (Word* word = words + offset / 4; word < words + (offset + size + 3) / 4; word++) {
      if ((word->written == interval && word->writer != writer) ||
          (writing && word->read == interval && word->reader != thread))
        fail("a race on shared memory");
      if (writing) word->written = interval, word->writer = writer;
      else word->reader = word->read == interval && word->reader != thread ? -1 : thread, word->read = interval;
    }
    return;
  }
  for (const Span* span = spans; span < spans + span_count; span++)
    if (span->first <= at && at + size <= span->end && (span->writable || !writing)) return;
  fail(writing ? "a write out of bounds" : "a read out of bounds");
}

}  // namespace

namespace emulator {

Index thread_index() { return {(unsigned)thread, 0}; }
Index block_index() { return block; }
Index block_size() { return threads; }
Index grid_size() { return grid; }
void block_barrier() { pause(AT_BARRIER); }

void assume(bool truth) {
  if (!truth) fail("a false assumption, such as of a vector's alignment,");
}

const double (*exchange(double a, double b, double c))[3] {
  auto all = given[turn];
  all[thread % 32][0] = a, all[thread % 32][1] = b, all[thread % 32][2] = c;
  pause(IN_EXCHANGE);
  return all;
}

}  // namespace emulator

double __shfl_xor_sync(unsigned mask, double value, int bit) {
  if (mask != 0xffffffffu || bit >= 32) fail("a shuffle with a partial mask, or beyond the warp");
  return emulator::exchange(value, 0, 0)[thread % 32 ^ bit][0];
}

int atomicAdd(int* at, int term) {
  check(at, 4, 4, true, true);
  return (*at += term) - term;
}

int atomicCAS(int* at, int expected, int replacement) {
  check(at, 4, 4, true, true);
  const int old = *at;
  if (old == expected) *at = replacement;
  return old;
}

void cvt_f32_f16(float& single, unsigned short bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const float size = exponent == 31 ? (fraction ? NAN : INFINITY)
                     : exponent     ? std::ldexp(1024 + fraction, exponent - 25)
                                    : std::ldexp(fraction, -24);
  single = bits >> 15 ? -size : size;
}

// The fragments of mma.f64. With g = lane / 4 and t = lane % 4, a lane holds A[g + 8i][t] as its ith value
// of A, B[t][g], and C[g + 8(i / 2)][2t + i % 2] as its ith value of C.
static double product(const double (*all)[3], int i, double c) {
  const int row = thread % 32 / 4, column = 2 * (thread % 4) + i % 2;
  for (int k = 0; k < 4; k++) c = std::fma(all[4 * row + k][i / 2], all[4 * column + k][2], c);
  return c;
}

void mma_sync_aligned_m8n8k4_row_col_f64_f64_f64_f64(double& d0, double& d1, double a, double b, double c0, double c1) {
  auto all = emulator::exchange(a, 0, b);
  d0 = product(all, 0, c0), d1 = product(all, 1, c1);
}

void mma_sync_aligned_m16n8k4_row_col_f64_f64_f64_f64(double& d0, double& d1, double& d2, double& d3, double a0,
                                                      double a1, double b, double c0, double c1, double c2, double c3) {
  auto all = emulator::exchange(a0, a1, b);
  d0 = product(all, 0, c0), d1 = product(all, 1, c1), d2 = product(all, 2, c2), d3 = product(all, 3, c3);
}

#define HOOKS(size)                                                                  \
  extern "C" void __tsan_read##size(void* at) { check(at, size, size > 8 ? 8 : size, false); } \
  extern "C" void __tsan_write##size(void* at) { check(at, size, size > 8 ? 8 : size, true); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
extern "C" void __tsan_read_range(void* at, size_t size) { check(at, size, 1, false); }
extern "C" void __tsan_write_range(void* at, size_t size) { check(at, size, 1, true); }
extern "C" void __tsan_init() {}

// Return what went wrong, or an empty string.
extern "C" const char* launch(void (*kernel)(const int64_t*), const int64_t* arguments, const Span* memory, int count,
                              unsigned grid_x, unsigned grid_y, unsigned block_x, int bytes) {
  entry = kernel, slots = arguments, spans = memory, span_count = count, shared_bytes = bytes;
  grid = {grid_x, grid_y}, threads = {block_x, 1};
  *problem = 0;
  for (block.y = 0; block.y < grid.y && !*problem; block.y++)
    for (block.x = 0; block.x < grid.x && !*problem; block.x++) run_block();
  if (*problem) memset(started, 0, sizeof started);  // the fibers are stuck in the kernel
  thread = -1;
  return problem;
}
