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

  // prefetchUnit prefetches a later unit into the L2 cache, which takes no registers.
  DEVICE void prefetchUnit(int ahead, int rate) const {
    if (ahead * step < unitsLeft) prefetch(weights + (ahead * step * 32 + laneIndex()) * rate);
  }

  // advance reports whether there is a next unit.
  DEVICE bool advance(int rate) {
    weights += step * 32 * rate, x += step * unitInputs / 8, scales += step / 2, unitsLeft -= step;
    return unitsLeft > 0;
  }
};

// Decoding bounds the speed, so the first unit is decoded while earlier launches are still making the inputs.
template <int rate, class Codebook> DEVICE void addCoded(Sums& sums, Share share, Codebook codebook) {
  uint32_t words[rate];
  loadWords(words, share.weights);
  share.prefetchUnit(1, rate), share.prefetchUnit(2, rate);
  auto fragments = [&] {
    uint32_t before = __shfl_sync(allLanes, words[rate - 1], laneBefore());
    return [&, before](int i) { return decodeFragment(codebook, [&](int at) { return at < 0 ? before : words[at]; }, rate, i); };
  };
  PlainUnit first;
  auto decode = fragments();
#pragma unroll
  for (int i = 0; i < 8; i++) first.fragments[i] = computedHere(decode(i));
  Share start = share;
  bool more = share.advance(rate);
  if (more) loadWords(words, share.weights);

  awaitEarlier();
  sums.add(first, start.inputs());
  if (!more) return;
#pragma unroll 1
  for (;;) {
    Inputs x = share.inputs();
    // ptxas may move this to the end of the loop, which would be too late for the next unit.
    share.prefetchUnit(2, rate);
    sums.add(fragments(), x);
    if (!share.advance(rate)) return;
    loadWords(words, share.weights);
  }
}

DEVICE void addPlain(Sums& sums, Share share) {
  awaitEarlier();
#pragma unroll 1
  do {
    PlainUnit weights;
    weights.read(share.weights, 0);
    sums.add(weights, share.inputs());
  } while (share.advance(plainRate));
}

// Each block handles a strip of a group (x), and a split (y).
EAGER_KERNEL(multiplyFused, Products, 32 * fusedWarps, fusedBlocksPerProcessor) {
  constexpr int rowStride = stripOutputs + 1;
  __shared__ Shared<float, fusedWarps * fusedRows * rowStride> shares;
  // The launches before this one choose the experts. Other weights are known, and can arrive while those still run.
  if (p.groups) awaitEarlier();
  Portion portion(p, fusedRows, stripOutputs);
  if (!portion.group.count) return;
  const Product& product = portion.product;
  int split = blockIdx.y;

  Sums sums;
  Share share(portion, split);
  share.prefetchUnit(0, product.rate);
  if (share.unitsLeft > 0) {
    byFormat(product, [&](auto rate, auto codebook) { addCoded<decltype(rate)::value>(sums, share, codebook); }, [&] { addPlain(sums, share); });
  } else {
    awaitEarlier();
  }
  sums.each([&](int row, int output, float2 pair) {
    int at = (warpIndex() * fusedRows + row) * rowStride + output;
    shares.set(at, pair.x), shares.set(at + 1, pair.y);
  });
  __syncthreads();

#pragma unroll 1
  for (int row = warpIndex(); row < portion.group.count; row += fusedWarps) {
    float sum = 0;
#pragma unroll
    for (int warp = 0; warp < fusedWarps; warp++) sum += shares.get((warp * fusedRows + row) * rowStride + laneIndex());
    store(product.sums + ((int64_t)split * product.rows + portion.group.first + row) * product.outputs + portion.first + laneIndex(), sum);
  }
}
