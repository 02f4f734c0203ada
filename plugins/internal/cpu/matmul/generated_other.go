//go:build !amd64

package matmul

import "github.com/tacho/tacho/plugins/internal/cpu/isa"

var generated map[isa.Set]map[string]routines
