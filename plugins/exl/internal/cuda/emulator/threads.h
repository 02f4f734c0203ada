// A block's threads, as fibers. A warp runs on alone until it meets a barrier, so that one which is missing shows.
#pragma once
#include <ucontext.h>

#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <string>

struct dim3 {
  unsigned x, y, z;
};
inline dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

constexpr int mostThreads = 1024;
// backwards runs blocks, warps and lanes from last to first.
inline bool backwards;
// blocksRun tells one block from the next, and rounds tells one pass over a warp's lanes from the next.
inline uint64_t blocksRun, rounds;
// failure is why the last launch stopped.
inline std::string failure;

// A thread waits for its warp or its block at a line of the source, or has ended.
struct Wait {
  enum { warp, block, ended } kind;
  int line;
  bool operator!=(Wait other) const { return kind != other.kind || line != other.line; }
};

using Place = void* [5];
inline Place scheduler, fibers[mostThreads];
inline Wait waits[mostThreads];
inline unsigned fiberCount;
inline void (*body)(const void*);
inline const void* parameters;

// swapcontext would make a system call each time.
[[gnu::noinline, noreturn]] inline void jump(Place to) { __builtin_longjmp(to, 1); }
[[gnu::noinline]] inline void change(Place from, Place to) {
  if (!__builtin_setjmp(from)) jump(to);
}

// fail abandons the launch, from one of its threads.
[[gnu::cold, noreturn, gnu::format(printf, 1, 2)]] inline void fail(const char* format, ...) {
  char text[200];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  failure = text;
  jump(scheduler);
}

// wait hands over to the next lane, or after the last to the scheduler.
inline void wait(Wait how) {
  unsigned me = threadIdx.x;
  waits[me] = how;
  if (me % 32 == (backwards ? 0 : 31)) return change(fibers[me], scheduler);
  threadIdx.x += backwards ? -1 : 1;
  change(fibers[me], fibers[threadIdx.x]);
}

inline void fiberMain() {
  change(fibers[fiberCount], scheduler);
  for (;;) body(parameters), wait({Wait::ended, 0});
}

[[gnu::noinline]] inline void startFiber() {
  // The odd size keeps the stacks' tops apart in the processor's cache.
  alignas(64) static char stacks[mostThreads][(64 << 10) + 1088];
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {stacks[fiberCount], 0, sizeof stacks[0]};
  makecontext(&context, fiberMain, 0);
  if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

inline bool allAlike(unsigned first, unsigned end, unsigned step, const char* otherwise) {
  for (unsigned i = first; i < end && failure.empty(); i += step) {
    if (waits[i] != waits[first]) failure = otherwise;
  }
  return failure.empty();
}

inline unsigned inOrder(unsigned i, unsigned count) { return backwards ? count - 1 - i : i; }

inline bool runBlock() {
  blocksRun++;
  do {
    for (unsigned i = 0; i < blockDim.x / 32; i++) {
      unsigned first = 32 * inOrder(i, blockDim.x / 32);
      do {
        rounds++, threadIdx.x = first + inOrder(0, 32);
        change(scheduler, fibers[threadIdx.x]);
        if (!allAlike(first, first + 32, 1, "the lanes of a warp wait at different places")) return false;
      } while (waits[first].kind == Wait::warp);
    }
    if (!allAlike(0, blockDim.x, 32, "the warps of a block wait at different places")) return false;
  } while (waits[0].kind == Wait::block);
  return true;
}

// run leaves the reason in failure if it returns false. Blocks are whole warps along x.
inline bool run(void (*kernel)(const void*), const void* p, dim3 grid, unsigned threads) {
  body = kernel, parameters = p, gridDim = grid, blockDim = {threads, 1, 1}, failure.clear();
  for (; fiberCount < threads; fiberCount++) startFiber();
  for (unsigned i = 0, blocks = grid.x * grid.y * grid.z; i < blocks; i++) {
    unsigned block = inOrder(i, blocks);
    blockIdx = {block % grid.x, block / grid.x % grid.y, block / grid.x / grid.y};
    if (!runBlock()) {
      failure += " (block " + std::to_string(blockIdx.x) + "," + std::to_string(blockIdx.y) + ", thread " + std::to_string(threadIdx.x) + ")";
      fiberCount = 0;  // they are in the middle of the kernel
      return false;
    }
  }
  return true;
}

}  // namespace emulator
