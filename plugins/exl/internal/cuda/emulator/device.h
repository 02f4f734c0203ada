// Emulations of CUDA's intrinsics and of ../kernels/device.cuh, which fail where a GPU would fault or give garbage.
#pragma once
#include <algorithm>
#include <cmath>
#include <map>

#include "memory.h"
#include "threads.h"

namespace emulator {

struct Kernel {
  void (*body)(const void*);
  size_t parameterBytes;
  unsigned threads;
};
inline std::map<std::string, Kernel> kernels;

// misreading stands for a card on which an instruction is not what the kernels take it for: 1 for mma, 2 for ldmatrix.
inline int misreading;

// awaitedIn has, for each thread, the last block in which it waited for the earlier launches.
inline uint64_t awaitedIn[mostThreads];

inline void requireAwaited() {
  if (awaitedIn[threadIdx.x] != blocksRun) fail("an access comes before awaitEarlier");
}

template <class T> Allocation reach(const T* at, const char* verb) {
  Allocation a = find((uint64_t)at, sizeof(T));
  if (!a.size) fail("a %s of %zu bytes is out of bounds at %p", verb, sizeof(T), (void*)at);
  if ((uint64_t)at % alignof(T)) fail("a %s of %zu bytes is misaligned at %p", verb, sizeof(T), (void*)at);
  return a;
}

// Lanes exchange values through two tables alternately, since one may reach its next exchange before another has read this one.
inline unsigned nextTable() { return rounds % 2; }

inline const std::vector<float> halfValues = [] {
  std::vector<float> values;
  for (int bits = 0; bits < 1 << 16; bits++) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float size = exponent == 31 ? (fraction ? NAN : INFINITY) : ldexpf(fraction + (exponent ? 1024 : 0), std::max(exponent, 1) - 25);
    values.push_back(bits >> 15 ? -size : size);
  }
  return values;
}();

// roundToHalf rounds once, with ties to even.
inline uint32_t roundToHalf(double x) {
  uint64_t bits;
  memcpy(&bits, &x, 8);
  uint32_t sign = bits >> 63 << 15;
  if (!(fabs(x) < 65520)) return x != x ? 0x7fff : sign | 0x7c00;
  int exponent = std::max((int)(bits >> 52 & 2047) - 1023, -14);
  // The last place of this double is that of the result, so adding it does the rounding.
  uint64_t large = (uint64_t)(exponent + 42 + 1023) << 52;
  double sum;
  memcpy(&sum, &large, 8);
  sum += fabs(x);
  memcpy(&bits, &sum, 8);
  return sign | (((exponent + 14) << 10) + (uint32_t)(bits - large));
}

}  // namespace emulator

#define DEVICE inline
#define __shared__ static
#define EAGER_KERNEL(name, Parameters, threads, blocks)                                                       \
  void name(const Parameters& p);                                                                             \
  static emulator::Kernel& name##Entry =                                                                      \
      emulator::kernels[#name] = {[](const void* p) { name(*(const Parameters*)p); }, sizeof(Parameters), threads}; \
  void name(const Parameters& p)

using std::max, std::min;

struct alignas(8) float2 { float x, y; };
struct alignas(16) float4 { float x, y, z, w; };
struct alignas(8) uint2 { uint32_t x, y; };
struct alignas(16) uint4 { uint32_t x, y, z, w; };
inline float2 make_float2(float x, float y) { return {x, y}; }
inline float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }
inline uint2 make_uint2(uint32_t x, uint32_t y) { return {x, y}; }
inline uint4 make_uint4(uint32_t x, uint32_t y, uint32_t z, uint32_t w) { return {x, y, z, w}; }

inline void awaitEarlier() { emulator::awaitedIn[threadIdx.x] = emulator::blocksRun; }
inline uint4 computedHere(uint4 x) { return x; }

template <class T> T loadOnce(const T* at) {
  emulator::Allocation a = emulator::reach(at, "load");
  static_assert(sizeof(T) <= 32);
  if (memcmp(a.written, "\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1", sizeof(T))) {
    emulator::fail("a load reads what nothing wrote, at %p", (void*)at);
  }
  return *(const T*)a.bytes;
}
template <class T> T load(const T* at) { return emulator::requireAwaited(), loadOnce(at); }
inline void prefetch(const uint32_t* at) {
  if (!emulator::find((uint64_t)at, sizeof *at).size) emulator::fail("a prefetch is out of bounds at %p", (void*)at);
}
template <class T> void store(T* at, T value) {
  emulator::requireAwaited();
  emulator::Allocation a = emulator::reach(at, "store");
  *(T*)a.bytes = value;
  memset(a.written, 1, sizeof(T));
}

inline int takeNumber(int* at) { return store(at, load(at) + 1), load(at) - 1; }

