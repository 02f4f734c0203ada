// Attention over a paged cache, in three steps: remember, attend and join.
#pragma once
#include "transform.cuh"

// finiteHalf keeps NaNs and infinities out of the cache, where a weight of 0 would not hide them from a page's next user.
DEVICE uint16_t finiteHalf(float x) { return toHalves(fminf(fmaxf(x, -65504.f), 65504.f), 0); }

DEVICE uint16_t* keysOf(const Attention& p, int page, int kvHead) {
  return p.cache + page * p.pageHalves + kvHead * 2 * pageTokens * p.headWidth;
}

// A warp takes a head (x) of a token (y): a query, which it turns, or a key or a value, which it puts in the cache.
KERNEL(remember, Attention, 32 * taskWarps, 1) {
  constexpr int span = 3 * blockSize;  // the most blocks that a head lies in
  __shared__ Shared<float, taskWarps * span> outputs;
  enum { query, key, value };
  int head = warpTask(), row = blockIdx.y, kind = query;
  if (head >= p.heads + 2 * p.kvHeads) return;
  if (head >= p.heads) kind = key + (head - p.heads) / p.kvHeads, head = (head - p.heads) % p.kvHeads;

  int start = head * p.headSize, half = p.headSize / 2;
#pragma unroll 1
  for (int block = start / blockSize, at = warpIndex() * span + 4 * laneIndex(); block * blockSize < start + p.headSize; block++, at += blockSize) {
    float4 y = takeOutputs(p.projections.each[kind], row, block);
    outputs.set(at, y.x), outputs.set(at + 1, y.y), outputs.set(at + 2, y.z), outputs.set(at + 3, y.w);
  }
  __syncwarp();
  auto element = [&](int i) { return outputs.get(warpIndex() * span + start % blockSize + i); };

  Token token = load(p.tokens + row);
  int slot = token.position % pageTokens;
  if (kind == value) {
    uint16_t* values = keysOf(p, token.page, head) + pageTokens * p.headWidth + slot;
#pragma unroll 1
    for (int i = laneIndex(); i < p.headSize; i += 32) store(values + i * pageTokens, finiteHalf(element(i)));
    return;
  }

  const float *norm = kind == query ? p.queryNorm : p.keyNorm, *angles = p.angles + row * p.headSize;
  uint16_t* turned = kind == query ? p.queries + (row * p.heads + head) * p.headWidth : keysOf(p, token.page, head) + slot * p.headWidth;
  float squares = 0;
#pragma unroll 1
  for (int i = laneIndex(); i < p.headSize; i += 32) squares += element(i) * element(i);
  float factor = 1 / sqrtf(warpSum(squares) / p.headSize + p.epsilon);
#pragma unroll 1
  for (int i = laneIndex(); i < half; i += 32) {
    float a = element(i), b = element(half + i), cosine = load(angles + i), sine = load(angles + half + i);
    if (norm) a *= factor * load(norm + i), b *= factor * load(norm + half + i);
    store(turned + i, finiteHalf(a * cosine - b * sine));
    store(turned + half + i, finiteHalf(b * cosine + a * sine));
  }
}

// noScore is below any score, but finite, so that the difference of two is never a NaN.
constexpr float noScore = -1e30f;

// Query is one of the two that a lane has a share of, with its softmax so far.
struct Query {
  // index counts by token and head. The query sees the positions from `from` up to `to`.
  int index, from, to;
  float best = noScore, total = 0;

  DEVICE Query(const Attention& p, Tile tile, int kvHead, int i) {
    int group = p.heads / p.kvHeads, at = tile.first + min(i, tile.count - 1);
    index = at / group * p.heads + kvHead * group + at % group;
    to = load(&p.tokens[at / group].position) + 1;
    from = p.window ? max(to - p.window, 0) : 0;
  }

  // weigh turns the lane's eight scores, which are for the positions from `first` on, into weights. It returns
  // the factor that brings earlier sums into line with them.
  DEVICE float weigh(float (&scores)[4][4], int which, int first, float scale) {
    float before = best;
#pragma unroll
    for (int i = 0; i < 8; i++) {
      float& score = scores[i / 2][2 * which + i % 2];
      score = first + i >= from && first + i < to ? score * scale : 2 * noScore;
      best = fmaxf(best, score);
    }
    best = fmaxf(best, __shfl_xor_sync(allLanes, best, 1));
    best = fmaxf(best, __shfl_xor_sync(allLanes, best, 2));
    float factor = exp2f(before - best);
    total *= factor;
#pragma unroll
    for (int i = 0; i < 8; i++) {
      float& score = scores[i / 2][2 * which + i % 2];
      total += score = exp2f(score - best);
    }
    return factor;
  }
};

