package serve

import (
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"time"
)

// The live heap is a few MB, so a busy server would collect garbage every few dozen requests. A ballast, whose pages
// are never touched, raises the heap target. The extra heap stays resident once it has been used, so the GC percentage
// is lowered while the server is quiet.
const (
	ballastMB = 32
	// The lowest percentage gives the runtime's own minimum heap of 4 MB.
	leastGCPercent, mostGCPercent = 12, 100
	collectEvery                  = time.Second
)

// pacer adjusts the GC percentage after each collection, aiming for one collection every collectEvery.
type pacer struct {
	ballast [][]byte
	percent int
	last    time.Time
}

// paceGC starts the pacer, which runs for the life of the process. It does nothing if the operator has set GOGC.
func paceGC() {
	if os.Getenv("GOGC") != "" {
		return
	}
	p := pacer{percent: -1}
	debug.SetGCPercent(p.percent)
	// The ballast is in pieces, because the runtime zeroes the whole of an object that begins on a previously used
	// page.
	for range ballastMB {
		p.ballast = append(p.ballast, make([]byte, 1<<20))
	}
	runtime.GC() // Otherwise the ballast would pass for a burst of garbage.
	p.collected()
}

func (p pacer) collected() {
	if next := nextGCPercent(p.percent, time.Since(p.last)); next != p.percent {
		p.percent = next
		debug.SetGCPercent(next)
	}
	p.last = time.Now()
	// The next collection frees this object. One without a pointer could share its memory with others that live.
	runtime.AddCleanup(new(*byte), pacer.collected, p)
}

// nextGCPercent returns the GC percentage for the next cycle, from that of the last cycle and how long it lasted.
func nextGCPercent(percent int, lasted time.Duration) int {
	wanted := float64(percent) * collectEvery.Seconds() / lasted.Seconds()
	return int(math.Round(min(max(wanted, leastGCPercent), mostGCPercent)))
}
