package main

import (
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"time"
)

// The live heap is a few MB, so a busy server would collect garbage every few dozen requests. A ballast, whose pages
// are never touched, makes room for more. That room is resident once it has been used, so a quiet server gets little.
const (
	ballastMB = 32
	// The least is the runtime's own minimum of 4 MB, as a share of the ballast.
	leastGCPercent, mostGCPercent = 12, 100
	collectEvery                  = time.Second
)

// pacer is handed on from each collection to the next.
type pacer struct {
	ballast [][]byte
	percent int
	last    time.Time
}

// paceCollector lasts as long as the process. It leaves a GOGC of the operator's alone.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	p := pacer{percent: -1}
	debug.SetGCPercent(p.percent)
	// It is in pieces, as the runtime clears all of an object that begins on a page that was used before.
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

// nextGCPercent takes the percentage of the last cycle, and how long that lasted.
func nextGCPercent(percent int, lasted time.Duration) int {
	wanted := float64(percent) * collectEvery.Seconds() / lasted.Seconds()
	return int(math.Round(min(max(wanted, leastGCPercent), mostGCPercent)))
}
