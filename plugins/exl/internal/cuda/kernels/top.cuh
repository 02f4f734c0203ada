// Top-k selection over each row of logits. A round sorts chunks and keeps the start of each, until one chunk is left.
#pragma once
#include "device.cuh"
#include "parameters.h"

// keyOf orders by logit, and then puts the lower id first. A NaN or minus infinity gets 0, as padding does.
DEVICE uint64_t keyOf(float logit, uint32_t id) {
  if (!(logit >= -3.402823466e38f)) return 0;
  uint32_t bits = logit == 0 ? 0 : __float_as_uint(logit);
  return (uint64_t)(bits >> 31 ? ~bits : bits | 0x80000000) << 32 | ~id;
}

DEVICE float logitOf(uint64_t key) { return __uint_as_float(key >> 63 ? key >> 32 & 0x7fffffff : ~key >> 32); }

// Each block handles a chunk (x) of a row (y), with a bitonic sort.
KERNEL(selectTop, Selection, topThreads, 1) {
  __shared__ Shared<uint64_t, topChunk> keys;
  int64_t row = (int64_t)blockIdx.y * p.stride;
#pragma unroll 1
  for (int i = threadIdx.x; i < p.chunk; i += blockDim.x) {
    int at = blockIdx.x * p.chunk + i;
    keys.set(i, at >= p.count ? 0 : p.logits ? keyOf(load(p.logits + row + at), at) : load(p.keys + row + at));
  }
  __syncthreads();
  for (int run = 2; run <= p.chunk; run *= 2) {
    for (int distance = run / 2; distance > 0; distance /= 2) {
#pragma unroll 1
      for (int pair = threadIdx.x; pair < p.chunk / 2; pair += blockDim.x) {
        int i = 2 * pair - (pair & (distance - 1));
        uint64_t a = keys.get(i), b = keys.get(i + distance);
        if ((a < b) == !(i & run)) keys.set(i, b), keys.set(i + distance, a);
      }
      __syncthreads();
    }
  }
  if (warpIndex() > 0) return;
  int chunk = blockIdx.y * gridDim.x + blockIdx.x;
  for (int i = laneIndex(); i < topCount; i += 32) store(p.best + chunk * topCount + i, keys.get(i));
  if (!p.logits) return;
  float best = logitOf(keys.get(0)), total = 0;
#pragma unroll 4
  for (int i = laneIndex(); i < p.chunk; i += 32) total += keys.get(i) ? expf(logitOf(keys.get(i)) - best) : 0;
  total = warpSum(total);
  if (laneIndex() == 0) store(p.masses + chunk, make_float2(best, total));
}
