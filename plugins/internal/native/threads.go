package native

import (
	"math"
	"runtime"
	"sync"
	"time"

	"go.uber.org/automaxprocs/maxprocs"

	"github.com/tacho/tacho/sdk"
)

// ThreadsOption is the option whose value goes to [NewThreads].
var ThreadsOption = sdk.Field{
	Name: "threads", Type: sdk.TypeInt, Min: sdk.Some(1.0), Max: sdk.Some(512.0),
	Doc: "CPU threads. Default: one for each core within the CPU quota, fewer while other programs are busy.",
}

// Threads decides how many threads compute. They meet at a barrier after every operation, so one more
// than there are free cores costs several times what it adds.
type Threads struct {
	current, most int
	// spare returns a running total of the CPU time that other programs left unused. It is nil when the count is fixed.
	spare     func() (cpuSeconds float64, ok bool)
	now       func() time.Time
	lastSpare float64
	lastTime  time.Time
	// idleSince is when the last step ended.
	idleSince time.Time
}

const adaptInterval = 500 * time.Millisecond

// cpuQuota is the number of whole cores that the process's container may use. Without a limit it is GOMAXPROCS, so
// [NewThreads] always calls it, before an engine changes GOMAXPROCS.
var cpuQuota = sync.OnceValue(func() int {
	// The runtime's own figure is rounded up and never below 2, and a thread too many is throttled.
	undo, _ := maxprocs.Set(maxprocs.Min(1))
	defer undo()
	return runtime.GOMAXPROCS(0)
})

// NewThreads always uses fixed threads if that is not 0. Otherwise the count adapts to the load, up to cores.
func NewThreads(fixed, cores int) *Threads {
	most := min(cores, cpuQuota())
	if fixed > 0 {
		return &Threads{current: fixed, most: fixed, now: time.Now}
	}
	return &Threads{current: most, most: most, spare: spareCPUSeconds, now: time.Now}
}

// Most is the largest count that Adapt returns.
func (t *Threads) Most() int { return t.most }

// Current is the count that Adapt last returned.
func (t *Threads) Current() int { return t.current }

// Adapt returns the thread count for the next step. It follows the number of cores that other programs left unused in
// the last adaptInterval.
func (t *Threads) Adapt() int {
	if t.now().Sub(t.idleSince) > adaptInterval {
		// What others did while the model was idle says little about now.
		t.current, t.lastTime = t.most, time.Time{}
	}
	if t.spare == nil || t.now().Sub(t.lastTime) < adaptInterval {
		return t.current
	}
	spare, ok := t.spare()
	now := t.now()
	if ok && !t.lastTime.IsZero() {
		cores := (spare - t.lastSpare) / now.Sub(t.lastTime).Seconds()
		t.current = min(max(int(math.Round(cores)), 1), t.most)
	}
	t.lastSpare, t.lastTime = spare, now
	return t.current
}

// StepEnded records the end of a step, so that Adapt can tell an idle model from a long step.
func (t *Threads) StepEnded() { t.idleSince = t.now() }
