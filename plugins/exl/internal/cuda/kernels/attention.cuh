// Attention over a paged cache, in three steps: ropeAndCache, attend and join.
#pragma once
#include "cache.cuh"
#include "transform.cuh"

// Each warp handles a head (x) of a token (y): a query or its gate, or a key or a value, which it puts in the cache.
KERNEL(ropeAndCache, Attention, 32 * taskWarps, 1) {
  constexpr int span = widestHead + blockSize;  // the most blocks that a head lies in
  __shared__ Shared<float, taskWarps * span> outputs;
  enum { query, gate, key, value };
  int head = warpTask(), row = blockIdx.y, queryHeads = p.gates ? 2 * p.heads : p.heads, kind = p.gates ? head % 2 : query;
  if (head >= queryHeads + (p.key.rows ? 2 * p.kvHeads : 0)) return;
  if (head >= queryHeads) kind = key + (head - queryHeads) / p.kvHeads, head = (head - queryHeads) % p.kvHeads;

  int start = head * p.headSize;
  const Product& product = kind < key ? p.query : kind == value && p.value.rows ? p.value : p.key;
#pragma unroll 1
  for (int block = start / blockSize, at = warpIndex() * span + 4 * laneIndex(); block * blockSize < start + p.headSize; block++, at += blockSize) {
    float4 y = takeOutputs(product, row, block);
    outputs.set(at, y.x), outputs.set(at + 1, y.y), outputs.set(at + 2, y.z), outputs.set(at + 3, y.w);
  }
  __syncwarp();
  auto element = [&](int i) { return outputs.get(warpIndex() * span + start % blockSize + i); };
  if (kind < key && p.gates) head /= 2;
  if (kind == gate) {
#pragma unroll 1
    for (int i = laneIndex(); i < p.headSize; i += 32) store(p.gates + (row * p.heads + head) * p.headSize + i, sigmoid(element(i)));
    return;
  }

  const float *norm = kind == query ? p.queryNorm : kind == key ? p.keyNorm : nullptr, *angles = p.angles + row * (2 * p.frequencies + 1);
  int half = kind == value ? 0 : p.frequencies;
  float factor = kind == query && half ? load(angles + 2 * half) : 1;
  if (norm || (kind == value && p.normalizeValues)) {
    float squares = 0;
#pragma unroll 1
    for (int i = laneIndex(); i < p.headSize; i += 32) squares += element(i) * element(i);
    factor /= sqrtf(warpSum(squares) / p.headSize + p.epsilon);
  }
  auto normed = [&](int i) { return element(i) * factor * (norm ? load(norm + i) : 1); };

  Token token = load(p.tokens + row);
  uint8_t* plane = kind == query ? nullptr : planeOf(p, token, token.position / pageTokens, head, kind == value);
#pragma unroll 1
  for (int i = laneIndex(); i < p.headWidth; i += 32) {
    float x = i < p.headSize ? normed(i) : 0;
    if (i < 2 * half) x = x * load(angles + i % half) + (i < half ? -normed(i + half) : normed(i - half)) * load(angles + half + i % half);
    if (isRotated(p, i)) x = rotateBlock(x);
    if (plane) {
      putElement(p, plane, token.position % pageTokens * p.headWidth + i, x);
    } else {
      store(p.queries + (row * p.heads + head) * p.headWidth + i, finiteHalf(x));
    }
  }
}

// noScore is below any score, but finite, so that the difference of two is never a NaN.
constexpr float noScore = -1e30f, log2OfE = 1.4426950408889634f;

