package engine

import (
	"math"
	"runtime"
	"sync"
	"time"

	"github.com/hybridgroup/yzma/pkg/llama"
	"go.uber.org/automaxprocs/maxprocs"
)

// threads decides how many threads compute. They meet at a barrier after every operation, so one more
// than there are free cores costs several times what it adds.
type threads struct {
	current, most int
	// spare returns running totals, and is nil when the count is fixed.
	spare     func() (cpuSeconds float64, ok bool)
	now       func() time.Time
	lastSpare float64
	lastTime  time.Time
	// idleSince is when the last step ended.
	idleSince time.Time
}

const threadsReview = 500 * time.Millisecond

// cpuQuota is the number of whole cores that the process's container may use.
var cpuQuota = sync.OnceValue(func() int {
	// The runtime's own figure is rounded up and never below 2, and a thread too many is throttled.
	undo, _ := maxprocs.Set(maxprocs.Min(1))
	defer undo()
	return runtime.GOMAXPROCS(0)
})

func newThreads(fixed int) *threads {
	if fixed > 0 {
		return &threads{current: fixed, most: fixed, now: time.Now}
	}
	most := min(int(llama.Threads()), cpuQuota())
	return &threads{current: most, most: most, spare: spareCPUSeconds, now: time.Now}
}

// adapt follows the number of cores that other programs left alone since the last review.
func (t *threads) adapt() int {
	if t.now().Sub(t.idleSince) > threadsReview {
		// What others did while the model was idle says little about now.
		t.current, t.lastTime = t.most, time.Time{}
	}
	if t.spare == nil || t.now().Sub(t.lastTime) < threadsReview {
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

func (t *threads) stepEnded() { t.idleSince = t.now() }
