package sched

import (
	"slices"
	"time"

	"github.com/tacho/tacho/sdk"
)

// shares divides a step between its decoding jobs and its prompts.
type shares struct {
	took time.Duration
	// decoding counts jobs, and prefill tokens.
	decoding, prefill int
	// decodeAlone and prefillAlone estimate how long each part would have taken without the other.
	decodeAlone, prefillAlone time.Duration
}

func (s *Scheduler) divide(batch []work, took time.Duration) shares {
	d := shares{took: took}
	for _, w := range batch {
		if w.prefills {
			d.prefill += len(w.Tokens)
		} else {
			d.decoding++
		}
	}
	d.prefillAlone = part(took, d.prefill, d.prefill+d.decoding)
	// A token costs more to decode than to prefill, as a step of few rows mostly waits for memory.
	if d.decodeAlone = took - d.prefillAlone; d.decoding > 0 && d.prefill > 0 {
		d.decodeAlone = min(max(d.decodeAlone, s.plainStep(d.decoding)), took)
	}
	return d
}

// plainStep is how long it takes to decode that many jobs or, if they have never had a step to themselves, fewer.
func (s *Scheduler) plainStep(jobs int) (took time.Duration) {
	for ; jobs > 0 && took == 0; jobs-- {
		took = s.planner.Plain(jobs)
	}
	return took
}

func part[N int | time.Duration](whole time.Duration, n, of N) time.Duration {
	if of == 0 {
		return 0
	}
	return time.Duration(float64(whole) * float64(n) / float64(of))
}

// own is the part of the step that a job would have needed without the others' prompts.
func (d shares) own(w work) time.Duration {
	if w.prefills {
		return part(d.prefillAlone, len(w.Tokens), d.prefill)
	}
	return d.decodeAlone
}

// charge shares out all the time that a step took, with its guessing. Each job pays for its own sampling, which a grammar can make costly.
func (d shares) charge(batch []work, total time.Duration) {
	var allThreads time.Duration
	for _, w := range batch {
		allThreads += w.sampling
	}
	sampling := min(allThreads, total-d.took)
	for _, w := range batch {
		own := d.own(w)
		if !w.prefills {
			own /= time.Duration(d.decoding)
		}
		w.job.ticket.Use(part(total-sampling, own, d.decodeAlone+d.prefillAlone) + part(sampling, w.sampling, allThreads))
	}
}

// reportWaits tells each running job what it lost to the others, before the step's tokens reach it.
func (s *Scheduler) reportWaits(batch []work, d shares) {
	var least time.Duration
	if metered, ok := s.model.(Metered); ok && d.prefill == 0 {
		least = metered.ReadTime(spans(batch))
	}
	for _, j := range s.running {
		i := slices.IndexFunc(batch, func(w work) bool { return w.job == j })
		switch {
		case i < 0 && d.prefill > 0:
			j.ticket.PassOver()
			j.gen.WaitedForOthers(d.took)
		case i < 0:
			j.ticket.PassOver()
			j.gen.Preempted(d.took)
		case len(j.Computed()) >= j.reached:
			if j.gen.WaitedForOthers(d.took - d.own(batch[i])); len(j.Tokens) > j.PromptLen {
				j.gen.Decoded(max(d.decoding, 1), d.took, least)
			}
		}
	}
}

// elapse ends an iteration.
func (s *Scheduler) elapse(took time.Duration) {
	for _, j := range s.expected {
		if j.following {
			j.gen.WaitedForPrefix(took)
		}
	}
	s.ledger.Elapse(took)
}

func (s *Scheduler) endPause(j *job) {
	if since, paused := j.paused.Get(); paused {
		j.gen.Preempted(s.now().Sub(since))
		j.paused = sdk.Opt[time.Time]{}
	}
}
