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

// shortestContext is the least that is of use, unless it is asked for.
const shortestContext = 512

// arrangement works out where a model and its draft model go on some cards. It allocates nothing there.
type arrangement struct {
	sources []source
	surveys []*cuda.Survey
	needs   []kv.Needs
	// processors is the most that a card has.
	processors int
	rooms      []cuda.Room

	// These are what arrange finds.
	placements []cuda.Placement
	sizes      native.Sizes
}

func newArrangement(sources []source, kvBits int) (*arrangement, error) {
	a := &arrangement{sources: sources}
	for _, s := range sources {
		survey, err := cuda.NewSurvey(s.Model, s.weights)
		if err != nil {
			return nil, err
		}
		a.surveys, a.needs = append(a.surveys, survey), append(a.needs, cuda.Needs(s.Model, kvBits))
	}
	return a, nil
}

func (a *arrangement) addCard(ordinal int, card driver.Card, free int64) {
	a.rooms, a.processors = append(a.rooms, cuda.Room{Ordinal: ordinal, Free: max(free-cuda.Spare, 0)}), max(a.processors, card.Processors)
}

// arrange leaves room for the cache that was set, or for one whole context. What gives way to that is first the experts,
// then the requests that run at once, as each may have a window or a state, and then the context.
func (a *arrangement) arrange(spec sdk.ModelSpec) error {
	_, err := fitMTP(spec.Draft, a.sources[0].Model, func() (native.Sizes, error) {
		err := a.arrangeAsItIs(spec)
		return a.sizes, err
	})
	return err
}

func (a *arrangement) arrangeAsItIs(spec sdk.ModelSpec) error {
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
	if spec.KVTokens == 0 && least.Context >= shortestContext {
		// This much may take more than the half of the free memory that a default cache gets.
		spec.Context = cmp.Or(spec.Context, least.Context)
	}
	// fit knows one amount of free memory. It is told the sum of the cards', and that a cache takes the same fraction
	// of that as it does on the fullest card.
	weights, free := a.bytes(native.Sizes{}), int64(0)
	for _, room := range a.rooms {
		if bytes, used := weights[room.Ordinal]; used {
			free += room.Free - bytes
		}
	}
	var err error
	a.sizes, err = fit(spec, a.sources[0], func(sizes native.Sizes) (most int64) {
		all := a.bytes(sizes)
		for _, room := range a.rooms {
			left := float64(max(room.Free-weights[room.Ordinal], 1))
			most = max(most, int64(min(float64(all[room.Ordinal]-weights[room.Ordinal])*(float64(max(free, 1))/left), math.MaxInt64/2)))
		}
		return most
	}, free)
	if err != nil {
		return fmt.Errorf("out of memory: %w", err)
	}
	return nil
}

// plans gives no caches for the zero sizes.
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

// place puts a draft model whole on the roomiest card, as it takes many small steps.
func (a *arrangement) place(sizes native.Sizes) (fits bool) {
	a.placements = make([]cuda.Placement, len(a.sources))
	rooms, plans := slices.Clone(a.rooms), a.plans(sizes)
	if len(a.sources) > 1 {
		roomiest := slices.Index(rooms, slices.MaxFunc(rooms, func(a, b cuda.Room) int { return cmp.Compare(a.Free, b.Free) }))
		demand := a.surveys[1].Demand(plans[1], a.processors)
		if a.placements[1], fits = demand.Place(rooms[roomiest:][:1]); !fits {
			return false
		}
		rooms[roomiest].Free -= demand.Bytes(a.placements[1].Shares[0], a.placements[1].OnCPU)
	}
	a.placements[0], fits = a.surveys[0].Demand(plans[0], a.processors).Place(rooms)
	return fits
}

// bytes is what the models take with caches of those sizes, by the number of each card that they use.
func (a *arrangement) bytes(sizes native.Sizes) map[int]int64 {
	bytes := map[int]int64{}
	for i, plan := range a.plans(sizes) {
		demand := a.surveys[i].Demand(plan, a.processors)
		for _, share := range a.placements[i].Shares {
			bytes[share.Ordinal] += demand.Bytes(share, a.placements[i].OnCPU)
		}
	}
	return bytes
}

func (a *arrangement) ram() (bytes int64) {
	for i, survey := range a.surveys {
		bytes += survey.RAM(a.placements[i])
	}
	return bytes + a.plans(a.sizes)[0].HeldBytes()
}

func (a *arrangement) tooLarge() error {
	var needed, free int64
	for i, plan := range a.plans(native.Sizes{}) {
		demand := a.surveys[i].Demand(plan, a.processors)
		needed += demand.Workspace
		for _, layer := range demand.Layers {
			needed += layer.Bytes
		}
	}
	for _, room := range a.rooms {
		free += room.Free
	}
	if len(a.rooms) > 1 && needed <= free {
		return sdk.Errorf(sdk.Invalid, "out of memory: the weights need %d MB, which cannot be split by layer over the %d MB that are free", needed>>20, free>>20)
	}
	return sdk.Errorf(sdk.Invalid, "out of memory: the weights need %d MB, and %d MB are free", needed>>20, free>>20)
}
