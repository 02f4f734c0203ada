package draft

import (
	"math"
	"slices"
	"time"

	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/sample"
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

// Model is a draft model, which can take guesses back and has room for the target's sequences.
type Model struct {
	Cache  kvcache.Model
	Limits kvcache.Limits
	// Batch is the most tokens in one step, and Rows the most rows of logits.
	Batch, Rows int
	// Step computes the spans, and returns their rows in order.
	Step func([]Span) ([]sample.Row, error)
	// The vocabularies may differ in their padding.
	VocabSize, TargetVocabSize int
	Now                        func() time.Time
	// Failed is told of the model's errors. The requests go on without its drafts.
	Failed func(error)
}

// Span appends tokens to a sequence of a draft model, and asks for the logits after each of the last Rows of them.
type Span struct {
	Seq    kvcache.Seq
	Tokens []int32
	Rows   int
	// Guesses is how many of the sequence's last tokens may yet be taken back.
	Guesses int
}

// modelDrafter runs the draft model. It has a prefix cache of its own, and reads a request's tokens only when it
// is about to guess, so a draft model that does not pay costs little.
type modelDrafter struct {
	model Model
	cache *kvcache.Live
	// row holds logits at the target's width.
	row []float32
	// agreement is that of recent requests, and is where a new one starts.
	agreement    odds
	stepSeconds  float64
	rested, rest int
}

func newModelDrafter(model Model) *modelDrafter {
	return &modelDrafter{
		model: model, cache: kvcache.NewLive(model.Cache, model.Limits, model.Now),
		row:       slices.Repeat([]float32{float32(math.Inf(-1))}, model.TargetVocabSize),
		agreement: newOdds(hopedAgreement), rest: shortestRest,
	}
}

// draft puts the model's guesses in place of weaker ones, a token at a time for as long as another is
// expected to pay. It returns the time that those steps are reckoned to have taken.
func (d *modelDrafter) draft(batch []*Request, guesses [][]guess, costs *costs, maxRows int) (spent float64) {
	var active []int
	for i, r := range batch {
		if r.confidence == nil {
			r.confidence, r.agreement = newConfidence(), newOdds(d.agreement.chance())
		}
		lookupIsBetter := len(guesses[i]) > 0 && guesses[i][0].chance >= r.agreement.chance()
		if d.guessLimit(r) > 0 && !lookupIsBetter && d.worthReading(r, costs) {
			active = append(active, i)
		}
	}
	if len(active) == 0 {
		return 0
	}
	pays := func() bool { return d.anotherStepPays(batch, active, guesses, costs, maxRows, spent) }
	for steps, least := 0, d.leastSteps(pays()); len(active) > 0 && (steps < least || steps > 0 && pays()); steps++ {
		var requests []*Request
		for _, i := range active {
			requests = append(requests, batch[i])
		}
		guessed := d.step(requests)
		spent += d.stepSeconds
		active = slices.DeleteFunc(active, func(i int) bool {
			r := batch[i]
			if len(r.modelled) > 0 {
				guesses[i] = r.modelled
			}
			return !slices.Contains(guessed, r) || len(r.modelled) >= d.guessLimit(r)
		})
	}
	return spent
}

func (d *modelDrafter) guessLimit(r *Request) int {
	return min(r.guessLimit(), d.model.Limits.MostGuesses())
}

// leastSteps is how many steps to take whatever they promise. The end of a rest takes two:
// one to catch up, and one to be timed.
func (d *modelDrafter) leastSteps(pays bool) int {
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
func (d *modelDrafter) worthReading(r *Request, costs *costs) bool {
	const prefillPerStep, likelySaving = 6, 0.25
	unread := len(r.reply.Target.Tokens)
	if r.cached.Running() {
		unread -= len(r.cached.Computed())
	} else {
		unread -= d.cache.Lookup(r.toCache())
	}
	return float64(unread)/prefillPerStep*d.stepSeconds <= likelySaving*float64(r.reply.Room())*costs.seconds(1)
}

func (d *modelDrafter) anotherStepPays(batch []*Request, active []int, guesses [][]guess, costs *costs, maxRows int, spent float64) bool {
	_, ifStopped := costs.plan(guesses, maxRows, spent)
	hoped := slices.Clone(guesses)
	for _, i := range active {
		hoped[i] = slices.Clip(batch[i].modelled)
	}
	for steps := 1; steps <= lookAhead; steps++ {
		for _, i := range active {
			if r := batch[i]; len(hoped[i]) < d.guessLimit(r) {
				hoped[i] = append(hoped[i], guess{chance: r.agreement.chance()})
			}
		}
		if _, rate := costs.plan(hoped, maxRows, spent+float64(steps)*d.stepSeconds); rate > ifStopped {
			return true
		}
	}
	return false
}

func (d *modelDrafter) judge(r *Request, guesses []guess, sampled []int32) {
	judged, right := judge(guesses, sampled)
	for i := range judged {
		d.agreement.observe(i < right)
		r.agreement.observe(i < right)
	}
}
