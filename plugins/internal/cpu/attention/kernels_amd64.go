package attention

import "github.com/tacho/tacho/plugins/internal/cpu/isa"

func kernelsFor(set isa.Set) *kernels {
	switch set {
	case isa.Go:
		return &plain
	case isa.AVX512:
		return &kernelsAVX512
	default:
		return &kernelsAVX2
	}
}
