package sched

import (
	"slices"
	"time"

	"github.com/tacho/tacho/sdk"
)

// timeSplit divides a step's duration between its decoding jobs and its prefilling ones.
type timeSplit struct {
	took time.Duration
	// decoding is the number of decoding jobs, and prefill the number of prompt tokens.
	decoding, prefill int
	// decodeAlone and prefillAlone estimate how long each part would have taken without the other.
	decodeAlone, prefillAlone time.Duration
}

func (s *Scheduler) splitTime(batch []work, took time.Duration) timeSplit {
	d := timeSplit{took: took}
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
		d.decodeAlone = min(max(d.decodeAlone, s.decodeTime(d.decoding)), took)
	}
	return d
}

// decodeTime estimates a step that decodes that many jobs without drafts. If no such step has been timed, it uses the
// nearest smaller one that has.
func (s *Scheduler) decodeTime(jobs int) (took time.Duration) {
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
func (d timeSplit) own(w work) time.Duration {
	if w.prefills {
		return part(d.prefillAlone, len(w.Tokens), d.prefill)
	}
	return d.decodeAlone
}

// charge bills the step's total time, drafting included, to the jobs' fair-share tickets. Each job pays for its own
// sampling, which a grammar can make costly.
func (d timeSplit) charge(batch []work, total time.Duration) {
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

// reportWaits records, in each running job's timings, how long it waited for other jobs in this step. It must run
// before the step's tokens are sent.
func (s *Scheduler) reportWaits(batch []work, d timeSplit) {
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
		case len(j.Computed()) >= j.maxComputed:
			if j.gen.WaitedForOthers(d.took - d.own(batch[i])); len(j.Tokens) > j.PromptLen {
				j.gen.Decoded(max(d.decoding, 1), d.took, least)
			}
		}
	}
}

// endIteration records the iteration's duration for the jobs that wait for a prefix, and advances the fair-share clock.
func (s *Scheduler) endIteration(took time.Duration) {
	for _, j := range s.awaitingPrefix {
		if j.following {
			j.gen.WaitedForPrefix(took)
		}
	}
	s.ledger.Elapse(took)
}

func (s *Scheduler) endPreemption(j *job) {
	if since, preempted := j.preemptedAt.Get(); preempted {
		j.gen.Preempted(s.now().Sub(since))
		j.preemptedAt = sdk.Opt[time.Time]{}
	}
}
