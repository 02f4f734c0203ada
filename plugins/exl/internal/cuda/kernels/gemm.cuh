// The product for many rows: a coded matrix is expanded to a plain one once, which every row then shares.
// An expert has too few rows to pay for that, so its weights are decoded within the product, once for 64 rows.
#pragma once
#include "transform.cuh"
#include "unit.cuh"

// A warp expands a unit.
KERNEL(expand, Expansion, 32 * taskWarps, 1) {
  // Each thread reads only its own words. They are here because registers take no variable index.
  constexpr int mostWords = 17;
  __shared__ Shared<uint32_t, 32 * taskWarps * mostWords> words;
  int rate = p.product.rate, first = threadIdx.x * mostWords + 1;
  int64_t unit = blockIdx.x * taskWarps + warpIndex();
  const uint32_t* weights = p.product.weights + unit * 32 * rate;
  words.set(first - 1, load(weights + wordPlace(rate, laneBefore(), rate - 1)));
  for (int i = 0; i < rate; i++) words.set(first + i, load(weights + wordPlace(rate, laneIndex(), i)));

  auto word = [&](int i) { return words.get(first + i); };
#pragma unroll 1
  for (int i = 0; i < 8; i++) {
    auto decode = [&](auto codebook) { return decodeFragment(codebook, word, rate, i); };
    uint4 fragment = rate == mxfp4Rate ? decode(Mxfp4()) : p.product.codebook == mul1Codebook ? decode(Mul1()) : decode(Congruential(p.product.codebook));
    store((uint4*)p.plain + (unit * 8 + i) * 32 + laneIndex(), fragment);
  }
}

// ExpandedUnit is a StoredUnit that is known to be plain.
struct ExpandedUnit {
  PlainUnit plain;
  DEVICE void read(const Product& p, int strip, int unit) { plain.read(stripWeights(p, strip), unit); }
  DEVICE PlainUnit decode(const Product&) const { return plain; }
};

// Each block handles four strips of a group of 64 rows. The warps share the rows, and each reads its own weights.
template <class Unit> DEVICE void multiplyGroup(const Products& all) {
  // A row of a unit is eight uint4, and a ninth keeps neighbouring rows in different banks.
  constexpr int rowStride = 9;
  // Each has two halves: one is filled while the other is read.
  __shared__ Shared<uint4, 2 * gemmRows * rowStride> rows;
  __shared__ Shared<float, 2 * gemmRows> scales;
  Portion portion(all, gemmRows, blockSize);
  if (!portion.group.count) return;
  const Product& p = portion.product;
  int strip = portion.first / stripOutputs + warpIndex(), units = p.inputs / unitInputs;
  int thread = threadIdx.x, g = laneIndex() / 4, t = laneIndex() % 4;

  Unit nextWeights;
  uint4 nextRows[4];
  float nextScale;
  auto fetch = [&](int unit) {
    nextWeights.read(p, strip, unit);
#pragma unroll
    for (int i = 0; i < 4; i++) nextRows[i] = load((const uint4*)(p.x + portion.row(16 * i + thread / 8) * p.inputs) + 8 * unit + thread % 8);
    nextScale = load(p.scales + portion.row(thread % gemmRows) * (units / 2) + unit / 2);
  };

  Sums sums[gemmRows / 8];
  fetch(0);
#pragma unroll 1
  for (int unit = 0; unit < units; unit++) {
    int half = unit % 2 * gemmRows;
#pragma unroll
    for (int i = 0; i < 4; i++) rows.set((half + 16 * i + thread / 8) * rowStride + thread % 8, nextRows[i]);
    if (thread < gemmRows) scales.set(half + thread, nextScale);
    PlainUnit weights = nextWeights.decode(p);
    __syncthreads();
    if (unit + 1 < units) fetch(unit + 1);
#pragma unroll
    for (int group = 0; group < gemmRows / 8; group++) {
      int row = half + 8 * group, at = (row + g) * rowStride + 2 * t;
      sums[group].add(weights, {rows.get(at), rows.get(at + 1), make_float2(scales.get(row + 2 * t), scales.get(row + 2 * t + 1))});
    }
  }

#pragma unroll
  for (int group = 0; group < gemmRows / 8; group++) {
    sums[group].each([&](int row, int output, float2 pair) {
      row += 8 * group;
      if (row < portion.group.count) store((float2*)(p.sums + (int64_t)(portion.group.first + row) * p.outputs + strip * stripOutputs + output), pair);
    });
  }
}

KERNEL(multiplyPlain, Products, 128, 2) { multiplyGroup<ExpandedUnit>(p); }
KERNEL(multiplyExperts, Products, 128, 2) { multiplyGroup<StoredUnit>(p); }
