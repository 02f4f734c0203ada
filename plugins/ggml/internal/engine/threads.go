package engine

import (
	"math"
	"runtime"
	"time"

	"github.com/hybridgroup/yzma/pkg/llama"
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
}

const threadsReview = 500 * time.Millisecond

func newThreads(fixed int) *threads {
	if fixed > 0 {
		return &threads{current: fixed}
	}
	// GOMAXPROCS follows the container's CPU quota.
	most := min(int(llama.Threads()), runtime.GOMAXPROCS(0))
	return &threads{current: most, most: most, spare: spareCPUSeconds, now: time.Now}
}

// adapt follows the number of cores that other programs left alone since the last review.
func (t *threads) adapt() (n int, changed bool) {
	if t.spare == nil || t.now().Sub(t.lastTime) < threadsReview {
		return t.current, false
	}
	spare, ok := t.spare()
	now, before := t.now(), t.current
	if ok && !t.lastTime.IsZero() {
		cores := (spare - t.lastSpare) / now.Sub(t.lastTime).Seconds()
		t.current = min(max(int(math.Round(cores)), 1), t.most)
	}
	t.lastSpare, t.lastTime = spare, now
	return t.current, t.current != before
}