// A warp takes a tile, a part of its context and a KV head. The queries are the A operand. Keys and dimensions are
// dealt to the lanes so that every operand is a 16-byte load: lane 4g + t gets the scores of a page's tokens 8t…8t + 7.
template <int width> DEVICE void attend(const Attention& p) {
  int task = warpTask(), g = laneIndex() / 4, t = laneIndex() % 4;
  int part = task / p.tileCount % p.parts, kvHead = task / p.tileCount / p.parts;
  if (kvHead >= p.kvHeads) return;
  Tile tile = load(p.tiles + task % p.tileCount);
  Query queries[2] = {Query(p, tile, kvHead, g), Query(p, tile, kvHead, g + 8)};
  int firstPage = __shfl_sync(allLanes, queries[0].from, 0) / pageTokens;
  int endPage = (__shfl_sync(allLanes, queries[1].to, 31) + pageTokens - 1) / pageTokens;
  const uint4* upper = (const uint4*)(p.queries + queries[0].index * width) + t;
  const uint4* lower = (const uint4*)(p.queries + queries[1].index * width) + t;

  float sums[width / 8][4] = {};
#pragma unroll 1
  for (int page = firstPage + part; page < endPage; page += p.parts) {
    const uint4* keys = (const uint4*)keysOf(p, load(p.tables + tile.table + page), kvHead);
    const uint4* values = keys + pageTokens * width / 8;
    float scores[4][4] = {};
#pragma unroll
    for (int i = 0; i < width / 32; i++) {
      uint4 a = load(upper + 4 * i), b = load(lower + 4 * i);
#pragma unroll
      for (int j = 0; j < 4; j++) {
        uint4 key = load(keys + (g / 2 * 8 + 2 * j + g % 2) * (width / 8) + 4 * i + t);
        mma(scores[j], make_uint4(a.x, b.x, a.y, b.y), key.x, key.y);
        mma(scores[j], make_uint4(a.z, b.z, a.w, b.w), key.z, key.w);
      }
    }
    float factors[2];
#pragma unroll
    for (int i = 0; i < 2; i++) factors[i] = queries[i].weigh(scores, i, page * pageTokens + 8 * t, p.scale * 1.4426950408889634f);
    auto pair = [&](int j, int which) { return toHalves(scores[j][2 * which], scores[j][2 * which + 1]); };
    uint4 early = make_uint4(pair(0, 0), pair(0, 1), pair(1, 0), pair(1, 1)), late = make_uint4(pair(2, 0), pair(2, 1), pair(3, 0), pair(3, 1));
#pragma unroll
    for (int i = 0; i < width / 8; i++) {
      uint4 value = load(values + 32 * i + laneIndex());
#pragma unroll
      for (int j = 0; j < 4; j++) sums[i][j] *= factors[j / 2];
      mma(sums[i], early, value.x, value.y);
      mma(sums[i], late, value.z, value.w);
    }
  }

#pragma unroll
  for (int which = 0; which < 2; which++) {
    float total = queries[which].total;
    total += __shfl_xor_sync(allLanes, total, 1);
    total += __shfl_xor_sync(allLanes, total, 2);
    if (g + 8 * which < tile.count) {
      int at = queries[which].index * p.parts + part;
      if (t == 0) store(p.masses + at, make_float2(queries[which].best, total));
#pragma unroll
      for (int i = 0; i < width / 8; i++) {
        store((float2*)(p.partials + at * width) + 4 * i + t, make_float2(sums[i][2 * which], sums[i][2 * which + 1]));
      }
    }
  }
}

KERNEL(attend64, Attention, 32 * taskWarps, 2) { attend<64>(p); }
KERNEL(attend128, Attention, 32 * taskWarps, 2) { attend<128>(p); }
KERNEL(attend256, Attention, 32 * taskWarps, 2) { attend<256>(p); }

// A warp takes a block (x) of a token's results (y), from their parts to the output matrix.
KERNEL(join, Attention, 32 * taskWarps, 1) {
  int block = warpTask(), row = blockIdx.y;
  if (block >= p.output.inputs / blockSize) return;
  int head = laneColumn(block) / p.headSize, offset = laneColumn(block) % p.headSize;
  float4 sum = splat(0);
  if (head < p.heads) {
    int first = (row * p.heads + head) * p.parts;
    float best = noScore, total = 0;
#pragma unroll 8
    for (int part = 0; part < p.parts; part++) best = fmaxf(best, load(p.masses + first + part).x);
#pragma unroll 8
    for (int part = 0; part < p.parts; part++) {
      float2 mass = load(p.masses + first + part);
      float factor = exp2f(mass.x - best);
      total += mass.y * factor;
      sum = sum + load4(p.partials + (first + part) * p.headWidth + offset) * factor;
    }
    sum = sum * (1 / total);
  }
  putInputs(p.output, row, block, sum);
}
