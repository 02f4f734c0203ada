// The steps between products, other than attention, DeltaNet and routing. Each finishes the products before it and
// prepares those after.
#pragma once
#include "transform.cuh"

// Each block handles a row. A thread reads back only what it stored itself.
KERNEL(residual, Residual, 1024, 1) {
  __shared__ Shared<float, 32> updateSums, hiddenSums;
  int row = blockIdx.x, blocks = p.width / blockSize, warps = blockDim.x / 32;
  float* hidden = p.hidden + (p.picks ? load(p.picks + row) : row) * p.width;

  float factor = p.updateScale, squares = 0;
  if (p.updateNorm) {
#pragma unroll 1
    for (int block = warpIndex(); block < blocks; block += warps) squares += sumOfSquares(takeOutputs(p.update, row, block));
    factor *= normFactor(updateSums, squares, p.size, p.epsilon), squares = 0;
  }
#pragma unroll 1
  for (int block = warpIndex(); block < blocks; block += warps) {
    int column = laneColumn(block);
    float4 x = load4(hidden + column);
    if (p.update.rows) {
      float4 update = takeOutputs(p.update, row, block) * factor;
      x = (x + (p.updateNorm ? update * load4(p.updateNorm + column) : update)) * p.hiddenScale;
      store4(hidden + column, x);
    }
    squares += sumOfSquares(x);
  }
  factor = normFactor(hiddenSums, squares, p.size, p.epsilon);
#pragma unroll 1
  for (int block = warpIndex(); block < blocks; block += warps) {
    float4 x = load4(hidden + laneColumn(block));
    auto normed = [&](int i) { return p.norms[i] ? x * factor * load4(p.norms[i] + laneColumn(block)) : x; };
#pragma unroll 1
    for (int i = 0; i < 4; i++) {
      if (p.next.each[i].rows) putInputs(p.next.each[i], row, block, normed(i));
    }
    if (p.normed) store4(p.normed + row * p.width + laneColumn(block), normed(4));
  }
}

// Every activation is x times a sigmoid, as (1 + tanh z) / 2 is the sigmoid of 2z.
DEVICE float activate(const Gating& p, float x, float up) {
  float z = x;
  if (p.activation == geluActivation) z = 1.5957691216057308f * (x + 0.044715f * x * x * x);
  if (p.activation == clampedActivation) x = fminf(x, p.limit), z = p.alpha * x, up = fminf(fmaxf(up, -p.limit), p.limit) + 1;
  return x / (1 + expf(-z)) * up;
}

// Each warp handles a block of one of the routes (x) of a token (y).
KERNEL(gate, Gating, 32 * taskWarps, 1) {
  int blocks = p.down.inputs / blockSize, block = warpTask() % blocks;
  if (warpTask() >= blocks * p.routes.active) return;
  Route route(p.routes, blockIdx.y, warpTask() / blocks);
  float4 x = takeOutputs(route.through(p.gate, gateRole), route.row, block), up = takeOutputs(route.through(p.up, upRole), route.row, block);
  x = make_float4(activate(p, x.x, up.x), activate(p, x.y, up.y), activate(p, x.z, up.z), activate(p, x.w, up.w));
  putInputs(route.through(p.down, downRole), route.row, block, x);
}

// Each warp handles a block of one of the products (x) of a row (y), and leaves its outputs in place of the first split's sums.
KERNEL(finish, Finishing, 32 * taskWarps, 1) {
  int block = warpTask(), row = blockIdx.y, which = 0;
  for (; which < 4 && block >= p.products.each[which].outputs / blockSize; which++) block -= p.products.each[which].outputs / blockSize;
  if (which == 4) return;
  const Product& product = p.products.each[which];
  float4 y = takeOutputs(product, row, block) * p.scale;
  auto capped = [&](float x) { return p.cap * tanhf(x / p.cap); };
  if (p.cap) y = make_float4(capped(y.x), capped(y.y), capped(y.z), capped(y.w));
  store4(product.sums + (int64_t)row * product.outputs + laneColumn(block), y);
}

// Each warp handles a part (x) of a row (y). from may be to.
KERNEL(normParts, Norming, 32 * taskWarps, 1) {
  if (warpTask() >= p.parts) return;
  const float* from = p.from + (int64_t)blockIdx.y * p.fromWidth + warpTask() * p.size;
  float *to = p.to + (int64_t)blockIdx.y * p.toWidth + warpTask() * p.toPartWidth, squares = 0;
#pragma unroll 4
  for (int i = laneIndex(); i < p.size; i += 32) squares += load(from + i) * load(from + i);
  float factor = p.before / sqrtf(warpSum(squares) * p.before * p.before / p.size + p.epsilon);
#pragma unroll 4
  for (int i = laneIndex(); i < p.size; i += 32) store(to + i, (load(to + i) * p.kept + load(from + i) * factor * load(p.weights + i)) * p.after);
}
