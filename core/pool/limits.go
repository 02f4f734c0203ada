package pool

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/pbnjay/memory"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/sdk"
)

// limits bound the loaded models.
type limits struct {
	// maxLoaded is 0 for no limit.
	maxLoaded int
	// ram and vram are the operator's budgets. Engines see only the machine's memory and not these, so a model shrinks
	// to fit them only through a limit on its KV cache.
	ram, vram  sdk.Opt[int64]
	machineRAM int64
	// singleModel is set if the config has one model. That may be larger than the machine's RAM, and run from disk.
	singleModel bool
}

func newLimits(c *config.Config) limits {
	total := memory.TotalMemory()
	if limit, err := memlimit.FromCgroup(); err == nil {
		total = min(total, limit)
	}
	budget := func(b *config.Bytes) sdk.Opt[int64] {
		if b == nil {
			return sdk.Opt[int64]{}
		}
		return sdk.Some(int64(*b))
	}
	// A tenth is left to the system and the server.
	return limits{c.MaxLoaded, budget(c.Memory.RAM), budget(c.Memory.VRAM), int64(total / 10 * 9), len(c.Models) == 1}
}

func (l limits) ramBudget() int64 { return l.ram.Or(l.machineRAM) }

// vramBudget returns the VRAM budget of s, and those of the others that share it. If the operator set none, it is the
// capacity that engines on the same GPUs have measured, and is unknown until one has.
func (l limits) vramBudget(s *modelState, others []*modelState) (sdk.Opt[int64], []*modelState) {
	if l.vram.IsSet() {
		return l.vram, others
	}
	var budget sdk.Opt[int64]
	others = filter(others, s.sharesGPU)
	for _, o := range others {
		if o.vramCapacity > budget.Or(0) {
			budget = sdk.Some(o.vramCapacity)
		}
	}
	return budget, others
}

// wholeVRAMBudget adds up the budgets of GPUs that share no model.
func (l limits) wholeVRAMBudget(states []*modelState) sdk.Opt[int64] {
	var (
		budget  sdk.Opt[int64]
		counted []*modelState
	)
	for _, s := range slices.SortedFunc(slices.Values(states), func(a, b *modelState) int { return cmp.Compare(b.vramCapacity, a.vramCapacity) }) {
		if s.vramCapacity > 0 && !slices.ContainsFunc(counted, s.sharesGPU) {
			budget, counted = sdk.Some(budget.Or(0)+s.vramCapacity), append(counted, s)
		}
	}
	return l.vram.Else(budget)
}

// sharesGPU reports whether two models may be on the same GPU. A model that names no device counts as on all of them.
func (s *modelState) sharesGPU(other *modelState) bool {
	return len(s.devices) == 0 || len(other.devices) == 0 || slices.ContainsFunc(s.devices, func(a string) bool {
		return slices.ContainsFunc(other.devices, func(b string) bool { return maybeSameGPU(a, b) })
	})
}

// maybeSameGPU reports whether two device names may mean one GPU. Vulkan drives the same cards as the other backends,
// but numbers them differently.
func maybeSameGPU(a, b string) bool {
	return a == b || a != "cpu" && b != "cpu" && strings.HasPrefix(a, "vulkan:") != strings.HasPrefix(b, "vulkan:")
}

func (s *modelState) competesForGPU(other *modelState) bool {
	return s.held.vram > 0 && other.held.vram > 0 && s.sharesGPU(other)
}

// expect returns what a model takes with no limit on its KV cache.
func (l limits) expect(s *modelState, others []*modelState) footprint {
	expected, used := s.usedWith(0).Or(s.wanted), s.usedWith(0).Or(footprint{})
	// When the KV cache has no configured size, an engine gives it at most half of the memory that the weights leave. A
	// smaller measurement from a time when memory was short does not lower the estimate.
	adapt := func(expected *int64, wanted, least, used, budget int64) {
		if halfway := (least + budget) / 2; wanted > halfway {
			*expected = max(halfway, least, used)
		}
	}
	if !l.ram.IsSet() {
		adapt(&expected.ram, s.wanted.ram, s.least.ram, used.ram, l.machineRAM)
	}
	if budget, _ := l.vramBudget(s, others); budget.IsSet() && !l.vram.IsSet() {
		adapt(&expected.vram, s.wanted.vram, s.least.vram, used.vram, budget.Or(0))
	}
	return expected
}

// needsEviction reports whether s does not fit beside the others, and unloading some of them would help.
func (l limits) needsEviction(s *modelState, others []*modelState) bool {
	over := func(others []*modelState, budget int64, of func(footprint) int64) bool {
		movable := filter(others, func(o *modelState) bool { return !o.staysPinned() })
		return of(s.held) > 0 && of(s.held)+of(sum(others)) > budget && of(sum(movable)) > 0
	}
	vram, onSameGPU := l.vramBudget(s, others)
	return l.maxLoaded > 0 && len(others) >= l.maxLoaded ||
		over(others, l.ramBudget(), func(f footprint) int64 { return f.ram }) ||
		vram.IsSet() && over(onSameGPU, vram.Or(0), func(f footprint) int64 { return f.vram })
}

// capacityError reports a load that the limits forbid.
type capacityError struct{ error }

// checkCapacity returns an error if s would not fit even after every possible eviction. The machine's own VRAM is never
// the reason, since an engine can leave part of a model on the CPU.
func (l limits) checkCapacity(s *modelState, others []*modelState) error {
	pinned := filter(others, (*modelState).staysPinned)
	var names []string
	for _, o := range pinned {
		names = append(names, o.name)
	}
	who := strings.Join(names, ", ")
	short := func(kind string, need, taken, budget int64, source string) error {
		if need == 0 || need+taken <= budget {
			return nil
		}
		text := fmt.Sprintf("it needs %s of %s, and the budget is %s (%s)", bytesText(need), strings.ToUpper(kind), bytesText(budget), source)
		if need <= budget {
			text += fmt.Sprintf(", of which pinned models hold %s: %s", bytesText(taken), who)
		}
		if s.kv.least == minContext {
			return capacityError{fmt.Errorf("%s. That is with the smallest KV cache, so use smaller weights, or raise memory.%s", text, kind)}
		}
		return capacityError{fmt.Errorf("%s. Lower its context or kv_tokens, or raise memory.%s", text, kind)}
	}
	var full, ram, vram error
	if l.maxLoaded > 0 && len(pinned) >= l.maxLoaded {
		full = capacityError{fmt.Errorf("max_loaded is %d, and pinned models take every place: %s", l.maxLoaded, who)}
	}
	taken, used := sum(pinned), s.used.Or(s.wanted)
	if budget, set := l.ram.Get(); set {
		ram = short("ram", min(s.least.ram, used.ram), taken.ram, budget, "memory.ram")
	} else if !l.singleModel {
		ram = short("ram", min(s.least.ram, used.ram), taken.ram, l.machineRAM, "nine tenths of this machine's")
	}
	if budget, set := l.vram.Get(); set {
		vram = short("vram", min(s.least.vram, used.vram), taken.vram, budget, "memory.vram")
	}
	return cmp.Or(full, ram, vram)
}

func bytesText(n int64) string {
	if n >= 10e9 {
		return fmt.Sprintf("%.1f GB", float64(n)/1e9)
	}
	return fmt.Sprintf("%.0f MB", float64(n)/1e6)
}
