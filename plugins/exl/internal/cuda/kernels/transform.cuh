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

// putInputs scales each block to suit fp16, since some models' activations exceed its range.
DEVICE void putInputs(const Product& p, int row, int block, float4 x) {
  int column = laneColumn(block);
  if (p.u) x = hadamard(x * load4(p.u + column));
  float largest = warpMax(fmaxf(fmaxf(fabsf(x.x), fabsf(x.y)), fmaxf(fabsf(x.z), fabsf(x.w))));
  float scale = fmaxf(largest, 1e-20f) * (1.f / 1024);
  x = x * (1 / scale);
  // Of 16 inputs, the pairs go in the order 0, 4, 1, 5, 2, 6, 3, 7, so that each operand of mma is loaded into adjacent registers.
  uint32_t* pairs = (uint32_t*)(p.x + row * p.inputs + (column & ~15)) + laneIndex() % 2 * 4 + laneIndex() / 2 % 2;
  store(pairs, toHalves(x.x, x.y)), store(pairs + 2, toHalves(x.z, x.w));
  if (laneIndex() == 0) store(p.scales + row * (p.inputs / blockSize) + block, scale);
}

// takeOutputs adds up the splits in order, so that a result never depends on which block ran first.
DEVICE float4 takeOutputs(const Product& p, int row, int block) {
  int column = laneColumn(block);
  if (!p.v) return load4(p.sums + (int64_t)row * p.outputs + column);
  float4 y = splat(0), v = load4(p.v + column);
#pragma unroll 4
  for (int split = 0; split < p.splits; split++) y = y + load4(p.sums + ((int64_t)split * p.rows + row) * p.outputs + column);
  y = (p.u ? hadamard(y) : y) * v;
  return p.bias ? y + load4(p.bias + column) : y;
}

// withMatrix gives a product's buffers another matrix of the same shape.
DEVICE Product withMatrix(Product p, const Product* matrix) {
  p.weights = load(&matrix->weights), p.rate = load(&matrix->rate), p.codebook = load(&matrix->codebook);
  p.u = load(&matrix->u), p.v = load(&matrix->v), p.bias = load(&matrix->bias);
  return p;
}

enum Role { gateRole, upRole, downRole, roles };

// Route is a token's path through one expert, or through a dense feed-forward block.
struct Route {
  const Product* expert = nullptr;
  int row;
  float weight = 1;

  DEVICE Route(const Routes& routes, int token, int which) : row(token) {
    if (!routes.choices) return;
    Choice choice = load(routes.choices + token * routes.active + which);
    expert = routes.experts + choice.expert * roles, row = choice.row, weight = choice.weight;
  }
  DEVICE Product through(const Product& p, Role role) const { return expert ? withMatrix(p, expert + role) : p; }
};

// Portion is a block's share of some products: a group of rows, and the columns from `first` on of one matrix. Along x,
// groups change fastest, so that blocks which read the same weights are neighbours.
struct Portion {
  Product product;
  Group group;
  int first;

  DEVICE Portion(const Products& p, int rows, int columns) {
    int index = blockIdx.x % p.groupCount, which = 0;
    for (first = blockIdx.x / p.groupCount * columns; first >= p.each[which].outputs; which++) first -= p.each[which].outputs;
    product = p.each[which], group = {0, index * rows, min(rows, product.rows - index * rows)};
    if (p.groups) group = load(p.groups + index), product = withMatrix(product, p.experts + group.expert * roles + which);
  }
  // The last row stands in for those that are missing.
  DEVICE int row(int i) const { return group.first + min(i, group.count - 1); }
};

DEVICE float sumOfSquares(float4 x) { return x.x * x.x + x.y * x.y + x.z * x.z + x.w * x.w; }

// normFactor returns an RMS norm's factor, given each thread's sum of squares.
DEVICE float normFactor(Shared<float, 32>& sums, float squares, int size, float epsilon) {
  squares = warpSum(squares);
  if (laneIndex() == 0) sums.set(warpIndex(), squares);
  __syncthreads();
  return 1 / sqrtf(warpSum(laneIndex() < (int)blockDim.x / 32 ? sums.get(laneIndex()) : 0) / size + epsilon);
}

// warpTask numbers the warps along a grid's x.
DEVICE int warpTask() { return blockIdx.x * taskWarps + warpIndex(); }
