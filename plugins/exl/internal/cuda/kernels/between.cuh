// The steps between products, but for attention. Each finishes the products before it and prepares those after.
#pragma once
#include "transform.cuh"
#include "unit.cuh"

// A thread copies an element (x) of a token's vector (y) out of a plain matrix.
KERNEL(embed, Embedding, blockSize, 1) {
  const Product& m = p.matrix;
  int input = blockIdx.x * blockSize + threadIdx.x, id = load(&p.tokens[blockIdx.y].id);
  int lane = (id & 16) + (id & 6) * 2 + input / 16 % 4, fragment = id % 2 * 4 + input / 2 % 4;
  int word = 4 * fragment + input / 8 % 2 * 2 + id / 8 % 2;
  const uint32_t* unit = stripWeights(m, id / stripOutputs) + input / unitInputs * 32 * plainRate;
  float weight = fromHalf(load(unit + wordPlace(plainRate, lane, word)) >> input % 2 * 16);
  store(p.hidden + blockIdx.y * m.inputs + input, weight * load(m.v + id) * p.scale);
}

DEVICE float sumOfSquares(float4 x) { return x.x * x.x + x.y * x.y + x.z * x.z + x.w * x.w; }

// normFactor takes each thread's sum of squares.
DEVICE float normFactor(const Residual& p, Shared<float, 32>& sums, float squares) {
  squares = warpSum(squares);
  if (laneIndex() == 0) sums.set(warpIndex(), squares);
  __syncthreads();
  return 1 / sqrtf(warpSum(laneIndex() < (int)blockDim.x / 32 ? sums.get(laneIndex()) : 0) / p.size + p.epsilon);
}

// A block takes a row. A thread reads back only what it stored itself.
KERNEL(residual, Residual, 1024, 1) {
  __shared__ Shared<float, 32> updateSums, hiddenSums;
  int row = blockIdx.x, blocks = p.width / blockSize, warps = blockDim.x / 32;
  float* hidden = p.hidden + (p.picks ? load(p.picks + row) : row) * p.width;

  float factor = 1, squares = 0;
  if (p.updateNorm) {
#pragma unroll 1
    for (int block = warpIndex(); block < blocks; block += warps) squares += sumOfSquares(takeOutputs(p.update, row, block));
    factor = normFactor(p, updateSums, squares), squares = 0;
  }
#pragma unroll 1
  for (int block = warpIndex(); block < blocks; block += warps) {
    int column = laneColumn(block);
    float4 x = load4(hidden + column);
    if (p.update.rows) {
      float4 update = takeOutputs(p.update, row, block);
      x = x + (p.updateNorm ? update * factor * load4(p.updateNorm + column) : update);
      store4(hidden + column, x);
    }
    squares += sumOfSquares(x);
  }
  factor = normFactor(p, hiddenSums, squares);
#pragma unroll 1
  for (int block = warpIndex(); block < blocks; block += warps) {
    float4 x = load4(hidden + laneColumn(block));
    if (p.norm) x = x * factor * load4(p.norm + laneColumn(block));
#pragma unroll 1
    for (int i = 0; i < p.next.count; i++) putInputs(p.next.each[i], row, block, x);
  }
}

// Both activations are x times a sigmoid, as (1 + tanh z) / 2 is the sigmoid of 2z.
DEVICE float activate(float x, int activation) {
  float z = activation == geluActivation ? 1.5957691216057308f * (x + 0.044715f * x * x * x) : x;
  return x / (1 + expf(-z));
}

// A warp takes a block (x) of a row (y).
KERNEL(gate, Gating, 32 * taskWarps, 1) {
  int block = warpTask(), row = blockIdx.y, a = p.activation;
  if (block >= p.down.inputs / blockSize) return;
  float4 x = takeOutputs(p.gate, row, block), up = takeOutputs(p.up, row, block);
  putInputs(p.down, row, block, make_float4(activate(x.x, a), activate(x.y, a), activate(x.z, a), activate(x.w, a)) * up);
}

// A warp takes a block (x) of a row (y), and leaves its outputs in place of the first split's sums.
KERNEL(finish, Product, 32 * taskWarps, 1) {
  int block = warpTask(), row = blockIdx.y;
  if (block < p.outputs / blockSize) store4(p.sums + (int64_t)row * p.outputs + laneColumn(block), takeOutputs(p, row, block));
}
