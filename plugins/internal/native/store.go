package native

import (
	"math"

	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
	"github.com/tacho/tacho/sdk"
)

// defaultRAM is the default budget for snapshots. It follows the memory that is free at the time, so that several
// models cannot each count on the same memory.
func defaultRAM(free, held int64) int64 {
	if free == math.MaxInt64 {
		return 1 << 30
	}
	return min((free+held)/4, 8<<30)
}

// Store returns the RAM and disk budgets for a model's prefix cache.
func Store(cache sdk.Cache, model prefix.Identity) prefix.Config {
	var config prefix.Config
	if ram, set := cache.RAM.Get(); !set {
		config.RAM = func(held int64) int64 { return defaultRAM(FreeRAM(), held) }
	} else if ram > 0 {
		config.RAM = func(int64) int64 { return ram }
	}
	config.Disk, config.Dir, config.Model = cache.Disk, cache.Dir, model
	return config
}
