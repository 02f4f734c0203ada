// The forward pass. build.sh compiles this to PTX, and the emulator compiles it as plain C++.
#include "attention.cuh"
#include "between.cuh"
#include "fused.cuh"
#include "gemm.cuh"
#include "top.cuh"
