package sdk

import (
	"fmt"
	"math"
	"time"
)

// waits holds the time that a [Generation] has lost to other requests, as its engine reported it.
type waits struct {
	prepare                  Opt[time.Duration]
	prefix, prefillWait      time.Duration
	othersPrefill, preempted time.Duration
	// pending holds the waits since the last token. They join the decode time with the next token.
	pending struct{ othersPrefill, preempted time.Duration }

	steps, batched int
	// timed is the total length of the steps for which Decoded was given a least time, and least is the sum of those
	// least times.
	timed, least time.Duration
}

// Prepared says that the prompt is tokenized and any grammar is compiled. An engine that calls it must also report all
// its waits, with the methods below. The rest of the queue time then counts as [Timings.Busy].
func (g *Generation) Prepared() { g.waits.prepare = Some(time.Since(g.created)) }

// WaitedForPrefix counts time in the queue during which another request computed this one's prefix.
func (g *Generation) WaitedForPrefix(d time.Duration) {
	if g.begun.IsZero() {
		g.waits.prefix += d
	}
}

// WaitedForOthers counts time after Begin that went to other requests' prompts.
func (g *Generation) WaitedForOthers(d time.Duration) { g.addWait(&g.waits.pending.othersPrefill, d) }

// Preempted counts time after Begin that the request spent paused.
func (g *Generation) Preempted(d time.Duration) { g.addWait(&g.waits.pending.preempted, d) }

func (g *Generation) addWait(inDecode *time.Duration, d time.Duration) {
	if g.usage.Completion > 0 {
		*inDecode += d
	} else if !g.begun.IsZero() {
		g.waits.prefillWait += d
	}
}

// Decoded counts a step that decoded this request in a batch of that many requests. least is the time that reading the
// step's bytes takes at [Info.Bandwidth]. Pass 0 if that is unknown, or if the step also prefilled.
func (g *Generation) Decoded(requests int, took, least time.Duration) {
	w := &g.waits
	if w.steps, w.batched = w.steps+1, w.batched+requests; least > 0 {
		w.timed, w.least = w.timed+took, w.least+least
	}
}

func (w *waits) commit() {
	w.othersPrefill, w.preempted = w.othersPrefill+w.pending.othersPrefill, w.preempted+w.pending.preempted
	w.pending.othersPrefill, w.pending.preempted = 0, 0
}

// divide sets the parts of each phase. The engine's clock may differ a little, so each part is capped at what the
// others leave.
func (w *waits) divide(t *Timings) {
	if w.steps > 0 {
		t.BatchSize = Some(float64(w.batched) / float64(w.steps))
	}
	if w.timed > 0 {
		t.BandwidthShare = Some(float64(w.least) / float64(w.timed))
	}
	if !w.prepare.set {
		return
	}
	left := t.Queue.value - t.Restore.value
	take := func(d time.Duration) Opt[time.Duration] {
		d = max(min(d, left), 0)
		left -= d
		return Some(d)
	}
	t.Prepare, t.Prefix, t.Busy = take(w.prepare.value), take(w.prefix), take(maxDuration)
	left = t.Prefill.value
	t.PrefillWait = take(w.prefillWait)
	left = t.Decode.value - t.Recompute.value
	t.Preempted, t.OthersPrefill = take(w.preempted), take(w.othersPrefill)
}

// checkWaits checks that each phase's parts fit within it.
func (t Timings) checkWaits() error {
	for _, phase := range [...]struct {
		name  string
		whole time.Duration
		parts [4]time.Duration
	}{
		{"queue", t.Queue.value, [...]time.Duration{t.Prepare.value, t.Busy.value, t.Prefix.value, t.Restore.value}},
		{"prefill", t.Prefill.value, [4]time.Duration{t.PrefillWait.value}},
		{"decode", t.Decode.value, [4]time.Duration{t.Recompute.value, t.Preempted.value, t.OthersPrefill.value}},
	} {
		left := phase.whole
		for _, part := range phase.parts {
			if part < 0 || part > left {
				return fmt.Errorf("%v cannot be among the parts of a %s time of %v", part, phase.name, phase.whole)
			}
			left -= part
		}
	}
	if size, ok := t.BatchSize.Get(); ok && !(size >= 1 && size <= maxCount) {
		return fmt.Errorf("a batch size of %v is not possible", size)
	}
	if share := t.BandwidthShare.value; !(share >= 0 && share < math.MaxFloat32) {
		return fmt.Errorf("a share of the bandwidth of %v is not possible", share)
	}
	return nil
}
