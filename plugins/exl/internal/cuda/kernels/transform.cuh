// What comes before and after a product. A warp takes a block of a row, and each lane four elements of it.
#pragma once
#include "device.cuh"
#include "parameters.h"

DEVICE int laneColumn(int block) { return block * blockSize + 4 * laneIndex(); }

DEVICE float4 hadamard(float4 x) {
  x = make_float4(x.x + x.y, x.x - x.y, x.z + x.w, x.z - x.w);
  x = make_float4(x.x + x.z, x.y + x.w, x.x - x.z, x.y - x.w);
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    auto other = [&](float mine) { return __shfl_xor_sync(allLanes, mine, distance); };
    float a = other(x.x), b = other(x.y), c = other(x.z), d = other(x.w);
    x = x * (laneIndex() & distance ? -1.f : 1.f) + make_float4(a, b, c, d);
  }
  return x * 0.08838834764831845f;
}

// putInputs scales each block to suit fp16, whose range some models' activations leave.
DEVICE void putInputs(const Product& p, int row, int block, float4 x) {
  int column = laneColumn(block);
  if (p.u) x = hadamard(x * load4(p.u + column));
  float largest = warpMax(fmaxf(fmaxf(fabsf(x.x), fabsf(x.y)), fmaxf(fabsf(x.z), fabsf(x.w))));
  float scale = fmaxf(largest, 1e-20f) * (1.f / 1024);
  x = x * (1 / scale);
  store((uint2*)(p.x + row * p.inputs + column), make_uint2(toHalves(x.x, x.y), toHalves(x.z, x.w)));
  if (laneIndex() == 0) store(p.scales + row * (p.inputs / blockSize) + block, scale);
}

// takeOutputs adds up the splits in order, so that a result never depends on which block ran first.
DEVICE float4 takeOutputs(const Product& p, int row, int block) {
  int column = laneColumn(block);
  float4 y = splat(0), v = load4(p.v + column);
#pragma unroll 4
  for (int split = 0; split < p.splits; split++) y = y + load4(p.sums + ((int64_t)split * p.rows + row) * p.outputs + column);
  y = (p.u ? hadamard(y) : y) * v;
  return p.bias ? y + load4(p.bias + column) : y;
}

// warpTask numbers the warps along a grid's x.
DEVICE int warpTask() { return blockIdx.x * taskWarps + warpIndex(); }
