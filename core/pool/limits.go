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
	// ram and vram are the operator's budgets. They differ from the machine's in that no engine sees them, so only
	// a limit on its KV cache shrinks a model to fit.
	ram, vram  sdk.Opt[int64]
	machineRAM int64
	// sole says that the config has one model, which may run from disk if it is larger than the machine's RAM.
	sole bool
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

// vramBudget returns the budget that s shares with some of the others, and those. Without the operator's, it is what
// the engines on the same GPUs have seen, and unknown while there are none.
func (l limits) vramBudget(s *seat, others []*seat) (sdk.Opt[int64], []*seat) {
	if l.vram.IsSet() {
		return l.vram, others
	}
	var budget sdk.Opt[int64]
	others = only(others, s.sharesGPU)
	for _, o := range others {
		if o.gpuRoom > budget.Or(0) {
			budget = sdk.Some(o.gpuRoom)
		}
	}
	return budget, others
}

// wholeVRAMBudget adds up the budgets of GPUs that share no model.
func (l limits) wholeVRAMBudget(seats []*seat) sdk.Opt[int64] {
	var (
		budget  sdk.Opt[int64]
		counted []*seat
	)
	for _, s := range slices.SortedFunc(slices.Values(seats), func(a, b *seat) int { return cmp.Compare(b.gpuRoom, a.gpuRoom) }) {
		if s.gpuRoom > 0 && !slices.ContainsFunc(counted, s.sharesGPU) {
			budget, counted = sdk.Some(budget.Or(0)+s.gpuRoom), append(counted, s)
		}
	}
	return l.vram.Else(budget)
}

// sharesGPU takes a model that names no device to be on all of them.
func (s *seat) sharesGPU(other *seat) bool {
	return len(s.devices) == 0 || len(other.devices) == 0 || slices.ContainsFunc(s.devices, func(a string) bool {
		return slices.ContainsFunc(other.devices, func(b string) bool { return maybeSameGPU(a, b) })
	})
}

// maybeSameGPU allows for Vulkan, which drives the cards of every other backend, under numbers of its own.
func maybeSameGPU(a, b string) bool {
	return a == b || a != "cpu" && b != "cpu" && strings.HasPrefix(a, "vulkan:") != strings.HasPrefix(b, "vulkan:")
}

func (s *seat) competesForGPU(other *seat) bool {
	return s.held.vram > 0 && other.held.vram > 0 && s.sharesGPU(other)
}

// expect returns what a model takes with no limit on its KV cache.
func (l limits) expect(s *seat, others []*seat) footprint {
	expected, used := s.usedWith(0).Or(s.wanted), s.usedWith(0).Or(footprint{})
	// An engine gives a KV cache whose size is open at most half of what the weights leave. What it took on a crowded
	// machine is no reason to give it less.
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

// crowded reports that s does not fit beside the others, and that unloading some would help.
func (l limits) crowded(s *seat, others []*seat) bool {
	over := func(others []*seat, budget int64, of func(footprint) int64) bool {
		movable := only(others, func(o *seat) bool { return !o.immovable() })
		return of(s.held) > 0 && of(s.held)+of(sum(others)) > budget && of(sum(movable)) > 0
	}
	vram, rivals := l.vramBudget(s, others)
	return l.maxLoaded > 0 && len(others) >= l.maxLoaded ||
		over(others, l.ramBudget(), func(f footprint) int64 { return f.ram }) ||
		vram.IsSet() && over(rivals, vram.Or(0), func(f footprint) int64 { return f.vram })
}

// noRoomError is a load that the limits forbid.
type noRoomError struct{ error }

// refusal says why s would not fit even if all that can be evicted were. The machine's VRAM refuses nothing, since
// an engine may leave part of a model on the CPU.
func (l limits) refusal(s *seat, others []*seat) error {
	pinned := only(others, (*seat).immovable)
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
		if s.kv.least == leastContext {
			return noRoomError{fmt.Errorf("%s. That is with the smallest KV cache, so use smaller weights, or raise memory.%s", text, kind)}
		}
		return noRoomError{fmt.Errorf("%s. Lower its context or kv_tokens, or raise memory.%s", text, kind)}
	}
	var full, ram, vram error
	if l.maxLoaded > 0 && len(pinned) >= l.maxLoaded {
		full = noRoomError{fmt.Errorf("max_loaded is %d, and pinned models take every place: %s", l.maxLoaded, who)}
	}
	taken, used := sum(pinned), s.used.Or(s.wanted)
	if budget, set := l.ram.Get(); set {
		ram = short("ram", min(s.least.ram, used.ram), taken.ram, budget, "memory.ram")
	} else if !l.sole {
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
