// The KV cache's numbers. A plane has a page's keys, or its values, for one head: by token, in 16, 8 or 4 bits.
// Below 16 they are codes, offset to be unsigned, and are followed by an fp16 scale for every 32. They are rounded as
// the CPU's are.
#pragma once
#include "device.cuh"
#include "parameters.h"

DEVICE int codeBytes(const Attention& p) { return pageTokens / 8 * p.headWidth * p.bits; }

DEVICE uint8_t* planeOf(const Attention& p, Token token, int page, int kvHead, bool values) {
  int planeBytes = codeBytes(p) + (p.bits < 16 ? 2 * p.headWidth : 0);
  return p.cache + load(p.tables + (token.table + page) * p.pools) * p.pageBytes + (2 * kvHead + values) * planeBytes;
}

// bounded keeps NaNs and infinities out of the cache, where a weight of 0 would not hide them from a page's next user.
DEVICE float bounded(float x, float bound) { return fminf(fmaxf(x, -bound), bound); }
DEVICE uint16_t finiteHalf(float x) { return toHalves(bounded(x, 65504), 0); }

// With 4 bits, each whole 32 elements of a head are rotated, which spreads out the large ones.
DEVICE bool isRotated(const Attention& p, int element) { return p.bits == 4 && (element | 31) < p.headSize; }

// rotateBlock takes an element from each lane. It is its own inverse.
DEVICE float rotateBlock(float x) {
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) x = __shfl_xor_sync(allLanes, x, distance) + (laneIndex() & distance ? -x : x);
  return x * 0.17677669529663687f;
}

// putElement has a warp store 32 neighbours.
DEVICE void putElement(const Attention& p, uint8_t* plane, int i, float x) {
  if (p.bits == 16) return store((uint16_t*)plane + i, finiteHalf(x));
  x = bounded(x, 65504);
  float largest = warpMax(fabsf(x)), scale = largest / 127;
  if (p.bits == 8) {
    store(plane + i, (uint8_t)(rintf(x * (127 / (largest + 1e-20f))) + 128));
  } else {
    // The largest gets the code −8, and the scale is then fitted to all the codes.
    float code = fminf(floorf(x * ((warpMax(x) == largest ? -8 : 8) / (largest + 1e-20f)) + 0.5f), 7);
    scale = warpSum(x * code) / fmaxf(warpSum(code * code), 1);
    // A word has the even elements of eight in its low half, and the odd ones in its high half.
    uint32_t word = (uint32_t)(code + 8) << (i % 8 / 2 * 4 + i % 2 * 16);
#pragma unroll
    for (int distance = 1; distance < 8; distance *= 2) word |= __shfl_xor_sync(allLanes, word, distance);
    if (i % 8 == 0) store((uint32_t*)plane + i / 8, word);
  }
  // No code times its scale leaves fp16.
  if (laneIndex() == 0) store((uint16_t*)(plane + codeBytes(p)) + i / 32, (uint16_t)toHalves(bounded(scale, p.bits == 8 ? 515 : 8184), 0));
}

// SharedPlane is a plane in fp16, as chunks of eight elements.
template <int width> using SharedPlane = Shared<uint4, pageTokens * width / 8>;

// sharedPlace shuffles a token's chunks, so that neither four chunks of two tokens nor one of eight share a bank.
template <int width> DEVICE int sharedPlace(int token, int chunk) {
  return token * (width / 8) + (chunk & ~7) + ((chunk & 7) ^ ((token & 1) << 2 | (token >> 1 & 3)));
}

// Fetched is a thread's share of a plane, or of a slice of it, on its way to shared memory.
template <int width> struct Fetched {
  static constexpr int across = width / 8, down = 32 * taskWarps / across, count = pageTokens / down;
  // A chunk of codes has them in x and y, and its scale in z.
  uint4 chunks[count];

  DEVICE void read(const Attention& p, const uint8_t* plane, int planeWidth, int firstElement) {
    int first = (threadIdx.x / across * planeWidth + firstElement) / 8 + threadIdx.x % across, step = down * planeWidth / 8;
    const uint16_t* scales = (const uint16_t*)(plane + codeBytes(p)) + first / 4;
    if (p.bits == 16) {
#pragma unroll
      for (int i = 0; i < count; i++) chunks[i] = load((const uint4*)plane + first + i * step);
    } else if (p.bits == 8) {
#pragma unroll
      for (int i = 0; i < count; i++) {
        uint2 codes = load((const uint2*)plane + first + i * step);
        chunks[i] = make_uint4(codes.x, codes.y, load(scales + i * step / 4), 0);
      }
    } else {
#pragma unroll
      for (int i = 0; i < count; i++) chunks[i] = make_uint4(load((const uint32_t*)plane + first + i * step), 0, load(scales + i * step / 4), 0);
    }
  }

  DEVICE void put(const Attention& p, SharedPlane<width>& to) const {
    if (p.bits == 16) {
      putEach(to, [](uint4 chunk) { return chunk; });
    } else if (p.bits == 8) {
      putEach(to, [](uint4 c) { return widen(c.z, 0xE480E480, [&](int i) { return __byte_perm(i < 2 ? c.x : c.y, 0x64, i % 2 ? 0x4342 : 0x4140); }); });
    } else {
      putEach(to, [](uint4 c) { return widen(c.z, 0xE408E408, [&](int i) { return maskAndFlip<0x000F000F, 0x64006400>(c.x >> 4 * i); }); });
    }
  }

  template <class Widen> DEVICE void putEach(SharedPlane<width>& to, Widen halves) const {
#pragma unroll
    for (int i = 0; i < count; i++) to.set(sharedPlace<width>(threadIdx.x / across + i * down, threadIdx.x % across), halves(chunks[i]));
  }

  // widen takes pairs of 1024 + code in fp16, and the offset that leaves the signed codes: −1152 or −1032.
  template <class Pairs> static DEVICE uint4 widen(uint32_t scale, uint32_t offset, Pairs codes) {
    auto pair = [&](int i) { return fmaHalves(addHalves(codes(i), offset), scale * 0x10001, 0); };
    return make_uint4(pair(0), pair(1), pair(2), pair(3));
  }
};
