package draft

import (
	"errors"
	"math"
	"slices"

	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/sdk"
)

// lookAhead is how many more draft steps are weighed before taking one.
const lookAhead = 8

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
	// scopes has the trust that each one's last request ended with.
	scopes scopes[trust]
	// seconds is the duration of a round's first step, and that of a later one.
	seconds [2]float64
}

// pacedState is what [paced] keeps of a request.
type pacedState struct {
	// modelled holds the network's guesses for this step.
	modelled []guess
	trust    *trust
	// broken says that the network failed on this request.
	broken bool
	// asked is the length of the sequence when a head last guessed for it.
	asked int
	// cached is the request in a draft model's cache.
	cached kvcache.Request
}

func newPaced(source sdk.DraftSource, depth, vocabSize int, failed func(error)) *paced {
	return &paced{source: source, depth: depth, failed: failed, row: slices.Repeat([]float32{float32(math.Inf(-1))}, vocabSize)}
}

// Draft takes steps for as long as another is expected to pay.
func (d *paced) Draft(round *Round) {
	var active []int
	others := slices.Clone(round.guesses)
	for i, r := range round.requests {
		if r.modelled = nil; r.trust == nil {
			r.trust = d.scopes.open(r.scope, newTrust).handedOn()
		}
		if round.costs.resizes != nil && promise(others[i]) < worthAResize {
			others[i] = nil
		}
		// The network would add nothing to a long run of better guesses.
		limit := min(d.guessLimit(r), lookAhead)
		if limit > 0 && !r.broken && (len(others[i]) < limit || others[i][0].chance < r.trust.at(0).chance()) && d.network.worthStarting(r, round.costs) {
			active = append(active, i)
		}
	}
	if len(active) == 0 {
		return
	}
	pays := d.anotherStepPays(round, others, active, 0)
	if !awake(round, active, pays) {
		return
	}
	for steps := 0; len(active) > 0 && (steps == 0 || d.anotherStepPays(round, others, active, steps)); steps++ {
		var requests []*Request
		for _, i := range active {
			requests = append(requests, round.requests[i])
		}
		guessed := d.network.step(requests)
		round.computed, round.spent = true, round.spent+d.stepSeconds(steps)
		active = slices.DeleteFunc(active, func(i int) bool {
			r := round.requests[i]
			if last := len(r.modelled) - 1; last >= 0 && pays {
				round.costs.resizes.steady(&r.modelled[last], r.trust.at(last).chance())
			}
			round.guesses[i] = merge(r.modelled, others[i])
			return !slices.Contains(guessed, r) || len(r.modelled) >= d.guessLimit(r)
		})
	}
}

func (d *paced) Learn(r *Request, sampled []int32) {
	d.judge(r, r.modelled, sampled)
	r.modelled = nil
}

func (d *paced) Release(r *Request) {
	if r.modelled = nil; r.trust != nil {
		*d.scopes.open(r.scope, newTrust) = *r.trust
	}
	d.network.release(r)
}

func (d *paced) guessLimit(r *Request) int { return min(r.guessLimit(), d.depth) }

// awake says whether to draft in this round.
func awake(round *Round, active []int, pays bool) bool {
	tried := false
	for _, i := range active {
		if t := round.requests[i].trust; pays {
			t.work()
		} else if t.tried() {
			tried = true
		}
	}
	return pays || tried
}

// anotherStepPays hopes that the network will go on as the other drafters' guesses do, if it has so far.
func (d *paced) anotherStepPays(round *Round, others [][]guess, active []int, taken int) bool {
	_, ifStopped := round.costs.plan(round.guesses, round.maxRows(), round.spent)
	hoped, own, spent := slices.Clone(round.guesses), make([][]guess, len(others)), round.spent
	for _, i := range active {
		own[i] = slices.Clip(round.requests[i].modelled)
	}
	for step := taken; step < min(taken+lookAhead, d.depth); step++ {
		for _, i := range active {
			if r := round.requests[i]; step < d.guessLimit(r) {
				g := guess{chance: r.trust.at(step).chance(), lasting: true}
				if step < len(others[i]) {
					g.token = others[i][step].token
				}
				own[i] = append(own[i], g)
				hoped[i] = merge(own[i], others[i])
			}
		}
		spent += d.stepSeconds(step)
		if _, rate := round.costs.plan(hoped, round.maxRows(), spent); rate > ifStopped {
			return true
		}
	}
	return false
}

// stepSeconds estimates a round's step that has that many before it. It is 0 until one is timed, so that it gets its turn.
func (d *paced) stepSeconds(before int) float64 {
	if before > 0 {
		return min(d.seconds[0], d.seconds[1])
	}
	return d.seconds[0]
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
		d.fail([]*Request{r}, err)
	}
	if err != nil || !ok {
		return g, false
	}
	g = r.trust.guess(token, math.Exp(logprob))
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
	if len(guesses) > 0 {
		r.trust.judge(guesses, sampled)
	}
}

// fail reports a network's error. The target needs none of it, so the requests go on without its drafts.
func (d *paced) fail(requests []*Request, err error) {
	if errors.Is(err, kvcache.ErrNoSpace) {
		return // The next round may have room.
	}
	d.failed(err)
	for _, r := range requests {
		r.broken = true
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
