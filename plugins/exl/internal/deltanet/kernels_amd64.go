package deltanet

import "github.com/tacho/tacho/plugins/internal/cpu/isa"

func kernelsFor(set isa.Set) kernels {
	switch set {
	case isa.Go:
		return kernels{}
	case isa.AVX512:
		return kernelsAVX512
	}
	return kernelsAVX2
}
