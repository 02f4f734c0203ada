// Package engine is the exl engine's plugin. It runs EXL3 and plain safetensors checkpoints with Tacho's own forward
// pass, in process, under the scheduler in package sched.
//
// Start at [Plugin]. A load has three stages: inspect reads the small files, prepare does every check that needs no
// memory, and prepared.Load sizes the KV cache and loads the weights, with loadOnCPU or loadOnGPUs.
//
// The work is done in the packages beside this one:
//
//   - exl3 defines the format, checkpoint reads and writes it, and tokenizer loads the vocabulary.
//   - cpu and cuda run a model. They share kv for the cache and mtp for drafting.
//   - kernel and deltanet are the arithmetic on a CPU.
//   - quantize, ldlq and viterbi quantize a model, a matrix and a tile.
package engine
