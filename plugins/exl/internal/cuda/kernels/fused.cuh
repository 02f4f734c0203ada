// The product for few rows, which decodes weights straight into the tensor cores' operands.
#pragma once
#include "unit.cuh"

// Share is a warp's units of a strip, for eight rows. The last row stands in for those that are missing.
struct Share {
  // These point to the current unit.
  const uint32_t* weights;
  const uint4* x;
  const float* scales;
  int toOddScale, step, unitsLeft;

  DEVICE Share(const Product& p, int strip, int split, int firstRow) {
    auto row = [&](int i) { return min(firstRow + i, p.rows - 1); };
    int g = laneIndex() / 4, t = laneIndex() % 4, blocks = p.inputs / blockSize, unit = split * fusedWarps + warpIndex();
    weights = stripWeights(p, strip) + unit * 32 * p.rate;
    x = (const uint4*)(p.x + row(g) * p.inputs + unit * unitInputs + 16 * t);
    scales = p.scales + row(2 * t) * blocks + unit / 2, toOddScale = (row(2 * t + 1) - row(2 * t)) * blocks;
    step = p.splits * fusedWarps, unitsLeft = p.inputs / unitInputs - unit;
  }

  DEVICE Inputs inputs() const { return {load(x), load(x + 1), make_float2(load(scales), load(scales + toOddScale))}; }

  // advance reports whether there is a next unit.
  DEVICE bool advance(int rate) {
    weights += step * 32 * rate, x += step * unitInputs / 8, scales += step / 2, unitsLeft -= step;
    return unitsLeft > 0;
  }
};

// The next unit's weights are on their way while this one is decoded. Its inputs, which are in a cache, are read
// afterwards: ptxas has a warp wait for all its loads together, so a load that is needed sooner would end the overlap.
template <int rate, class Codebook> DEVICE void addTrellis(Sums& sums, Share share, Codebook codebook) {
  uint32_t next[rate], words[rate];
  loadWords(next, share.weights);
  Inputs x = share.inputs();
#pragma unroll 1
  for (;;) {
#pragma unroll
    for (int i = 0; i < rate; i++) words[i] = next[i];
    bool more = share.advance(rate);
    if (more) loadWords(next, share.weights);
    uint32_t before = __shfl_sync(allLanes, words[rate - 1], laneBefore());
    auto word = [&](int i) { return i < 0 ? before : words[i]; };
    sums.add([&](int fragment) { return decodeFragment(codebook, word, rate, fragment); }, x);
    if (!more) return;
    x = share.inputs();
  }
}

DEVICE void addPlain(Sums& sums, Share share) {
#pragma unroll 1
  do {
    PlainUnit weights;
    weights.read(share.weights, 0);
    sums.add(weights, share.inputs());
  } while (share.advance(plainRate));
}

// addFrom finds the loop for the product's format, among those of this rate and above.
template <int rate> DEVICE void addFrom(Sums& sums, const Share& share, const Product& p) {
  if constexpr (rate > 16) {
    addPlain(sums, share);
  } else if (p.rate != rate) {
    addFrom<rate + (rate < 8 ? 1 : 2)>(sums, share, p);
  } else if (rate % 2 || p.codebook == mul1Codebook) {
    addTrellis<rate>(sums, share, Mul1());
  } else {
    addTrellis<rate>(sums, share, Congruential(p.codebook));
  }
}

// x counts groups of rows and then the strips of all the products, so that blocks which read the same weights
// are neighbours. y is the split.
KERNEL(multiplyFused, Products, 32 * fusedWarps, fusedBlocksPerProcessor) {
  constexpr int rowStride = stripOutputs + 1;
  __shared__ Shared<float, fusedWarps * fusedRows * rowStride> shares;
  int groups = (p.each[0].rows + fusedRows - 1) / fusedRows;
  int firstRow = blockIdx.x % groups * fusedRows, strip = blockIdx.x / groups, split = blockIdx.y, which = 0;
  for (; strip >= p.each[which].outputs / stripOutputs; which++) strip -= p.each[which].outputs / stripOutputs;
  const Product& product = p.each[which];

  Sums sums;
  Share share(product, strip, split, firstRow);
  if (share.unitsLeft > 0) addFrom<2>(sums, share, product);
  sums.each([&](int row, int output, float2 pair) {
    int at = (warpIndex() * fusedRows + row) * rowStride + output;
    shares.set(at, pair.x), shares.set(at + 1, pair.y);
  });
  __syncthreads();

  static_assert(fusedWarps == fusedRows, "each warp adds up one row");
  int row = firstRow + warpIndex();
  if (row >= product.rows) return;
  float sum = 0;
#pragma unroll
  for (int warp = 0; warp < fusedWarps; warp++) sum += shares.get((warp * fusedRows + warpIndex()) * rowStride + laneIndex());
  store(product.sums + ((int64_t)split * product.rows + row) * product.outputs + strip * stripOutputs + laneIndex(), sum);
}
