package sched

import (
	"math"
	"slices"
	"time"

	"github.com/tacho/tacho/plugins/internal/draft"
)

const (
	// hopedAgreement is what is assumed of a draft model until it is measured.
	hopedAgreement = 0.8
	// A model that does not pay rests, for four times as many steps each time, and is then measured on up
	// to hindsight of the tokens that it missed.
	shortestRest, longestRest = 4, 256
	hindsight                 = 12
	// lookAhead is how many more draft steps are weighed before taking one.
	lookAhead = 8
)

// drafter runs the draft model. It has a prefix cache of its own, and reads a job's tokens only when it
// is about to guess, so a draft model that does not pay costs little.
type drafter struct {
	model     Model
	limits    Limits
	cache     *cache
	vocabSize int
	// row holds logits at the target's width.
	row []float32
	// agreement is that of recent jobs, and is where a new one starts.
	agreement    draft.Odds
	stepSeconds  float64
	rested, rest int
	now          func() time.Time
	notice       func(error) error
}

func newDrafter(model Model, vocabSize, targetVocabSize int, now func() time.Time) *drafter {
	return &drafter{
		model: model, limits: model.Limits(), cache: newCache(model, now), vocabSize: vocabSize, now: now,
		row:       slices.Repeat([]float32{float32(math.Inf(-1))}, targetVocabSize),
		agreement: draft.NewOdds(hopedAgreement), rest: shortestRest,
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
	if len(active) == 0 {
		return 0
	}
	pays := func() bool { return d.anotherStepPays(batch, active, guesses, costs, maxRows, spent) }
	for steps, least := 0, d.leastSteps(pays()); len(active) > 0 && (steps < least || steps > 0 && pays()); steps++ {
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

// leastSteps is how many steps to take whatever they promise. The end of a rest takes two:
// one to catch up, and one to be timed.
func (d *drafter) leastSteps(pays bool) int {
	if pays {
		d.rested, d.rest = 0, max(d.rest-1, shortestRest)
		return 1
	}
	if d.rested++; d.rested < d.rest {
		return 0
	}
	d.rested, d.rest = 0, min(4*d.rest, longestRest)
	return 2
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
	return float64(unread)/prefillPerStep*d.stepSeconds <= likelySaving*float64(j.gen.Room())*costs.Seconds(1)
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

func (d *drafter) judge(j *job, guesses []draft.Guess, sampled []int32) {
	judged, right := draft.Judge(guesses, sampled)
	for i := range judged {
		d.agreement.Observe(i < right)
		j.agreement.Observe(i < right)
	}
}

func (d *drafter) release(j *job) {
	if j.draftSlot != nil {
		d.cache.release(j.draftSlot)
		j.draftSlot = nil
	}
}
