// A unit is the 64 inputs by 32 outputs that a warp multiplies at a time: tiles four down and two across.
//
// Lane 4g + t has quarter g % 4 of the ring of the tile t down and g / 4 across, so every lane shifts alike.
// A quarter is eight fragments of eight weights, each a lane's share of an A operand of mma. Fragment 4h + i has
// the outputs laneOutput() + h + {0, 8} and the inputs 16t + 2i + {0, 1, 8, 9}. The rows of x are the B operand,
// for which a lane needs just 16 inputs that lie side by side. x keeps those in the order of the fragments.
//
// A plain unit has the same fragments in fp16, and an MXFP4 unit has each in a word.
#pragma once
#include "device.cuh"
#include "parameters.h"

DEVICE int laneOutput() { return (laneIndex() & 16) + (laneIndex() >> 1 & 6); }

// laneBefore holds the quarter that comes before this lane's, around the ring.
DEVICE int laneBefore() { return (laneIndex() & 16) | ((laneIndex() + 12) & 15); }

// wordPlace is where a unit keeps a lane's word: in fours for 16-byte loads, and what remains one by one.
DEVICE int wordPlace(int rate, int lane, int word) {
  return word < rate / 4 * 4 ? word / 4 * 128 + lane * 4 + word % 4 : word * 32 + lane;
}

DEVICE const uint32_t* stripWeights(const Product& p, int strip) {
  return p.weights + (int64_t)strip * (p.inputs / unitInputs) * (32 * p.rate);
}

template <int rate> DEVICE void loadWords(uint32_t (&words)[rate], const uint32_t* unit) {
#pragma unroll
  for (int i = 0; i < rate / 4 * 4; i += 4) {
    uint4 four = loadOnce((const uint4*)(unit + wordPlace(rate, laneIndex(), i)));
    words[i] = four.x, words[i + 1] = four.y, words[i + 2] = four.z, words[i + 3] = four.w;
  }
#pragma unroll
  for (int i = rate / 4 * 4; i < rate; i++) words[i] = loadOnce(unit + wordPlace(rate, laneIndex(), i));
}

// stateAt returns the state at a position of a quarter. word(-1) is the last word of the quarter before.
template <class Words> DEVICE uint32_t stateAt(Words word, int rate, int position) {
  int end = (position + 1) * rate / 2, last = (end - 1) / 32, shift = -end & 31;
  // States that lie 16 bits apart share this.
  uint32_t window = __funnelshift_r(word(last), word(last - 1), shift & 15);
  return shift & 16 ? window >> 16 : window & 0xffff;
}

// A codebook turns two states into two weights.
struct Mul1 {
  DEVICE uint32_t operator()(uint32_t first, uint32_t second) const {
    // 0x6400 + n is 1024 + n in fp16.
    uint32_t a = __dp4a(first * 0x83DCD12Du, 0x01010101u, 0x6400u), b = __dp4a(second * 0x83DCD12Du, 0x01010101u, 0x6400u);
    return fmaHalves(__byte_perm(a, b, 0x5410), 0x1EEE1EEE, 0xC931C931);
  }
};

// Congruential is 3inst or mcg.
struct Congruential {
  uint32_t multiplier, addend;
  DEVICE explicit Congruential(int codebook) : multiplier(codebook ? 0xCBAC1FED : 89226354), addend(codebook ? 0 : 64248484) {}
  DEVICE uint32_t operator()(uint32_t first, uint32_t second) const {
    uint32_t a = maskAndFlip<0x8FFF8FFF, 0x3B603B60>(first * multiplier + addend);
    uint32_t b = maskAndFlip<0x8FFF8FFF, 0x3B603B60>(second * multiplier + addend);
    return addHalves(__byte_perm(a, b, 0x5410), __byte_perm(a, b, 0x7632));
  }
};

template <class Codebook, class Words> DEVICE uint4 decodeFragment(Codebook codebook, Words word, int rate, int fragment) {
  auto pair = [&](int at) { return codebook(stateAt(word, rate, 8 * fragment + at), stateAt(word, rate, 8 * fragment + at + 1)); };
  return make_uint4(pair(0), pair(4), pair(2), pair(6));
}

// Mxfp4 takes the place of a codebook. A lane's last word has a scale for each of its four outputs, as the high byte of an fp16.
struct Mxfp4 {};

