package engine

import (
	"context"
	"fmt"
	"runtime/debug"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/plugins/exl/internal/cpu"
	"github.com/tacho/tacho/plugins/exl/internal/kv"
	"github.com/tacho/tacho/plugins/internal/bandwidth"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/sdk"
)

func loadOnCPU(ctx context.Context, r sdk.OpenRequest, sources []source, config cpu.Config) (l loaded, err error) {
	spec := r.Model
	var weights int64
	var needs []kv.Needs
	for _, s := range sources {
		needs = append(needs, cpu.Needs(s.Model, config.KVBits))
	}
	free := native.FreeRAM()
	if l.sizes, err = fitMTP(spec.Draft, sources[0].Model, func() (native.Sizes, error) {
		weights = 0
		for _, s := range sources {
			weights += s.weights.Bytes()
		}
		if weights > free {
			return native.Sizes{}, sdk.Errorf(sdk.Invalid, "%s: the weights need %d MB of memory, and %d MB are free", sources[0].Dir, weights>>20, free>>20)
		}
		return fit(spec, sources[0], cacheBytes(needs...), free-weights)
	}); err != nil {
		return l, err
	}
	plans := kv.Plans(l.sizes, needs...)
	l.device, l.ram = fmt.Sprintf("CPU (%s)", config.Kernels.Label), sdk.Some(weights+kv.Bytes(plans))
	speed := bandwidth.CPU().Speed(r.Dir, l.ram.Or(0))

	// Reading the tokenizer and the weights leaves much garbage.
	defer debug.FreeOSMemory()
	var models []*cpu.Model
	l.free = func() {
		for _, m := range models {
			m.Close()
		}
	}
	for i, s := range sources {
		config.Sequences, config.KVTokens, config.Window = plans[i].Sequences, plans[i].Tokens, plans[i].Window
		m, err := cpu.Load(ctx, s.Model, s.weights, config)
		if err != nil {
			l.free()
			return l, err
		}
		models, l.models = append(models, m), append(l.models, m)
		hclog.Default().Info("loaded", "file", s.Dir, "kv_tokens", m.Limits().Capacity, "sequences", config.Sequences)
	}
	l.bandwidth = models[0].Meter(speed)
	return l, nil
}
