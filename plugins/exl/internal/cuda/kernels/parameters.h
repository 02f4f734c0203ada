// What the host tells the kernels. ../parameters.go mirrors it, and a test compares the two.
#pragma once
#include <stdint.h>

// Rows are padded to whole Hadamard blocks.
constexpr int blockSize = 128;
// A matrix is strips of 32 outputs, and a strip is units of 64 inputs. See unit.cuh.
constexpr int stripOutputs = 32, unitInputs = 64;
// A unit has `rate` words for each lane, so this is the rate of fp16.
constexpr int plainRate = 32;
constexpr int fusedWarps = 8, fusedRows = 8, fusedBlocksPerProcessor = 3;
constexpr int gemmRows = 64;
// Kernels that give each warp a task of its own have this many in a block.
constexpr int taskWarps = 4;
constexpr int pageTokens = 32, tileQueries = 16;
constexpr int topCount = 64, topChunk = 2048, topThreads = 512;
constexpr int mul1Codebook = 2, geluActivation = 1;

// Product is a matrix, and the rows on their way through it.
struct Product {
  const uint32_t* weights;
  // A plain matrix has no u, and no Hadamard transforms. Beyond the true outputs, v and bias are 0.
  const float *u, *v, *bias;
  // x has the transformed inputs in fp16, each block of them divided by its entry in scales.
  uint16_t* x;
  float* scales;
  // sums goes by split of the inputs, then by row.
  float* sums;
  int inputs, outputs, rate, codebook, rows, splits;
};

// Products take the same rows.
struct Products {
  Product each[3];
  int count;
};

struct Token {
  int id, position, page;
};

// Tile is queries of one sequence and KV head, counted by token and then by head.
struct Tile {
  int first, count;
  // table is where the sequence's pages begin in Attention.tables.
  int table;
};

struct Expansion {
  Product product;
  uint32_t* plain;
};

struct Embedding {
  Product matrix;
  const Token* tokens;
  float* hidden;
  float scale;
};

// Residual is what lies between two blocks of a model. Null pointers and empty products leave their step out.
struct Residual {
  Product update;
  Products next;
  float* hidden;
  // picks has the row of hidden for each row of next.
  const int* picks;
  const float *updateNorm, *norm;
  int size, width;
  float epsilon;
};

struct Gating {
  Product gate, up, down;
  int activation;
};

// Attention is a layer's. A head is padded with zeros to headWidth.
struct Attention {
  Products projections;
  Product output;
  const Token* tokens;
  const Tile* tiles;
  const int* tables;
  // angles has each token's cosines, and then its sines.
  const float *angles, *queryNorm, *keyNorm;
  uint16_t* queries;
  // cache is the layer's share of page 0. For each KV head it has keys by token, and then values by dimension.
  uint16_t* cache;
  // These go by token, head and part of the context. A part's weights are 2^(score − x), and sum to y.
  float* partials;
  float2* masses;
  int64_t pageHalves;
  int heads, kvHeads, headSize, headWidth, window, tileCount, parts;
  float scale, epsilon;
};

// Selection is one round of the search for the best logits. The first reads logits, and the others keys.
struct Selection {
  const float* logits;
  const uint64_t* keys;
  uint64_t* best;
  // The first round gives each chunk's best logit as x, and the sum of e^(logit − x) as y.
  float2* masses;
  // Each row has count of them. A block sorts chunk, which is a power of two.
  int count, stride, chunk;
};
