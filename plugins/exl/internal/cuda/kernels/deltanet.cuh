// The Gated DeltaNet. A sequence's matrices hold its state after the committed tokens. A ring buffer holds the inputs of
// the later tokens, and of the earlier ones that the convolution still needs. Each step recomputes the uncommitted
// tokens, so rejecting a draft token takes no work.
#pragma once
#include "transform.cuh"

// A row of the ring has the outputs of qkv, a and b.
DEVICE int ringWidth(const Recurrence& p) { return p.channels + 2 * p.valueHeads; }
DEVICE int stateFloats(const Recurrence& p) { return p.valueHeads * p.valueSize * p.keyWidth; }
DEVICE float* stateOf(const Recurrence& p, const Span& span) { return p.states + span.sequence * p.sequenceFloats; }
DEVICE float* ringRow(const Recurrence& p, const Span& span, int position) {
  return stateOf(p, span) + stateFloats(p) + position % (p.taps - 1 + maxDraftTokens) * ringWidth(p);
}

DEVICE float inputAt(const Recurrence& p, const Span& span, int position, int i) {
  if (position < span.start) return position < 0 ? 0 : load(ringRow(p, span, position) + i);
  const Product& from = i < p.channels ? p.qkv : i < p.channels + p.valueHeads ? p.a : p.b;
  return load(from.sums + (span.row + position - span.start) * from.outputs + (i < p.channels ? i : (i - p.channels) % p.valueHeads));
}

// convolvedRow has the padded queries and keys, each value head's decay and β, and the values. The step's own tokens
// come first, and then maxDraftTokens rows for each span.
DEVICE float* convolvedRow(const Recurrence& p, int index, const Span& span, int position) {
  int row = position >= span.start ? span.row + position - span.start : p.qkv.rows + index * maxDraftTokens + position - span.committedBefore;
  return p.convolved + (int64_t)row * p.convolvedWidth;
}

// Each warp handles a head (x) of a row of convolved (y).
KERNEL(convolve, Recurrence, 32 * taskWarps, 1) {
  int head = warpTask(), earlier = blockIdx.y - p.qkv.rows, keyHeads = 2 * p.keyHeads;
  int index = earlier < 0 ? load(&p.tokens[blockIdx.y].span) : earlier / maxDraftTokens;
  Span span = load(p.spans + index);
  int position = earlier < 0 ? load(&p.tokens[blockIdx.y].position) : span.committedBefore + earlier % maxDraftTokens;
  if (head >= keyHeads + p.valueHeads || (earlier >= 0 && position >= span.start)) return;
  auto channel = [&](int i) {
    float sum = 0;
#pragma unroll 4
    for (int tap = 0; tap < p.taps; tap++) sum += load(p.convolution + i * p.taps + tap) * inputAt(p, span, position + tap + 1 - p.taps, i);
    return sum * sigmoid(sum);
  };
  float* row = convolvedRow(p, index, span, position);

  if (head < keyHeads) {
    float *to = row + head * p.keyWidth, squares = 0;
#pragma unroll 1
    for (int i = laneIndex(); i < p.keyWidth; i += 32) {
      float x = i < p.keySize ? channel(head * p.keySize + i) : 0;
      store(to + i, x), squares += x * x;
    }
    float factor = 1 / sqrtf(warpSum(squares) + p.unitEpsilon);
#pragma unroll 1
    for (int i = laneIndex(); i < p.keyWidth; i += 32) store(to + i, load(to + i) * factor);
    return;
  }
  head -= keyHeads, row += keyHeads * p.keyWidth;
#pragma unroll 1
  for (int i = head * p.valueSize + laneIndex(); i < (head + 1) * p.valueSize; i += 32) store(row + 2 * p.valueHeads + i, channel(keyHeads * p.keySize + i));
  // The first head also clears the padding of the results.
#pragma unroll 1
  for (int i = p.valueHeads * p.valueSize + laneIndex(); head == 0 && earlier < 0 && i < p.resultWidth; i += 32) store(p.results + blockIdx.y * p.resultWidth + i, 0.f);
  if (laneIndex() > 0) return;
  float a = inputAt(p, span, position, p.channels + head) + load(p.dtBias + head), b = inputAt(p, span, position, p.channels + p.valueHeads + head);
  float softplus = fmaxf(a, 0) + log1pf(expf(-fabsf(a)));
  store((float2*)row + head, make_float2(expf(-expf(load(p.aLog + head)) * softplus), sigmoid(b)));
}

// The columns of a head's matrix are independent, so a few lanes keep one (x) of a span (y) in their registers for
// all its tokens, each lane laneKeys of its rows. The next token is loaded while this one is computed.
KERNEL(recur, Recurrence, 32 * taskWarps, 2) {
  constexpr int fours = laneKeys / 4;
  Span span = load(p.spans + blockIdx.y);
  int thread = blockIdx.x * blockDim.x + threadIdx.x, lanes = p.keyWidth / laneKeys, columns = p.valueHeads * p.valueSize;
  int column = min(thread / lanes, columns - 1), head = column / p.valueSize, end = span.start + span.count;
  bool real = thread / lanes < columns;

#pragma unroll 1
  for (int position = max(span.committed + 1 - p.taps, span.start); position < end; position++) {
#pragma unroll 1
    for (int i = thread; i < ringWidth(p); i += gridDim.x * blockDim.x) store(ringRow(p, span, position) + i, inputAt(p, span, position, i));
  }

  float4 s[fours];
  float* state = stateOf(p, span) + column * p.keyWidth + 4 * (thread % lanes);
#pragma unroll
  for (int i = 0; i < fours; i++) s[i] = span.committedBefore ? load4(state + 4 * lanes * i) : splat(0);

  struct {
    float4 q[fours], k[fours];
    float2 rates;
    float v;
  } next;
  int firstKey = head / (p.valueHeads / p.keyHeads) * p.keyWidth + 4 * (thread % lanes), keys = p.keyHeads * p.keyWidth;
  auto fetch = [&](int position) {
    const float* row = convolvedRow(p, blockIdx.y, span, position);
#pragma unroll
    for (int i = 0; i < fours; i++) next.q[i] = load4(row + firstKey + 4 * lanes * i), next.k[i] = load4(row + keys + firstKey + 4 * lanes * i);
    next.rates = load((const float2*)(row + 2 * keys) + head), next.v = load(row + 2 * keys + 2 * p.valueHeads + column);
  };
  auto times = [&](const float4(&x)[fours]) {
    float4 sums = splat(0);
#pragma unroll
    for (int i = 0; i < fours; i++) sums = sums + s[i] * x[i];
    float sum = (sums.x + sums.y) + (sums.z + sums.w);
#pragma unroll 1
    for (int distance = 1; distance < lanes; distance *= 2) sum += __shfl_xor_sync(allLanes, sum, distance);
    return sum;
  };

  float scale = 1 / sqrtf(p.keySize);
  fetch(span.committedBefore);
#pragma unroll 1
  for (int position = span.committedBefore; position < end; position++) {
    auto now = next;
    fetch(min(position + 1, end - 1));
    float decay = now.rates.x, change = now.rates.y * (now.v - decay * times(now.k));
#pragma unroll
    for (int i = 0; i < fours; i++) s[i] = s[i] * decay + now.k[i] * change;
    float y = times(now.q) * scale;
    if (real && thread % lanes == 0 && position >= span.start) store(p.results + (span.row + position - span.start) * p.resultWidth + column, y);
    if (real && position + 1 == span.committed) {
#pragma unroll
      for (int i = 0; i < fours; i++) store4(state + 4 * lanes * i, s[i]);
    }
  }
}