template <class Words> DEVICE uint4 decodeFragment(Mxfp4, Words word, int, int fragment) {
  auto pair = [&](int i) {
    // A code's sign, exponent and fraction, moved to their places in an fp16, make 2^−14 of its value.
    uint32_t codes = word(fragment) >> 4 * i, halves = (codes & 0x00080008) << 12 | (codes & 0x00070007) << 9;
    return fmaHalves(halves, __byte_perm(word(mxfp4Rate - 1), 0, 0x0404 + 0x1010 * (fragment / 4 * 2 + i % 2)), 0);
  };
  return make_uint4(pair(0), pair(1), pair(2), pair(3));
}

template <int rate> struct Rate {
  static constexpr int value = rate;
};

// byFormat calls the code for a product's rate and codebook, or that for a plain matrix.
template <int rate = 2, class Coded, class Plain> DEVICE void byFormat(const Product& p, Coded coded, Plain plain) {
  if constexpr (rate > 16) {
    plain();
  } else if (p.rate != rate) {
    byFormat<rate + (rate < 10 ? 1 : 2)>(p, coded, plain);
  } else if constexpr (rate == mxfp4Rate) {
    coded(Rate<rate>(), Mxfp4());
  } else if (rate % 2 || p.codebook == mul1Codebook) {
    coded(Rate<rate>(), Mul1());
  } else {
    coded(Rate<rate>(), Congruential(p.codebook));
  }
}

// Inputs is a lane's share of eight rows: the inputs of row g, and the scales of rows 2t and 2t + 1.
struct Inputs {
  uint4 low, high;
  float2 scales;
};

// Sums is a lane's share of a strip's outputs for eight rows: for each h, a C operand.
struct Sums {
  float of[2][4] = {};

  template <class Fragments> DEVICE void add(Fragments fragment, const Inputs& x) {
#pragma unroll
    for (int h = 0; h < 2; h++) {
      float c[4] = {};
      mma(c, fragment(4 * h), x.low.x, x.low.y);
      mma(c, fragment(4 * h + 1), x.low.z, x.low.w);
      mma(c, fragment(4 * h + 2), x.high.x, x.high.y);
      mma(c, fragment(4 * h + 3), x.high.z, x.high.w);
#pragma unroll
      for (int i = 0; i < 4; i++) of[h][i] += c[i] * (i % 2 ? x.scales.y : x.scales.x);
    }
  }

  // each calls put with a row, an output and the sums of that output and the next.
  template <class Put> DEVICE void each(Put put) const {
#pragma unroll
    for (int i = 0; i < 4; i++) put(laneIndex() % 4 * 2 + i % 2, laneOutput() + i / 2 * 8, make_float2(of[0][i], of[1][i]));
  }
};

struct PlainUnit {
  uint4 fragments[8];

  DEVICE void read(const uint32_t* strip, int unit) {
#pragma unroll
    for (int i = 0; i < 8; i++) fragments[i] = load((const uint4*)strip + (unit * 8 + i) * 32 + laneIndex());
  }
  DEVICE uint4 operator()(int i) const { return fragments[i]; }
};

// StoredUnit is a unit of any format, which is decoded only once it has arrived.
struct StoredUnit {
  PlainUnit fours = {};
  uint32_t rest[3] = {};

  DEVICE void read(const Product& p, int strip, int unit) {
    const uint32_t* words = stripWeights(p, strip) + unit * 32 * p.rate;
#pragma unroll
    for (int i = 0; i < 8; i++) {
      if (i < p.rate / 4) fours.fragments[i] = load((const uint4*)words + i * 32 + laneIndex());
    }
#pragma unroll
    for (int i = 0; i < 3; i++) {
      if (i < p.rate % 4) rest[i] = load(words + (p.rate / 4 * 4 + i) * 32 + laneIndex());
    }
  }

  DEVICE PlainUnit decode(const Product& p) const {
    PlainUnit plain;
    byFormat(p, [&](auto known, auto codebook) {
      constexpr int rate = decltype(known)::value;
      auto mine = [&](int i) {
        uint4 four = fours.fragments[i / 4];
        return i >= rate / 4 * 4 ? rest[i % 4 % 3] : i % 4 == 0 ? four.x : i % 4 == 1 ? four.y : i % 4 == 2 ? four.z : four.w;
      };
      uint32_t before = __shfl_sync(allLanes, mine(rate - 1), laneBefore());
      auto word = [&](int i) { return i < 0 ? before : mine(i); };
#pragma unroll
      for (int i = 0; i < 8; i++) plain.fragments[i] = decodeFragment(codebook, word, rate, i);
    }, [&] { plain = fours; });
    return plain;
  }
};
