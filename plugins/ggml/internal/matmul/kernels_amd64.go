package matmul

import "golang.org/x/sys/cpu"

func available() (sets []kernels) {
	// Every processor with AVX2 and FMA also has F16C.
	if !cpu.X86.HasAVX2 || !cpu.X86.HasFMA {
		return nil
	}
	if cpu.X86.HasAVX512BW && cpu.X86.HasAVX512VNNI {
		sets = append(sets, kernels{16, [...]kernel{Q4x8: multiplyQ4x8Wide, Q8: multiplyQ8Wide}})
	}
	return append(sets, kernels{8, [...]kernel{Q4x8: multiplyQ4x8, Q8: multiplyQ8}})
}

// quantize rounds a row's blocks into every stride-th entry of dst.
//
//go:noescape
func quantize(dst *activations, src *float32, blocks, stride int)

func multiplyQ4x8(sums *float32, weights *byte, tile *activations, blocks, rows int)
func multiplyQ8(sums *float32, weights *byte, tile *activations, blocks, rows int)
func multiplyQ4x8Wide(sums *float32, weights *byte, tile *activations, blocks, rows int)
func multiplyQ8Wide(sums *float32, weights *byte, tile *activations, blocks, rows int)
