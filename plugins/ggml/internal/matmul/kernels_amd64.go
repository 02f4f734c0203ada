package matmul

import "golang.org/x/sys/cpu"

// Every processor with AVX2 and FMA also has F16C.
var hasKernels = cpu.X86.HasAVX2 && cpu.X86.HasFMA

// quantize rounds a row's blocks into every stride-th entry of dst.
//
//go:noescape
func quantize(dst *activations, src *float32, blocks, stride int)

// multiplyQ4x8 adds to sums the products of a tile's rows with eight columns.
//
//go:noescape
func multiplyQ4x8(sums *[tileRows][columns]float32, weights *byte, tile *activations, blocks, rows int)

// multiplyQ8 is multiplyQ4x8 for the other format.
//
//go:noescape
func multiplyQ8(sums *[tileRows][columns]float32, weights *byte, tile *activations, blocks, rows int)
