//go:build !amd64

package attention

const (
	hasKernels  = false
	unsupported = "attention: Solve needs Supports"
)

func scanMask(*uint64, *uint16, int)                           { panic(unsupported) }
func gather(*float32, *uint16, *int32, int, int, int)          { panic(unsupported) }
func score(_, _, _ *float32, _, _ int)                         { panic(unsupported) }
func weigh(*float32, int, *state)                              { panic(unsupported) }
func accumulate(_, _, _ *float32, _, _ int, _ *[block]float32) { panic(unsupported) }
