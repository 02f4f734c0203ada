// A mixture of experts, all on the card: route, group and dispatch come before the products, and mix after them.
#pragma once
#include "top.cuh"
#include "transform.cuh"

// A warp chooses a token's experts. The router's sums serve as scratch.
KERNEL(route, Routing, 32 * taskWarps, 1) {
  int token = warpTask();
  if (token >= p.router.rows) return;
  float* scores = p.router.sums + token * p.router.outputs;
#pragma unroll 1
  for (int block = 0; block < p.router.outputs / blockSize; block++) store4(scores + laneColumn(block), takeOutputs(p.router, token, block));
  __syncwarp();
  auto each = [&](auto visit) {
#pragma unroll 4
    for (int i = laneIndex(); i < p.expertCount; i += 32) visit(i, load(scores + i));
  };
  float most = -3.402823466e38f, total = 0;
  each([&](int, float logit) { most = fmaxf(most, logit); });
  most = warpMax(most);
  each([&](int, float logit) { total += expf(logit - most); });
  total = warpSum(total);
  each([&](int i, float logit) { store(scores + i, p.sigmoid ? sigmoid(logit) : expf(logit - most) / total); });
  __syncwarp();

  Choice* choices = p.routes.choices + token * p.routes.active;
  uint64_t last = ~0ull;
  float sum = 0;
#pragma unroll 1
  for (int k = 0; k < p.routes.active; k++) {
    uint64_t best = 0;
    each([&](int i, float score) {
      // Even a NaN gets a key, so that a choice is always an expert.
      uint64_t key = keyOf(fmaxf(score + (p.choiceBias ? load(p.choiceBias + i) : 0), -3.402823466e38f), i);
      if (key < last && key > best) best = key;
    });
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
      uint64_t other = __shfl_xor_sync(allLanes, best, distance);
      if (other > best) best = other;
    }
    int expert = ~(uint32_t)(last = best);
    float score = load(scores + expert);
    sum += score;
    if (laneIndex() == k % 32) store(choices + k, Choice{expert, 0, score * (p.expertScales ? load(p.expertScales + expert) : 1)});
  }
  float factor = p.normalize ? p.scale / (sum + 1e-20f) : p.scale;
#pragma unroll 1
  for (int k = laneIndex(); k < p.routes.active; k += 32) store(&choices[k].weight, load(&choices[k].weight) * factor);
}

// claim is an exclusive prefix sum of the lanes' counts, starting at `total`, which it then advances.
DEVICE int claim(int& total, int count) {
  int sum = count;
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    int earlier = __shfl_sync(allLanes, sum, max(laneIndex() - distance, 0));
    if (laneIndex() >= distance) sum += earlier;
  }
  int first = total + sum - count;
  total += __shfl_sync(allLanes, sum, 31);
  return first;
}

// One block gives the choices rows, those of an expert together, and cuts them into groups. Their order within an
// expert varies from run to run, but a row's result does not depend on its place.
KERNEL(group, Routing, groupThreads, 1) {
  Choice* choices = p.routes.choices;
  int count = p.router.rows * p.routes.active;
#pragma unroll 1
  for (int i = threadIdx.x; i < p.expertCount; i += groupThreads) store(p.counts + i, 0);
#pragma unroll 1
  for (int i = threadIdx.x; i < p.groupCount; i += groupThreads) store(p.groups + i, Group{});
  __syncthreads();
#pragma unroll 1
  for (int i = threadIdx.x; i < count; i += groupThreads) store(&choices[i].row, takeNumber(p.counts + load(&choices[i].expert)));
  __syncthreads();
  int rows = 0, groups = 0;
#pragma unroll 1
  for (int expert = laneIndex(); warpIndex() == 0 && expert - laneIndex() < p.expertCount; expert += 32) {
    int mine = expert < p.expertCount ? load(p.counts + expert) : 0;
    int first = claim(rows, mine), at = claim(groups, (mine + p.groupRows - 1) / p.groupRows);
    if (mine) store(p.counts + expert, first);
#pragma unroll 1
    for (int i = 0; i < mine; i += p.groupRows) store(p.groups + at++, Group{expert, first + i, min(p.groupRows, mine - i)});
  }
  __syncthreads();
#pragma unroll 1
  for (int i = threadIdx.x; i < count; i += groupThreads) store(&choices[i].row, load(&choices[i].row) + load(p.counts + load(&choices[i].expert)));
}

// Each warp handles a block of one of the routes (x) of a token (y). Each matrix transforms its inputs in its own way.
KERNEL(dispatch, Dispatch, 32 * taskWarps, 1) {
  int blocks = p.gate.inputs / blockSize, block = warpTask() % blocks;
  if (warpTask() >= blocks * p.routes.active) return;
  Route route(p.routes, blockIdx.y, warpTask() / blocks);
  float4 x = load4(p.normed + blockIdx.y * p.gate.inputs + laneColumn(block));
  putInputs(route.through(p.gate, gateRole), route.row, block, x);
  putInputs(route.through(p.up, upRole), route.row, block, x);
}

// Each block handles a token. A thread reads back only what it stored itself.
KERNEL(mix, Mixing, 1024, 1) {
  __shared__ Shared<float, 32> expertSums, sharedSums;
  int token = blockIdx.x, blocks = p.width / blockSize, warps = blockDim.x / 32;
  float *mixed = p.mixed + token * p.width, expertSquares = 0, sharedSquares = 0;
#pragma unroll 1
  for (int block = warpIndex(); block < blocks; block += warps) {
    float4 sum = p.routes.choices ? splat(0) : load4(mixed + laneColumn(block));
#pragma unroll 1
    for (int k = 0; k < p.routes.active; k++) {
      Route route(p.routes, token, k);
      sum = sum + takeOutputs(route.through(p.down, downRole), route.row, block) * route.weight;
    }
    store4(mixed + laneColumn(block), sum);
    expertSquares += sumOfSquares(sum);
    if (p.sharedNorm) sharedSquares += sumOfSquares(takeOutputs(p.shared, token, block));
  }
  if (!p.expertNorm && !p.shared.rows) return;

  float expertFactor = p.expertNorm ? normFactor(expertSums, expertSquares, p.size, p.epsilon) : 1;
  float sharedFactor = p.sharedNorm ? normFactor(sharedSums, sharedSquares, p.size, p.epsilon) : 1;
  if (p.sharedGate.rows) sharedFactor *= sigmoid(__shfl_sync(allLanes, takeOutputs(p.sharedGate, token, 0).x, 0));
#pragma unroll 1
  for (int block = warpIndex(); block < blocks; block += warps) {
    auto weighed = [&](float4 x, const float* norm) { return norm ? x * load4(norm + laneColumn(block)) : x; };
    float4 sum = weighed(load4(mixed + laneColumn(block)) * expertFactor, p.expertNorm);
    if (p.shared.rows) sum = sum + weighed(takeOutputs(p.shared, token, block) * sharedFactor, p.sharedNorm);
    store4(mixed + laneColumn(block), sum);
  }
}
