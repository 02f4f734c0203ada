// Everything that the kernels need beyond CUDA's own intrinsics. ../emulator/device.h emulates each.
#pragma once
#include <stdint.h>

#ifdef __CUDACC__

#define DEVICE __device__ __forceinline__
// An eager kernel is a KERNEL that calls awaitEarlier itself.
#define EAGER_KERNEL(name, Parameters, threads, blocks) \
  extern "C" __global__ void __launch_bounds__(threads, blocks) name(const __grid_constant__ Parameters p)

// A launch may start while the one before it still runs. awaitEarlier waits for that one's results, and lets the next start.
// ../driver takes these instructions out of their comment where launches overlap.
DEVICE void awaitEarlier() { asm volatile("/*overlap griddepcontrol.wait; griddepcontrol.launch_dependents; overlap*/" ::: "memory"); }

// computedHere keeps the compiler from deferring the computation of a value.
DEVICE uint4 computedHere(uint4 x) {
  asm volatile("" : "+r"(x.x), "+r"(x.y), "+r"(x.z), "+r"(x.w));
  return x;
}

// Device memory is reached only through these, so that the emulator can check each access.
// A pointer that was itself loaded would otherwise be taken for one that may reach shared memory.
template <class T> DEVICE T load(const T* at) {
  __builtin_assume(__isGlobal(at));
  return *at;
}
// loadOnce and prefetch are for weights, which no kernel writes. They alone may come before awaitEarlier.
template <class T> DEVICE T loadOnce(const T* at) { return __ldcs(at); }
DEVICE void prefetch(const uint32_t* at) { asm volatile("prefetch.global.L2 [%0];" ::"l"(at)); }
template <class T> DEVICE void store(T* at, T value) { *at = value; }
// takeNumber increments a counter atomically, and returns its old value.
DEVICE int takeNumber(int* at) { return atomicAdd(at, 1); }

template <class T, int size> struct Shared {
  T elements[size];
  DEVICE T get(int i) const { return elements[i]; }
  DEVICE void set(int i, T value) { elements[i] = value; }
};

// getTransposed has a warp read four 8×8 matrices of fp16. Lane 8m + r names the element that is row r of matrix m,
// and lane 4g + t gets, in word m, column g of the rows 2t and 2t + 1.
template <int size> DEVICE uint4 getTransposed(const Shared<uint4, size>& shared, int i) {
  uint4 r;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w)
               : "r"((uint32_t)__cvta_generic_to_shared(shared.elements + i))
               : "memory");
  return r;
}

// Two fp16 numbers travel in a word, the first in its low half.
DEVICE uint32_t toHalves(float first, float second) {
  uint32_t halves;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(halves) : "f"(second), "f"(first));
  return halves;
}

DEVICE float fromHalf(uint16_t half) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
  return value;
}

DEVICE uint32_t addHalves(uint32_t a, uint32_t b) {
  uint32_t sum;
  asm("add.rn.f16x2 %0, %1, %2;" : "=r"(sum) : "r"(a), "r"(b));
  return sum;
}

DEVICE uint32_t fmaHalves(uint32_t a, uint32_t b, uint32_t c) {
  uint32_t sum;
  asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(sum) : "r"(a), "r"(b), "r"(c));
  return sum;
}

// maskAndFlip is (x & mask) ^ flip, which the compiler would make two instructions of.
template <uint32_t mask, uint32_t flip> DEVICE uint32_t maskAndFlip(uint32_t x) {
  uint32_t result;
  asm("lop3.b32 %0, %1, %2, %3, 0x6a;" : "=r"(result) : "r"(x), "n"(mask), "n"(flip));
  return result;
}

// mma has a warp add A (16×16) times B (16×8) to C (16×8). Lane 4g + t holds, as (row, column):
//   a: (g, 2t…2t+1), (g+8, 2t…2t+1), (g, 2t+8…2t+9), (g+8, 2t+8…2t+9)
//   b: (2t…2t+1, g), (2t+8…2t+9, g)
//   c: (g, 2t), (g, 2t+1), (g+8, 2t), (g+8, 2t+1)
DEVICE void mma(float (&c)[4], uint4 a, uint32_t b0, uint32_t b1) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
               : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
}

#endif

// A kernel takes one struct, p. A block has at most that many threads, and that many blocks share a multiprocessor.
#define KERNEL(name, Parameters, threads, blocks)                                    \
  DEVICE void name##Body(const Parameters& p);                                       \
  EAGER_KERNEL(name, Parameters, threads, blocks) { awaitEarlier(), name##Body(p); } \
  DEVICE void name##Body(const Parameters& p)

constexpr uint32_t allLanes = 0xffffffff;

DEVICE int laneIndex() { return threadIdx.x % 32; }
DEVICE int warpIndex() { return threadIdx.x / 32; }

DEVICE float warpSum(float x) {
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) x += __shfl_xor_sync(allLanes, x, distance);
  return x;
}

DEVICE float warpMax(float x) {
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) x = fmaxf(x, __shfl_xor_sync(allLanes, x, distance));
  return x;
}

DEVICE float sigmoid(float x) { return 1 / (1 + expf(-x)); }

DEVICE float4 splat(float x) { return make_float4(x, x, x, x); }
DEVICE float4 operator+(float4 a, float4 b) { return make_float4(a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w); }
DEVICE float4 operator*(float4 a, float4 b) { return make_float4(a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w); }
DEVICE float4 operator*(float4 a, float b) { return a * splat(b); }
DEVICE float4 load4(const float* at) { return load((const float4*)at); }
DEVICE void store4(float* at, float4 x) { store((float4*)at, x); }
