// Package cuda runs a model on NVIDIA GPUs, as a [sched.Model]. Like package cpu, it follows the description from
// package model. Start at [Model.Step].
//
// kernels/ has the CUDA source and its committed PTX, which make generate rebuilds. Package driver binds libcuda.
// emulator/ is a libcuda for tests that runs the kernels on the CPU. Kernels must reach memory only through load, store
// and Shared, so that the emulator can check every access.
//
// # Loading
//
// [Demand.Place] is a pure function that splits the layers into a [Stage] for each card. [Load] then runs one layer of
// each kind as a small model on both the card and the CPU, and refuses a card whose results differ.
//
// # Steps
//
// A step is a series of segments. A segment is the work that one card does without the host, so it ends where the next
// card begins or where experts run on the CPU. For decode steps, each segment is captured as one CUDA graph.
//
// A step's launches depend only on its numbers of tokens and sequences. Experts are chosen on the card, and positions,
// RoPE angles and page tables arrive in one copy. So the same graph can be replayed for any sequences.
//
// # Weights
//
// Every EXL3 rate has the same layout. Each lane of a warp gets a quarter of a tile's ring of bits, and decodes it with
// fixed shifts straight into the operands of mma. See kernels/unit.cuh.
package cuda
