package engine

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/cuda"
	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/exl/internal/kv"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/sdk"
)

// minUsefulContext is the shortest context worth serving, unless the config asks for less.
const minUsefulContext = 512

// arrangement plans where a model and its draft model go on a set of GPUs. It allocates nothing on them.
type arrangement struct {
	sources     []source
	inventories []*cuda.Inventory
	needs       []kv.Needs
	// processors is the largest number of multiprocessors on any of the GPUs.
	processors int
	budgets    []cuda.Budget

	// arrange fills these in.
	placements []cuda.Placement
	sizes      native.Sizes
}

func newArrangement(sources []source, kvBits int) (*arrangement, error) {
	a := &arrangement{sources: sources}
	for _, s := range sources {
		inventory, err := cuda.NewInventory(s.Model, s.weights)
		if err != nil {
			return nil, err
		}
		a.inventories, a.needs = append(a.inventories, inventory), append(a.needs, cuda.Needs(s.Model, kvBits))
	}
	return a, nil
}

func (a *arrangement) addCard(ordinal int, card driver.Card, free int64) {
	a.budgets, a.processors = append(a.budgets, cuda.Budget{Ordinal: ordinal, Free: max(free-cuda.Headroom, 0)}), max(a.processors, card.Processors)
}

// arrange places the layers so that the configured KV cache fits, or else one full context. If memory is short, it
// first moves experts to the CPU, then runs fewer requests at once, since each may need a sliding window or a recurrent
// state, and last shortens the context.
func (a *arrangement) arrange(spec sdk.ModelSpec) error {
	_, err := fitMTP(spec.Draft, a.sources[0].Model, func() (native.Sizes, error) {
		err := a.arrangeOnce(spec)
		return a.sizes, err
	})
	return err
}

func (a *arrangement) arrangeOnce(spec sdk.ModelSpec) error {
	least := native.WantedSizes(spec, a.sources[0].Model.TrainedContext)
	least.KVTokens = native.KVTokens(spec, least.Context)
	for parallel := least.Parallel; !a.place(least); {
		switch {
		case least.KVTokens == 0:
			return a.tooLarge()
		case spec.Parallel == 0 && least.Parallel > 1:
			least.Parallel /= 2
		default:
			least.KVTokens /= 2
			least.Context, least.Parallel = min(least.Context, least.KVTokens), parallel
		}
	}
	if spec.KVTokens == 0 && least.Context >= minUsefulContext {
		// Pin the context, since a cache of default size may take only half of the free memory, and this one may need more.
		spec.Context = cmp.Or(spec.Context, least.Context)
	}
	// fit takes a single figure for free memory, so it gets the sum over the GPUs. A cache's size is scaled to match:
	// it takes the same fraction of that sum as it does on the fullest GPU.
	weights, free := a.bytes(native.Sizes{}), int64(0)
	for _, budget := range a.budgets {
		if bytes, used := weights[budget.Ordinal]; used {
			free += budget.Free - bytes
		}
	}
	var err error
	a.sizes, err = fit(spec, a.sources[0], func(sizes native.Sizes) (most int64) {
		all := a.bytes(sizes)
		for _, budget := range a.budgets {
			left := float64(max(budget.Free-weights[budget.Ordinal], 1))
			most = max(most, int64(min(float64(all[budget.Ordinal]-weights[budget.Ordinal])*(float64(max(free, 1))/left), math.MaxInt64/2)))
		}
		return most
	}, free)
	if err != nil {
		return fmt.Errorf("out of memory: %w", err)
	}
	return nil
}

// plans sizes each model's KV cache. Zero sizes give empty caches, which leaves only the weights to count.
func (a *arrangement) plans(sizes native.Sizes) []kv.Plan {
	if sizes.KVTokens > 0 {
		return kv.Plans(sizes, a.needs...)
	}
	plans := make([]kv.Plan, len(a.needs))
	for i := range plans {
		plans[i].Needs = a.needs[i]
	}
	return plans
}

// place tries to place the models with caches of the given sizes. A draft model takes many small steps, so it goes
// whole on the GPU with the most free memory.
func (a *arrangement) place(sizes native.Sizes) (fits bool) {
	a.placements = make([]cuda.Placement, len(a.sources))
	budgets, plans := slices.Clone(a.budgets), a.plans(sizes)
	if len(a.sources) > 1 {
		largest := slices.Index(budgets, slices.MaxFunc(budgets, func(a, b cuda.Budget) int { return cmp.Compare(a.Free, b.Free) }))
		demand := a.inventories[1].Demand(plans[1], a.processors)
		if a.placements[1], fits = demand.Place(budgets[largest:][:1]); !fits {
			return false
		}
		budgets[largest].Free -= demand.Bytes(a.placements[1].Stages[0], a.placements[1].OnCPU)
	}
	a.placements[0], fits = a.inventories[0].Demand(plans[0], a.processors).Place(budgets)
	return fits
}

// bytes returns the VRAM that the models take with caches of the given sizes, by GPU ordinal.
func (a *arrangement) bytes(sizes native.Sizes) map[int]int64 {
	bytes := map[int]int64{}
	for i, plan := range a.plans(sizes) {
		demand := a.inventories[i].Demand(plan, a.processors)
		for _, stage := range a.placements[i].Stages {
			bytes[stage.Ordinal] += demand.Bytes(stage, a.placements[i].OnCPU)
		}
	}
	return bytes
}

func (a *arrangement) ram() (bytes int64) {
	for i, inventory := range a.inventories {
		bytes += inventory.RAM(a.placements[i])
	}
	return bytes + a.plans(a.sizes)[0].PendingBytes()
}

func (a *arrangement) tooLarge() error {
	var needed, free int64
	for i, plan := range a.plans(native.Sizes{}) {
		demand := a.inventories[i].Demand(plan, a.processors)
		needed += demand.Workspace
		for _, layer := range demand.Layers {
			needed += layer.Bytes
		}
	}
	for _, budget := range a.budgets {
		free += budget.Free
	}
	if len(a.budgets) > 1 && needed <= free {
		return sdk.Errorf(sdk.Invalid, "out of memory: the weights need %d MB, which cannot be split by layer over the %d MB that are free", needed>>20, free>>20)
	}
	return sdk.Errorf(sdk.Invalid, "out of memory: the weights need %d MB, and %d MB are free", needed>>20, free>>20)
}
