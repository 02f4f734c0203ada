//go:build !amd64

package matmul

const (
	hasKernels  = false
	unsupported = "matmul: Solve needs Supports"
)

func quantize(*activations, *float32, int, int)                               { panic(unsupported) }
func multiplyQ4x8(*[tileRows][columns]float32, *byte, *activations, int, int) { panic(unsupported) }
func multiplyQ8(*[tileRows][columns]float32, *byte, *activations, int, int)   { panic(unsupported) }