template <class T, int size> struct Shared {
  T elements[size];
  uint64_t writtenBy[size];

  T get(int i) const {
    if (i < 0 || i >= size || writtenBy[i] != emulator::blocksRun) emulator::fail("shared element %d of %d is read, and was not written", i, size);
    return elements[i];
  }
  void set(int i, T value) {
    if (i < 0 || i >= size) emulator::fail("shared element %d of %d is written", i, size);
    elements[i] = value, writtenBy[i] = emulator::blocksRun;
  }
};

inline void __syncthreads(int line = __builtin_LINE()) { emulator::wait({emulator::Wait::block, line}); }
inline void __syncwarp(int line = __builtin_LINE()) { emulator::wait({emulator::Wait::warp, line}); }

template <class T> T __shfl_sync(uint32_t mask, T value, int lane, int line = __builtin_LINE()) {
  static T tables[2][32];
  if (mask != 0xffffffff || lane < 0 || lane > 31) emulator::fail("a shuffle has the mask %x and the lane %d", mask, lane);
  T* table = tables[emulator::nextTable()];
  table[threadIdx.x % 32] = value;
  __syncwarp(line);
  return table[lane];
}
template <class T> T __shfl_xor_sync(uint32_t mask, T value, int distance, int line = __builtin_LINE()) {
  return __shfl_sync(mask, value, (threadIdx.x % 32) ^ distance, line);
}

// The layout is that of ldmatrix with .trans in NVIDIA's PTX manual.
template <int size> uint4 getTransposed(const Shared<uint4, size>& shared, int i, int line = __builtin_LINE()) {
  alignas(16) static uint16_t tables[2][32][8];
  auto& rows = tables[emulator::nextTable()];
  unsigned g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
  *(uint4*)rows[threadIdx.x % 32] = shared.get(i);
  __syncwarp(line);
  auto word = [&](int m) { return rows[8 * m + 2 * t][g] | (uint32_t)rows[8 * m + 2 * t + 1][g] << 16; };
  if (emulator::misreading == 2) return {word(0), word(2), word(1), word(3)};
  return {word(0), word(1), word(2), word(3)};
}

inline uint32_t __float_as_uint(float x) { return *(uint32_t*)&x; }
inline float __uint_as_float(uint32_t x) { return *(float*)&x; }
inline uint32_t __funnelshift_r(uint32_t low, uint32_t high, uint32_t shift) { return ((uint64_t)high << 32 | low) >> (shift & 31); }
inline uint32_t __dp4a(uint32_t a, uint32_t b, uint32_t sum) {
  auto term = [&](int i) { return (a >> i & 255) * (b >> i & 255); };
  return sum + term(0) + term(8) + term(16) + term(24);
}
inline uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t picks) {
  auto byte = [&](int i) { return (uint32_t)(((uint64_t)high << 32 | low) >> 8 * (picks >> 4 * i & 7) & 255) << 8 * i; };
  return byte(0) | byte(1) | byte(2) | byte(3);
}

inline float fromHalf(uint16_t half) { return emulator::halfValues[half]; }
inline uint32_t toHalves(float first, float second) { return emulator::roundToHalf(first) | emulator::roundToHalf(second) << 16; }
inline uint32_t fmaHalves(uint32_t a, uint32_t b, uint32_t c) {
  auto half = [&](int at) { return emulator::roundToHalf((double)fromHalf(a >> at) * fromHalf(b >> at) + fromHalf(c >> at)) << at; };
  return half(0) | half(16);
}
inline uint32_t addHalves(uint32_t a, uint32_t b) { return fmaHalves(a, 0x3c003c00, b); }
template <uint32_t mask, uint32_t flip> uint32_t maskAndFlip(uint32_t x) { return (x & mask) ^ flip; }

// The layout is that of "Matrix Fragments for mma.m16n8k16 with floating point type" in NVIDIA's PTX manual.
inline void mma(float (&c)[4], uint4 a, uint32_t b0, uint32_t b1, int line = __builtin_LINE()) {
  using Four = float __attribute__((vector_size(16)));
  static struct {
    alignas(16) float rowsOfA[16][16], columnsOfB[8][16];
  } tables[2];
  auto& [A, B] = tables[emulator::nextTable()];
  unsigned g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
  if (emulator::misreading == 1) std::swap(a.y, a.z);
  auto put = [&](float* at, uint32_t halves) { at[2 * t] = fromHalf(halves), at[2 * t + 1] = fromHalf(halves >> 16); };
  put(A[g], a.x), put(A[g + 8], a.y), put(A[g] + 8, a.z), put(A[g + 8] + 8, a.w);
  put(B[g], b0), put(B[g] + 8, b1);
  __syncwarp(line);
  for (int i = 0; i < 4; i++) {
    const Four *row = (Four*)A[g + i / 2 * 8], *column = (Four*)B[2 * t + i % 2];
    Four sum = row[0] * column[0] + row[1] * column[1] + row[2] * column[2] + row[3] * column[3];
    c[i] += sum[0] + sum[1] + sum[2] + sum[3];
  }
}
