package pool

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

const gb = 1e9

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

type option func(*modelState)

// loadedModel is a loaded model of that many GB, which was last used that many minutes ago.
func loadedModel(name string, ram int64, minutes time.Duration, options ...option) *modelState {
	f := footprint{ram: ram * gb}
	s := &modelState{name: name, phase: loaded, allocated: true, lastUsed: noon.Add(-minutes * time.Minute), size: size{wanted: f, least: f, held: f}}
	for _, apply := range options {
		apply(s)
	}
	return s
}

// waitingModel has a request, which has just begun to wait.
func waitingModel(name string, ram int64, options ...option) *modelState {
	wait := func(s *modelState) {
		s.phase, s.allocated, s.held, s.queued, s.waitingSince = waiting, false, footprint{}, 1, noon
	}
	return loadedModel(name, ram, 0, append([]option{wait}, options...)...)
}

func busy(s *modelState)            { s.running = 1 }
func pinned(s *modelState)          { s.pinned = true }
func overdue(s *modelState)         { s.waitingSince = noon.Add(-drainAfter) }
func draining(s *modelState)        { s.draining = true }
func retired(s *modelState)         { s.retired = true }
func unloadRequested(s *modelState) { s.unloadRequested = true }
func remote(s *modelState)          { s.remote = true }
func queued(s *modelState)          { s.queued = 1 }
func noRequests(s *modelState)      { s.queued = 0 }
func preload(s *modelState)         { s.preload, s.preloading, s.queued = true, s.phase != loaded, 0 }
func replacing(s *modelState)       { s.replacing = true }
func hourToLive(s *modelState)      { s.ttl = time.Hour }

// silentFor is a load that has said nothing for that many minutes.
func silentFor(minutes time.Duration) option {
	return func(s *modelState) { s.phase, s.lastProgress = opening, noon.Add(-minutes*time.Minute) }
}

func in(p phase) option { return func(s *modelState) { s.phase = p } }
func measured(ram int64) option {
	return func(s *modelState) { s.used = sdk.Some(footprint{ram: ram * gb}) }
}
func shrinksTo(ram int64) option { return func(s *modelState) { s.least.ram = ram * gb } }

// llama8B has 5 GB of weights, and by default a KV cache of 17 GB for four contexts.
func llama8B(context int) option {
	return func(s *modelState) {
		s.kv = kvRange{cmp.Or(context, minContext), cmp.Or(context, 32768), 4 * cmp.Or(context, 32768)}
		s.least.ram, s.wanted.ram = 5*gb+int64(s.kv.least)<<17, 5*gb+int64(s.kv.wanted)<<17
	}
}

// onGPU moves the model to GPUs of 24 GB.
func onGPU(devices ...string) option {
	return func(s *modelState) {
		for _, f := range []*footprint{&s.wanted, &s.least, &s.held} {
			f.ram, f.vram = 0, f.ram
		}
		if s.devices = devices; s.phase == loaded {
			s.vramCapacity = 24 * gb
		}
	}
}

func (p plan) String() string {
	var steps []string
	for s, f := range p.open {
		step := fmt.Sprintf("open %s in %d", s.name, (f.ram+f.vram)/gb)
		if f.maxKV > 0 {
			step += fmt.Sprintf(" with %d tokens", f.maxKV)
		}
		steps = append(steps, step)
	}
	for s, why := range p.end {
		steps = append(steps, fmt.Sprintf("end %s: %v", s.name, why))
	}
	for _, s := range p.drain {
		steps = append(steps, "drain "+s.name)
	}
	if !p.wake.IsZero() {
		steps = append(steps, fmt.Sprint("wake in ", p.wake.Sub(noon)))
	}
	slices.Sort(steps)
	return strings.Join(steps, "; ")
}

