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
	ballastBytes = 32 << 20
	// The least is the runtime's own minimum of 4 MB, as a share of the ballast.
	leastGCPercent, mostGCPercent = 12, 100
	collectEvery                  = time.Second
)

// pacer is handed on from each collection to the next.
type pacer struct {
	ballast []byte
	percent int
	last    time.Time
}

// paceCollector lasts as long as the process. It leaves a GOGC of the operator's alone.
func paceCollector() {
	if os.Getenv("GOGC") == "" {
		pacer{ballast: make([]byte, ballastBytes), percent: mostGCPercent}.collected()
	}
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
