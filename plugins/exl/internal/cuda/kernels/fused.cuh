// The product for few rows, which decodes weights straight into the tensor cores' operands.
#pragma once
#include "transform.cuh"
#include "unit.cuh"

// Share is a warp's units of a strip, for eight rows.
struct Share {
  // These point to the current unit.
  const uint32_t* weights;
  const uint4* x;
  const float* scales;
  int toOddScale, step, unitsLeft;

  DEVICE Share(const Portion& portion, int split) {
    const Product& p = portion.product;
    auto row = [&](int i) { return portion.row(i); };
    int g = laneIndex() / 4, t = laneIndex() % 4, blocks = p.inputs / blockSize, unit = split * fusedWarps + warpIndex();
    weights = stripWeights(p, portion.first / stripOutputs) + unit * 32 * p.rate;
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
template <int rate, class Codebook> DEVICE void addCoded(Sums& sums, Share share, Codebook codebook) {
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

// A block takes a strip of a group (x), and a split (y).
KERNEL(multiplyFused, Products, 32 * fusedWarps, fusedBlocksPerProcessor) {
  constexpr int rowStride = stripOutputs + 1;
  __shared__ Shared<float, fusedWarps * fusedRows * rowStride> shares;
  Portion portion(p, fusedRows, stripOutputs);
  if (!portion.group.count) return;
  const Product& product = portion.product;
  int split = blockIdx.y;

  Sums sums;
  Share share(portion, split);
  if (share.unitsLeft > 0) {
    byFormat(product, [&](auto rate, auto codebook) { addCoded<decltype(rate)::value>(sums, share, codebook); }, [&] { addPlain(sums, share); });
  }
  sums.each([&](int row, int output, float2 pair) {
    int at = (warpIndex() * fusedRows + row) * rowStride + output;
    shares.set(at, pair.x), shares.set(at + 1, pair.y);
  });
  __syncthreads();

  static_assert(fusedWarps == fusedRows, "each warp adds up one row");
  if (warpIndex() >= portion.group.count) return;
  int row = portion.group.first + warpIndex();
  float sum = 0;
#pragma unroll
  for (int warp = 0; warp < fusedWarps; warp++) sum += shares.get((warp * fusedRows + warpIndex()) * rowStride + laneIndex());
  store(product.sums + ((int64_t)split * product.rows + row) * product.outputs + portion.first + laneIndex(), sum);
}