func TestDecide(t *testing.T) {
	const advice = ". Lower its context or kv_tokens, or raise memory."
	var (
		machine = limits{machineRAM: 100 * gb}
		budget  = limits{ram: sdk.Some[int64](100 * gb), vram: sdk.Some[int64](24 * gb)}
		one     = limits{machineRAM: 100 * gb, maxLoaded: 1}
		two     = limits{machineRAM: 100 * gb, maxLoaded: 2}
	)
	check := func(name string, l limits, want string, states ...*modelState) {
		t.Run(name, func(t *testing.T) { require.Equal(t, want, l.decide(states, noon).String()) })
	}
	check("both fit", budget, "open b in 10", loadedModel("a", 90, 1), waitingModel("b", 10))
	check("the least recently used goes", budget, "end b: evicted", loadedModel("a", 40, 1), loadedModel("b", 40, 2), waitingModel("c", 40))
	check("one whose going would not suffice stays", budget, "end a: evicted", loadedModel("a", 70, 1), loadedModel("b", 10, 2), waitingModel("c", 60))
	check("idle before busy", budget, "end a: evicted", loadedModel("a", 40, 1), loadedModel("b", 40, 2, busy), waitingModel("c", 40))
	check("never pinned", budget, "end a: evicted", loadedModel("a", 40, 1), loadedModel("b", 40, 2, pinned), waitingModel("c", 40))
	check("memory is free only once the engine has gone", budget, "", loadedModel("a", 60, 1, in(closing)), loadedModel("b", 30, 2), waitingModel("c", 60))
	check("two loads do not count on the same room", budget, "open a in 60", waitingModel("a", 60), waitingModel("b", 60))
	check("freed room is for the first", one, "open b in 1", waitingModel("a", 1), waitingModel("b", 1, overdue))
	check("promised room is not taken", budget, "", loadedModel("a", 60, 1, in(closing)), waitingModel("b", 90, overdue), waitingModel("c", 30))
	check("a small one passes", budget, "open c in 10; wake in 5s", loadedModel("a", 60, 1, busy), waitingModel("b", 60), waitingModel("c", 10))

	check("a busy model has a while", one, "wake in 5s", loadedModel("a", 1, 0, busy), waitingModel("b", 1))
	check("and then drains", one, "drain a", loadedModel("a", 1, 0, busy), waitingModel("b", 1, overdue))
	check("its own queue does not keep it", one, "end a: evicted", loadedModel("a", 1, 0, draining, queued), waitingModel("b", 1, overdue))
	check("a drain stays where it began", two, "drain a", loadedModel("a", 1, 0, busy, draining), loadedModel("b", 1, 9, busy), waitingModel("c", 1, overdue))
	check("a drain ends with its reason", one, "end b: "+errDeferred.Error(), loadedModel("a", 1, 0, busy, draining), waitingModel("b", 1, overdue, noRequests))

	abandoned, stuck := "end a: "+errAbandoned.Error(), "end a: "+errStuck.Error()
	check("a load that nobody waits for has a while", one, "wake in 5s", loadedModel("a", 1, 0, silentFor(0)), waitingModel("b", 1))
	check("and then gives way", one, abandoned, loadedModel("a", 1, 0, silentFor(0)), waitingModel("b", 1, overdue))
	check("on a GPU that has room too", machine, abandoned, loadedModel("a", 1, 0, pinned, onGPU(), silentFor(0)), waitingModel("b", 1, overdue, onGPU()))
	check("but not if it is in nobody's way", two, "open b in 1", loadedModel("a", 1, 0, silentFor(99)), waitingModel("b", 1, overdue))
	check("nor to a preload", machine, "wake in 10m0s", loadedModel("a", 1, 0, onGPU(), silentFor(0)), waitingModel("b", 1, overdue, preload, onGPU()))
	check("a load that is waited for goes on", one, "drain a; wake in 1m0s", loadedModel("a", 1, 0, silentFor(9), queued), waitingModel("b", 1, overdue))
	check("until it is stuck", one, stuck, loadedModel("a", 1, 0, silentFor(10), queued), waitingModel("b", 1))
	check("a stuck replacement ends", one, stuck, loadedModel("a", 1, 0, silentFor(10), queued, replacing))

	check("too large", budget, "end b: it needs 101.0 GB of RAM, and the budget is 100.0 GB (memory.ram)"+advice+"ram",
		loadedModel("a", 1, 1), waitingModel("b", 200, shrinksTo(101)))
	check("too large for the machine", machine, "end b: it needs 101.0 GB of RAM, and the budget is 100.0 GB (nine tenths of this machine's)"+advice+"ram",
		loadedModel("a", 1, 1), waitingModel("b", 101))
	check("too large beside the pinned", budget,
		"end c: it needs 20.0 GB of VRAM, and the budget is 24.0 GB (memory.vram), of which pinned models hold 5000 MB: a"+advice+"vram",
		loadedModel("a", 5, 1, pinned, onGPU()), loadedModel("b", 5, 1, onGPU()), waitingModel("c", 20, onGPU()))
	check("every place pinned", one, "end b: max_loaded is 1, and pinned models take every place: a", loadedModel("a", 1, 1, pinned), waitingModel("b", 1))
	check("a single model may run from disk", limits{machineRAM: 100 * gb, singleModel: true}, "open a in 200", waitingModel("a", 200))
	check("an engine shrinks to the machine", machine, "open b in 60", loadedModel("a", 30, 1), waitingModel("b", 300, shrinksTo(20)))

	var (
		ram16, ram32 = limits{machineRAM: 15 * gb}, limits{machineRAM: 30 * gb}
		first, next  = waitingModel("a", 0, llama8B(0)), waitingModel("b", 0, llama8B(0))
	)
	check("a large machine limits no cache", machine, "open a in 22", first)
	check("nor does a single model", limits{machineRAM: 30 * gb, singleModel: true}, "open a in 17", first)
	check("two usual models share 32 GB", ram32, "open a in 13 with 65536 tokens; open b in 9 with 32768 tokens", first, next)
	check("and 16 GB, with short contexts", ram16, "open a in 7 with 16384 tokens; open b in 6 with 8192 tokens",
		waitingModel("a", 0, llama8B(8192)), waitingModel("b", 0, llama8B(8192)))
	check("a context is not shortened to spare another", ram16, "end a: evicted", loadedModel("a", 9, 1), next)
	check("but it is to meet a budget", limits{ram: sdk.Some[int64](8 * gb)}, "open a in 7 with 16384 tokens", first)
	check("no context would help", limits{ram: sdk.Some[int64](4 * gb)}, "end a: it needs 5067 MB of RAM, and the budget is 4000 MB (memory.ram). "+
		"That is with the smallest KV cache, so use smaller weights, or raise memory.ram", first)
	check("the first on a GPU leaves room", ram32, "open a in 13 with 32768 tokens", waitingModel("a", 0, llama8B(0), onGPU()))
	check("for the next", ram32, "open b in 13 with 32768 tokens", loadedModel("a", 10, 1, onGPU()), waitingModel("b", 0, llama8B(0), onGPU()))
	check("a measure holds only for its own limit", machine, "open a in 22",
		waitingModel("a", 0, llama8B(0), measured(9), func(s *modelState) { s.usedKV = 32768 }))

	check("it took less before", budget, "open b in 30", loadedModel("a", 60, 1), waitingModel("b", 80, measured(30)))
	check("it took more before", budget, "end a: evicted", loadedModel("a", 60, 1), waitingModel("b", 30, measured(80)))
	check("they have grown", budget, "end b: evicted", loadedModel("a", 60, 1), loadedModel("b", 60, 2))
	check("the last may outgrow the budget", budget, "", loadedModel("a", 50, 1, func(s *modelState) { s.held.ram = 120 * gb }))
	check("a remote model does not count for max_loaded", one, "open c in 0", loadedModel("a", 0, 9, remote), loadedModel("b", 1, 1), waitingModel("c", 0, remote))

	check("a GPU is shared", machine, "end a: evicted", loadedModel("a", 20, 1, onGPU()), loadedModel("b", 20, 2), waitingModel("c", 20, onGPU("cuda:0")))
	check("two GPUs are not", machine, "open b in 20", loadedModel("a", 20, 1, onGPU("cuda:0")), waitingModel("b", 20, onGPU("cuda:1")))
	check("a GPU takes one load at a time", machine, "open a in 2; open c in 2", waitingModel("a", 2, onGPU()), waitingModel("b", 2, onGPU()), waitingModel("c", 2))
	check("an engine may offload a part", machine, "open b in 40", loadedModel("a", 2, 1, pinned, onGPU()), waitingModel("b", 40, onGPU()))

	check("ttl", machine, "end a: ttl; wake in 1m0s",
		loadedModel("a", 1, 60, hourToLive), loadedModel("b", 1, 59, hourToLive), loadedModel("c", 1, 99, hourToLive, busy), loadedModel("d", 1, 99))
	keptFor := func(d time.Duration) option { return func(s *modelState) { s.keepAlive = sdk.Some(d) } }
	check("keep_alive stands in for the ttl", budget, "end a: ttl; wake in 21m0s",
		loadedModel("a", 1, 0, keptFor(0)), loadedModel("b", 1, 99, hourToLive, keptFor(2*time.Hour)), loadedModel("c", 1, 99, hourToLive, keptFor(-1)),
		loadedModel("d", 1, 99, keptFor(0), busy), loadedModel("e", 1, 99, keptFor(0), pinned))
	check("keep_alive holds no room", budget, "end a: evicted", loadedModel("a", 60, 1, keptFor(-1)), waitingModel("b", 60))
	check("leaving waits for requests", machine, "end a: reload; end c: admin",
		loadedModel("a", 1, 1, retired), loadedModel("b", 1, 1, retired, busy), loadedModel("c", 1, 1, unloadRequested, queued), loadedModel("d", 1, 1, unloadRequested, busy))
	check("a changed model waits for its old self", two, "", loadedModel("a", 1, 1, retired, pinned, busy), loadedModel("b", 1, 9), waitingModel("a", 1))
	check("a preload evicts", one, "end a: evicted", loadedModel("a", 1, 1), waitingModel("b", 1, preload))
	check("but no other preload", one, "end b: "+errDeferred.Error(), loadedModel("a", 1, 1, preload), waitingModel("b", 1, preload))
	check("unless it is pinned", one, "end a: evicted", loadedModel("a", 1, 1, preload), waitingModel("b", 1, preload, pinned))
}
