package draft

import (
	"cmp"
	"math"
	"slices"

	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/sdk"
)

const (
	// hopedAgreement is what is assumed of a network until it is measured.
	hopedAgreement = 0.8
	// A network that does not pay rests, for four times as many steps each time.
	shortestRest, longestRest = 4, 256
	// lookAhead is how many more draft steps are weighed before taking one.
	lookAhead = 8
)

// network is a draft model or a head: what computes one more guess at a time.
type network interface {
	// worthStarting says whether catching up with a request could pay.
	worthStarting(*Request, *costs) bool
	// step returns the requests that gained a guess.
	step([]*Request) (guessed []*Request)
	release(*Request)
}

// paced runs a network for as long as that is expected to pay, so one that does not pay costs little.
type paced struct {
	network network
	source  sdk.DraftSource
	// depth is the most guesses for a request in one round.
	depth  int
	failed func(error)
	// row holds logits at the target's width.
	row []float32
	// agreement is that of recent requests, and is where a new one starts.
	agreement odds
	// seconds is the duration of a round's first step, and that of a later one.
	seconds      [2]float64
	rested, rest int
}

// pacedState is what [paced] keeps of a request.
type pacedState struct {
	// modelled holds the network's guesses for this step.
	modelled   []guess
	confidence *confidence
	agreement  odds
	// cached is the request in a draft model's cache.
	cached kvcache.Request
}

func newPaced(source sdk.DraftSource, depth, vocabSize int, failed func(error)) *paced {
	return &paced{
		source: source, depth: depth, failed: failed, row: slices.Repeat([]float32{float32(math.Inf(-1))}, vocabSize),
		agreement: newOdds(hopedAgreement), rest: shortestRest,
	}
}

// Draft puts the network's guesses in place of weaker ones, a token at a time.
func (d *paced) Draft(round *Round) {
	var active []int
	for i, r := range round.requests {
		if r.modelled = nil; r.confidence == nil {
			r.confidence, r.agreement = newConfidence(), newOdds(d.agreement.chance())
		}
		otherIsBetter := len(round.guesses[i]) > 0 && round.guesses[i][0].chance >= r.agreement.chance()
		if d.guessLimit(r) > 0 && !otherIsBetter && d.network.worthStarting(r, round.costs) {
			active = append(active, i)
		}
	}
	if len(active) == 0 {
		return
	}
	least := d.leastSteps(d.anotherStepPays(round, active, 0))
	for steps := 0; len(active) > 0 && (steps < least || steps > 0 && d.anotherStepPays(round, active, steps)); steps++ {
		var requests []*Request
		for _, i := range active {
			requests = append(requests, round.requests[i])
		}
		guessed := d.network.step(requests)
		round.spent += d.stepSeconds(steps)
		active = slices.DeleteFunc(active, func(i int) bool {
			r := round.requests[i]
			if len(r.modelled) > 0 {
				round.guesses[i] = r.modelled
			}
			return !slices.Contains(guessed, r) || len(r.modelled) >= d.guessLimit(r)
		})
	}
}

func (d *paced) Learn(r *Request, sampled []int32) {
	d.judge(r, r.modelled, sampled)
	r.modelled = nil
}

func (d *paced) Release(r *Request) {
	r.modelled = nil
	d.network.release(r)
}

func (d *paced) guessLimit(r *Request) int { return min(r.guessLimit(), d.depth) }

// leastSteps is how many steps to take whatever they promise. The end of a rest takes two:
// one to catch up, and one to be timed.
func (d *paced) leastSteps(pays bool) int {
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

func (d *paced) anotherStepPays(round *Round, active []int, taken int) bool {
	_, ifStopped := round.costs.plan(round.guesses, round.maxRows(), round.spent)
	hoped, spent := slices.Clone(round.guesses), round.spent
	for _, i := range active {
		hoped[i] = slices.Clip(round.requests[i].modelled)
	}
	for step := taken; step < min(taken+lookAhead, d.depth); step++ {
		for _, i := range active {
			if r := round.requests[i]; len(hoped[i]) < d.guessLimit(r) {
				hoped[i] = append(hoped[i], guess{chance: r.agreement.chance()})
			}
		}
		spent += d.stepSeconds(step)
		if _, rate := round.costs.plan(hoped, round.maxRows(), spent); rate > ifStopped {
			return true
		}
	}
	return false
}

// stepSeconds estimates a round's step that has that many before it.
func (d *paced) stepSeconds(before int) float64 {
	return cmp.Or(d.seconds[min(before, 1)], d.seconds[0], d.seconds[1])
}

// timed believes a quick step sooner than a slow one, which may be a stall of the machine.
func (d *paced) timed(before int, seconds float64) {
	switch mean := &d.seconds[min(before, 1)]; {
	case *mean == 0:
		*mean = seconds
	case seconds < *mean:
		*mean += (seconds - *mean) / 2
	default:
		*mean += (min(seconds, 2**mean) - *mean) / 8
	}
}

// read takes a guess at what follows history, as the reply's own sampler would choose it.
func (d *paced) read(r *Request, row *sample.Row, history []int32) (g guess, ok bool) {
	row = d.atTargetWidth(row)
	token, ok, err := r.pick(row, history)
	var logprob float64
	if ok {
		logprob, err = row.Logprob(token)
	}
	if err != nil {
		d.failed(err)
	}
	if err != nil || !ok {
		return g, false
	}
	g = r.confidence.guess(token, math.Exp(logprob))
	g.source = d.source
	return g, true
}

// atTargetWidth pads or cuts a row, since vocabularies may differ at their ends.
func (d *paced) atTargetWidth(row *sample.Row) *sample.Row {
	if len(row.Logits) == len(d.row) {
		return row
	}
	top := slices.DeleteFunc(slices.Clone(row.Top), func(c sample.Candidate) bool { return int(c.ID) >= len(d.row) })
	return &sample.Row{Top: top, Norm: row.Norm, Fetch: func() ([]float32, error) {
		logits, err := row.Whole()
		copy(d.row, logits)
		return d.row, err
	}}
}

func (d *paced) judge(r *Request, guesses []guess, sampled []int32) {
	judged, right := judge(guesses, sampled)
	for i := range judged {
		d.agreement.observe(i < right)
		r.agreement.observe(i < right)
	}
}

// pick samples from a network's logits, for the token after its earlier guesses.
func (r *Request) pick(row *sample.Row, history []int32) (id int32, ok bool, err error) {
	if r.reply.Guide == nil {
		return r.reply.Sampler.PickFrom(row, history)
	}
	return r.reply.Guide.Guess(row, history, tokensOf(r.modelled))
}

func withGuesses(r *Request) []int32 {
	return append(slices.Clip(r.reply.Target.Tokens), tokensOf(r.modelled)...)
}
