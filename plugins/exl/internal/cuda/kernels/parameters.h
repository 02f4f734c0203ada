// The kernels' parameters. ../parameters.go mirrors it, and a test compares the two.
#pragma once
#include <stdint.h>

// Rows are padded to whole Hadamard blocks.
constexpr int blockSize = 128;
// A matrix is strips of 32 outputs, and a strip is units of 64 inputs. See unit.cuh.
constexpr int stripOutputs = 32, unitInputs = 64;
// A unit has `rate` words for each lane. No trellis has the rate of fp16, or that of MXFP4 with its scales.
constexpr int plainRate = 32, mxfp4Rate = 9;
constexpr int fusedWarps = 8, fusedRows = 8, fusedBlocksPerProcessor = 3;
constexpr int gemmRows = 64;
// Kernels that give each warp a task of its own have this many in a block.
constexpr int taskWarps = 4;
constexpr int groupThreads = 256;
constexpr int pageTokens = 32, tileQueries = 16 * taskWarps, widestHead = 512;
// A block of attention sums at most this many dimensions of the values, which is what its registers hold.
constexpr int widestSlice = 256;
constexpr int maxDraftTokens = 16, laneKeys = 16;
constexpr int topCount = 64, topChunk = 2048, topThreads = 512;
constexpr int mul1Codebook = 2, geluActivation = 1, clampedActivation = 2;

// Product is a matrix, with the buffers for its input and output rows.
struct Product {
  const uint32_t* weights;
  // A plain matrix has no u, and no Hadamard transforms. Beyond the true outputs, v and bias are 0.
  // Without v there is no matrix, and sums has the outputs as they are.
  const float *u, *v, *bias;
  // x has the transformed inputs in fp16, each block of them divided by its entry in scales.
  uint16_t* x;
  float* scales;
  // sums goes by split of the inputs, then by row.
  float* sums;
  int inputs, outputs, rate, codebook, rows, splits;
};

// Group is a range of rows that one thread block multiplies by one matrix.
struct Group {
  int expert, first, count;
};

// Products are matrices with the same input rows. One that the layer lacks is all zeros.
struct Products {
  Product each[4];
  // With groups, each has only the buffers, and experts has the matrices: a gate, an up and a down for each expert.
  const Product* experts;
  const Group* groups;
  int groupCount;
};

struct Expansion {
  Product product;
  uint32_t* plain;
};

// Finishing multiplies outputs by scale, and then caps them softly if cap is set.
struct Finishing {
  Products products;
  float scale, cap;
};

// Residual is the residual addition and the norms between two blocks. A null pointer or an empty product skips its step.
struct Residual {
  Product update;
  Products next;
  float* hidden;
  // picks has the row of hidden for each row of next.
  const int* picks;
  // norms has one for each of next, and then one for the rows that go to normed.
  const float *updateNorm, *norms[5];
  float* normed;
  int size, width;
  // hidden becomes (hidden + update · updateScale) · hiddenScale.
  float epsilon, updateScale, hiddenScale;
};

// Norming sets each part of a row of `to` to (to · kept + norm(from · before)) · after.
struct Norming {
  const float *from, *weights;
  float* to;
  int parts, size, fromWidth, toWidth, toPartWidth;
  float epsilon, before, kept, after;
};

// Choice sends a token to an expert, in a row of the experts' products.
struct Choice {
  int expert, row;
  float weight;
};

// Routes has `active` choices for each token. Without choices, a token has one row and no expert.
struct Routes {
  Choice* choices;
  const Product* experts;
  int active;
};

struct Gating {
  Product gate, up, down;
  Routes routes;
  int activation;
  float alpha, limit;
};

struct Routing {
  Product router;
  Routes routes;
  const float *choiceBias, *expertScales;
  // counts is scratch, with a number for each expert.
  int* counts;
  Group* groups;
  int expertCount, groupCount, groupRows, sigmoid, normalize;
  float scale;
};

struct Dispatch {
  Product gate, up;
  Routes routes;
  const float* normed;
};

// Mixing adds a shared expert to the routed ones. Without choices, mixed already has the sum of those.
struct Mixing {
  Product down, shared, sharedGate;
  Routes routes;
  const float *expertNorm, *sharedNorm;
  float* mixed;
  int size, width;
  float epsilon;
};

struct Token {
  // table is where the sequence's pages begin in Attention.tables.
  int position, table, span;
};

// Tile is queries of one sequence and KV head, counted by token and then by head. The last tiles may be empty.
struct Tile {
  int first, count;
};

// Attention describes one layer's attention. A head is padded with zeros to headWidth.
struct Attention {
  Product query, key, value, output;
  const Token* tokens;
  const Tile* tiles;
  // A page's number is followed by those of the other pools.
  const int* tables;
  // angles has for each token its cosines, its sines and the factor of its queries.
  const float *angles, *queryNorm, *keyNorm, *sinks;
  uint16_t* queries;
  // gates goes by token, head and dimension.
  float* gates;
  // cache is the layer's share of page 0. For each KV head it has a plane of keys and one of values. See cache.cuh.
  uint8_t* cache;
  // These go by token, head and part of the context. A part's weights are 2^(score − x), and sum to y.
  float* partials;
  float2* masses;
  int64_t pageBytes;
  int heads, kvHeads, headSize, headWidth, frequencies, normalizeValues, bits, pools, window, tileCount, parts;
  float scale, epsilon;
};

// Span is a sequence's tokens in a step: count of them, from the position start and from a row on.
struct Span {
  int sequence, row, start, count, committedBefore, committed;
};

// Recurrence is a layer's Gated DeltaNet. Its products are finished, and a key is padded to a power of two.
struct Recurrence {
  Product qkv, a, b;
  const Token* tokens;
  const Span* spans;
  const float *convolution, *aLog, *dtBias;
  // states is the layer's share of sequence 0: its matrices by column, and then its ring. See deltanet.cuh.
  float *states, *convolved, *results;
  int64_t sequenceFloats;
  int keyHeads, valueHeads, keySize, keyWidth, valueSize, channels, taps, convolvedWidth, resultWidth;
  float unitEpsilon;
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