// Query is one of the two queries that a lane works on, with its running softmax.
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

  // weigh turns the lane's eight scores, which are for pairs of positions from `first` on, 8 apart,
  // into weights. It returns the factor that rescales the earlier sums to match.
  DEVICE float weigh(float (&scores)[4][4], int which, int first, float scale) {
    float before = best;
#pragma unroll
    for (int i = 0; i < 8; i++) {
      float& score = scores[i / 2][2 * which + i % 2];
      int position = first + i / 2 * 8 + i % 2;
      score = position >= from && position < to ? score * scale : 2 * noScore;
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

// Each block handles a tile, a part of its context, a KV head and a slice of the values' dimensions. Its threads bring
// each page to shared memory once, the values while the keys are in use and the next keys while the values are.
// A warp has 16 of the queries as the A operand, and lane 4g + t gets the scores of the tokens 8j + 2t + {0, 1}.
template <int width> DEVICE void attend(const Attention& p) {
  constexpr int slice = width < widestSlice ? width : widestSlice, slices = width / slice;
  __shared__ SharedPlane<width> keys;
  __shared__ SharedPlane<slice> values;
  int task = blockIdx.x / slices, firstValue = blockIdx.x % slices * slice, g = laneIndex() / 4, t = laneIndex() % 4;
  int part = task / p.tileCount % p.parts, kvHead = task / p.tileCount / p.parts;
  Tile tile = load(p.tiles + task % p.tileCount);
  if (!tile.count) return;
  int mine = 16 * warpIndex();
  Query queries[2] = {Query(p, tile, kvHead, mine + g), Query(p, tile, kvHead, mine + g + 8)};
  Token token = load(p.tokens + tile.first / (p.heads / p.kvHeads));
  int page = Query(p, tile, kvHead, 0).from / pageTokens + part;
  int endPage = (Query(p, tile, kvHead, tileQueries).to + pageTokens - 1) / pageTokens;

  const uint4* upper = (const uint4*)(p.queries + queries[0].index * width) + t;
  const uint4* lower = (const uint4*)(p.queries + queries[1].index * width) + t;

  float sums[slice / 8][4] = {};
  Fetched<width> nextKeys;
  if (page < endPage) nextKeys.read(p, planeOf(p, token, page, kvHead, false), width, 0);
#pragma unroll 1
  for (; page < endPage; page += p.parts) {
    nextKeys.put(p, keys);
    Fetched<slice> nextValues;
    nextValues.read(p, planeOf(p, token, page, kvHead, true), width, firstValue);
    __syncthreads();

    uint4 early = {}, late = {};
    if (mine < tile.count) {
      float scores[4][4] = {};
#pragma unroll
      for (int i = 0; i < width / 32; i++) {
        uint4 a = load(upper + 4 * i), b = load(lower + 4 * i);
#pragma unroll
        for (int j = 0; j < 4; j++) {
          uint4 key = keys.get(sharedPlace<width>(8 * j + g, 4 * i + t));
          mma(scores[j], make_uint4(a.x, b.x, a.y, b.y), key.x, key.y);
          mma(scores[j], make_uint4(a.z, b.z, a.w, b.w), key.z, key.w);
        }
      }
#pragma unroll
      for (int which = 0; which < 2; which++) {
        float factor = queries[which].weigh(scores, which, page * pageTokens + 2 * t, p.scale * log2OfE);
#pragma unroll
        for (int i = 0; i < slice / 8; i++) sums[i][2 * which] *= factor, sums[i][2 * which + 1] *= factor;
      }
      auto pair = [&](int j, int which) { return toHalves(scores[j][2 * which], scores[j][2 * which + 1]); };
      early = make_uint4(pair(0, 0), pair(0, 1), pair(1, 0), pair(1, 1)), late = make_uint4(pair(2, 0), pair(2, 1), pair(3, 0), pair(3, 1));
    }

    nextValues.put(p, values);
    // The last iteration reads its own page again, which lets the keys share registers with the values.
    nextKeys.read(p, planeOf(p, token, page + p.parts < endPage ? page + p.parts : page, kvHead, false), width, 0);
    __syncthreads();
    if (mine < tile.count) {
#pragma unroll
      for (int i = 0; i < slice / 8; i++) {
        uint4 value = getTransposed(values, sharedPlace<slice>(laneIndex(), i));
        mma(sums[i], early, value.x, value.y);
        mma(sums[i], late, value.z, value.w);
        // Otherwise ptxas reads all the values first, and spills the next keys, which means waiting for them.
        if (i % 4 == 3) __syncwarp();
      }
    }
  }

#pragma unroll
  for (int which = 0; which < 2; which++) {
    float total = queries[which].total;
    total += __shfl_xor_sync(allLanes, total, 1);
    total += __shfl_xor_sync(allLanes, total, 2);
    if (mine + g + 8 * which < tile.count) {
      int at = queries[which].index * p.parts + part;
      if (t == 0 && !firstValue) store(p.masses + at, make_float2(queries[which].best, total));
#pragma unroll
      for (int i = 0; i < slice / 8; i++) {
        store((float2*)(p.partials + at * width + firstValue) + 4 * i + t, make_float2(sums[i][2 * which], sums[i][2 * which + 1]));
      }
    }
  }
}

KERNEL(attend64, Attention, 32 * taskWarps, 3) { attend<64>(p); }
KERNEL(attend128, Attention, 32 * taskWarps, 3) { attend<128>(p); }
KERNEL(attend256, Attention, 32 * taskWarps, 2) { attend<256>(p); }
KERNEL(attend512, Attention, 32 * taskWarps, 2) { attend<512>(p); }

// A warp undoes the rotation of 4-bit values in a part of a head (x) of a token (y).
KERNEL(rotateBack, Attention, 32 * taskWarps, 1) {
  if (warpTask() >= p.heads * p.parts) return;
  float* partial = p.partials + (blockIdx.y * p.heads * p.parts + warpTask()) * p.headWidth;
#pragma unroll 1
  for (int i = laneIndex(); isRotated(p, i); i += 32) store(partial + i, rotateBlock(load(partial + i)));
}

// joinPair gives two neighbouring results of a token, which are always of one head.
DEVICE float2 joinPair(const Attention& p, int row, int column) {
  int head = column / p.headSize, first = (row * p.heads + head) * p.parts;
  float2 sum = make_float2(0, 0);
  if (head >= p.heads) return sum;
  float sink = p.sinks ? load(p.sinks + head) * log2OfE : 2 * noScore, best = sink;
#pragma unroll 8
  for (int part = 0; part < p.parts; part++) best = fmaxf(best, load(p.masses + first + part).x);
  float total = exp2f(sink - best);
#pragma unroll 8
  for (int part = 0; part < p.parts; part++) {
    float2 mass = load(p.masses + first + part), partial = load((const float2*)(p.partials + (first + part) * p.headWidth + column % p.headSize));
    float factor = exp2f(mass.x - best);
    total += mass.y * factor, sum.x += partial.x * factor, sum.y += partial.y * factor;
  }
  float2 gates = p.gates ? load((const float2*)(p.gates + row * p.heads * p.headSize + column)) : make_float2(1, 1);
  return make_float2(sum.x / total * gates.x, sum.y / total * gates.y);
}

// Each warp handles a block (x) of a token's results (y), from their parts to the output matrix.
KERNEL(join, Attention, 32 * taskWarps, 1) {
  int block = warpTask(), row = blockIdx.y;
  if (block >= p.output.inputs / blockSize) return;
  float2 a = joinPair(p, row, laneColumn(block)), b = joinPair(p, row, laneColumn(block) + 2);
  putInputs(p.output, row, block, make_float4(a.x, a.y, b.x, b.y));
}
