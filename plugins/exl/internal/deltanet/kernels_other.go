//go:build !amd64

package deltanet

import "github.com/tacho/tacho/plugins/internal/cpu/isa"

func kernelsFor(isa.Set) kernels { return kernels{} }
