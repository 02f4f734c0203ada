//go:build !amd64

package matmul

func available() []kernels { return nil }

func quantize(*activations, *float32, int, int) { panic("matmul: Solve needs Supports") }
