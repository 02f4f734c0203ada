// The forward pass. build.sh compiles this to PTX, and the emulator compiles it as plain C++.
#include "attention.cuh"
#include "between.cuh"
#include "deltanet.cuh"
#include "experts.cuh"
#include "fused.cuh"
#include "gemm.cuh"
#include "top.cuh"
