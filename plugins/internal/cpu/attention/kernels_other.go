//go:build !amd64

package attention

import "github.com/tacho/tacho/plugins/internal/cpu/isa"

func kernelsFor(isa.Set) *kernels { return &plain }
