package sched

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/sample"
)

const (
	// hopedAgreement is what is assumed of a draft model until it is measured. While the model rests,
	// the estimate drifts back by restDrift a step, so that it is tried again now and then.
	hopedAgreement = 0.75
	restDrift      = 0.002
	// lookAhead is how many more draft steps are weighed before taking one.
	lookAhead = 8
)

// drafter runs the draft model. It has a prefix cache of its own, and reads a job's tokens only when it
// is about to guess, so a draft model that does not pay costs nothing.
type drafter struct {
	model     Model
	limits    Limits
	cache     *cache
	vocabSize int
	// row holds logits at the target's width.
	row []float32
	// agreement is that of recent jobs, and is where a new one starts.
	agreement   draft.Odds
	stepSeconds float64
	now         func() time.Time
}

func newDrafter(model Model, vocabSize, targetVocabSize int, now func() time.Time) *drafter {
	return &drafter{
		model: model, limits: model.Limits(), cache: newCache(model), vocabSize: vocabSize, now: now,
		row:       slices.Repeat([]float32{float32(math.Inf(-1))}, targetVocabSize),
		agreement: draft.NewOdds(hopedAgreement),
	}
}

// draft puts the model's guesses in place of weaker ones, a token at a time for as long as another is
// expected to pay. It returns the time that those steps are reckoned to have taken.
func (d *drafter) draft(batch []work, guesses [][]draft.Guess, costs *draft.Costs, maxRows int) (spent float64) {
	var active []int
	for i, w := range batch {
		j := w.job
		if j.confidence == nil {
			j.confidence, j.agreement = draft.NewConfidence(), draft.NewOdds(d.agreement.Chance())
		}
		lookupIsBetter := len(guesses[i]) > 0 && guesses[i][0].Chance >= j.agreement.Chance()
		if j.guessLimit() > 0 && !lookupIsBetter && d.worthReading(j, costs) {
			active = append(active, i)
		}
	}
	for len(active) > 0 && d.anotherStepPays(batch, active, guesses, costs, maxRows, spent) {
		var jobs []*job
		for _, i := range active {
			jobs = append(jobs, batch[i].job)
		}
		guessed := d.step(jobs)
		spent += d.stepSeconds
		active = slices.DeleteFunc(active, func(i int) bool {
			j := batch[i].job
			if len(j.modelled) > 0 {
				guesses[i] = j.modelled
			}
			return !slices.Contains(guessed, j) || len(j.modelled) >= j.guessLimit()
		})
	}
	return spent
}

// worthReading weighs the draft model's prefill against what it could save on the rest of the reply.
func (d *drafter) worthReading(j *job, costs *draft.Costs) bool {
	const prefillPerStep, likelySaving = 6, 0.25
	unread := len(j.tokens)
	if j.draftSlot != nil {
		unread -= len(j.draftSlot.tokens)
	} else {
		unread -= d.cache.lookup(j).n
	}
	return float64(unread)/prefillPerStep*d.stepSeconds <= likelySaving*float64(j.books.Room())*costs.Seconds(1)
}

func (d *drafter) anotherStepPays(batch []work, active []int, guesses [][]draft.Guess, costs *draft.Costs, maxRows int, spent float64) bool {
	_, ifStopped := costs.Plan(guesses, maxRows, spent)
	hoped := slices.Clone(guesses)
	for _, i := range active {
		hoped[i] = slices.Clip(batch[i].job.modelled)
	}
	for steps := 1; steps <= lookAhead; steps++ {
		for _, i := range active {
			if j := batch[i].job; len(hoped[i]) < j.guessLimit() {
				hoped[i] = append(hoped[i], draft.Guess{Chance: j.agreement.Chance()})
			}
		}
		if _, rate := costs.Plan(hoped, maxRows, spent+float64(steps)*d.stepSeconds); rate > ifStopped {
			return true
		}
	}
	return false
}

// step runs the draft model once, and returns the jobs that gained a guess. One with more than a batch
// left to read gains none yet.
func (d *drafter) step(jobs []*job) (guessed []*job) {
	batch, size := d.plan(jobs)
	began := d.now()
	rows, err := d.model.Step(spans(batch))
	for errors.Is(err, ErrNoSpace) && d.cache.evict(nil) {
		rows, err = d.model.Step(spans(batch))
	}
	if err != nil {
		// The target needs none of this, so the jobs go on without drafts.
		for _, w := range batch {
			d.cache.clear(w.job.draftSlot)
			w.job.agreement = draft.NewOdds(0)
		}
		return nil
	}
	if seconds := d.now().Sub(began).Seconds(); d.stepSeconds == 0 && size <= 2*len(batch) {
		d.stepSeconds = seconds
	} else if size <= 2*len(batch) {
		d.stepSeconds += (min(seconds, 2*d.stepSeconds) - d.stepSeconds) / 8
	}
	for _, w := range batch {
		j := w.job
		j.draftSlot.tokens = append(j.draftSlot.tokens, withGuesses(j)[len(j.draftSlot.tokens):][:len(w.Tokens)]...)
		if w.Rows == 0 {
			continue
		}
		copy(d.row, rows[0])
		rows = rows[1:]
		if token, ok := j.sampler.Pick(d.row, j.draftSlot.tokens); ok {
			probability := math.Exp(float64(d.row[token]) - sample.LogSumExp(d.row))
			j.modelled, guessed = append(j.modelled, j.confidence.Guess(token, probability)), append(guessed, j)
		}
	}
	return guessed
}

func (d *drafter) plan(jobs []*job) (batch []work, size int) {
	for _, j := range jobs {
		if j.draftSlot == nil {
			j.draftSlot = d.cache.acquire(j, d.cache.lookup(j))
		}
		wanted := withGuesses(j)
		d.cache.truncate(j.draftSlot, commonPrefix(j.draftSlot.tokens, wanted[:len(wanted)-1]))
		unread := wanted[len(j.draftSlot.tokens):]
		n := min(len(unread), d.limits.Batch-size)
		if n == 0 {
			break
		}
		w := work{j, Span{Seq: j.draftSlot.seq, Tokens: slices.Clone(unread[:n])}}
		for i, token := range w.Tokens {
			// Vocabularies may differ in their padding.
			w.Tokens[i] = min(token, int32(d.vocabSize-1))
		}
		if n == len(unread) {
			w.Rows = 1
		}
		batch, size = append(batch, w), size+n
	}
	return batch, size
}

func withGuesses(j *job) []int32 {
	tokens := slices.Clip(j.tokens)
	for _, g := range j.modelled {
		tokens = append(tokens, g.Token)
	}
	return tokens
}

func (d *drafter) learn(j *job, sampled []int32) {
	judged, right := draft.Judge(j.modelled, sampled)
	for _, odds := range []*draft.Odds{&d.agreement, &j.agreement} {
		for i := range judged {
			odds.Observe(i < right)
		}
		if judged == 0 && j.confidence != nil {
			odds.Drift(hopedAgreement, restDrift)
		}
	}
}

func (d *drafter) release(j *job) {
	if j.draftSlot != nil {
		d.cache.release(j.draftSlot)
		j.draftSlot = nil
	}
}
