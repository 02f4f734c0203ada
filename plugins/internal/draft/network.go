package draft

import (
	"errors"
	"math"
	"slices"

	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/sdk"
)

// lookAhead is how many further draft steps are considered when deciding whether to take the next.
const lookAhead = 8

// network is a draft model or a head. Each of its forward passes adds one token to each request's draft.
type network interface {
	// worthStarting reports whether catching up with a request's tokens could save time overall.
	worthStarting(*Request, *costs) bool
	// step runs one forward pass, and returns the requests that gained a draft token.
	step([]*Request) (drafted []*Request)
	release(*Request)
}

// networkDrafter runs a network only while that is expected to save time, so that a poor network costs little.
type networkDrafter struct {
	network network
	source  sdk.DraftSource
	// depth is the longest draft for one request.
	depth  int
	failed func(error)
	// row holds logits at the target's width.
	row []float32
	// scopes holds the statistics that each cache scope's last request ended with.
	scopes scopes[networkStats]
	// seconds is the duration of a round's first step, and that of a later one.
	seconds [2]float64
}

// networkState is what [networkDrafter] keeps of a request.
type networkState struct {
	// networkDraft holds the network's draft for this step.
	networkDraft []draftToken
	stats        *networkStats
	// broken says that the network failed on this request.
	broken bool
	// asked is the length of the sequence when a head last drafted for it.
	asked int
	// cached is the request in a draft model's cache.
	cached kvcache.Request
}

func newNetworkDrafter(source sdk.DraftSource, depth, vocabSize int, failed func(error)) *networkDrafter {
	return &networkDrafter{source: source, depth: depth, failed: failed, row: slices.Repeat([]float32{float32(math.Inf(-1))}, vocabSize)}
}

// Draft runs the network for as long as another pass is expected to save time.
func (d *networkDrafter) Draft(round *Round) {
	var active []int
	others := slices.Clone(round.drafts)
	for i, r := range round.requests {
		if r.networkDraft = nil; r.stats == nil {
			r.stats = d.scopes.open(r.scope, newNetworkStats).inherit()
		}
		if round.costs.resizes != nil && expectedAccepted(others[i]) < minGainForResize {
			others[i] = nil
		}
		// The network would add nothing to a long draft of likelier tokens.
		limit := min(d.draftLimit(r), lookAhead)
		if limit > 0 && !r.broken && (len(others[i]) < limit || others[i][0].chance < r.stats.at(0).chance()) && d.network.worthStarting(r, round.costs) {
			active = append(active, i)
		}
	}
	if len(active) == 0 {
		return
	}
	pays := d.anotherStepPays(round, others, active, 0)
	if !shouldDraft(round, active, pays) {
		return
	}
	for steps := 0; len(active) > 0 && (steps == 0 || d.anotherStepPays(round, others, active, steps)); steps++ {
		var requests []*Request
		for _, i := range active {
			requests = append(requests, round.requests[i])
		}
		drafted := d.network.step(requests)
		round.computed, round.spent = true, round.spent+d.stepSeconds(steps)
		active = slices.DeleteFunc(active, func(i int) bool {
			r := round.requests[i]
			if last := len(r.networkDraft) - 1; last >= 0 && pays {
				round.costs.resizes.stabilize(&r.networkDraft[last], r.stats.at(last).chance())
			}
			round.drafts[i] = merge(r.networkDraft, others[i])
			return !slices.Contains(drafted, r) || len(r.networkDraft) >= d.draftLimit(r)
		})
	}
}

func (d *networkDrafter) Learn(r *Request, sampled []int32) {
	d.score(r, r.networkDraft, sampled)
	r.networkDraft = nil
}

func (d *networkDrafter) Release(r *Request) {
	if r.networkDraft = nil; r.stats != nil {
		*d.scopes.open(r.scope, newNetworkStats) = *r.stats
	}
	d.network.release(r)
}

func (d *networkDrafter) draftLimit(r *Request) int { return min(r.draftLimit(), d.depth) }

// shouldDraft reports whether to run the network in this round: because it is expected to pay off, or because a
// request's backoff has ended.
func shouldDraft(round *Round, active []int, pays bool) bool {
	trialDue := false
	for _, i := range active {
		if t := round.requests[i].stats; pays {
			t.endBackoff()
		} else if t.trialDue() {
			trialDue = true
		}
	}
	return pays || trialDue
}

// anotherStepPays reports whether some number of further passes is expected to beat stopping now. It assumes that the
// network will keep agreeing with the other drafters, if it has so far.
func (d *networkDrafter) anotherStepPays(round *Round, others [][]draftToken, active []int, taken int) bool {
	_, ifStopped := round.costs.plan(round.drafts, round.maxRows(), round.spent)
	projected, own, spent := slices.Clone(round.drafts), make([][]draftToken, len(others)), round.spent
	for _, i := range active {
		own[i] = slices.Clip(round.requests[i].networkDraft)
	}
	for step := taken; step < min(taken+lookAhead, d.depth); step++ {
		for _, i := range active {
			if r := round.requests[i]; step < d.draftLimit(r) {
				g := draftToken{chance: r.stats.at(step).chance(), fromNetwork: true}
				if step < len(others[i]) {
					g.token = others[i][step].token
				}
				own[i] = append(own[i], g)
				projected[i] = merge(own[i], others[i])
			}
		}
		spent += d.stepSeconds(step)
		if _, rate := round.costs.plan(projected, round.maxRows(), spent); rate > ifStopped {
			return true
		}
	}
	return false
}

// stepSeconds estimates a pass that follows that many others in its round. It is 0 until one has been timed, so that
// the network gets tried.
func (d *networkDrafter) stepSeconds(before int) float64 {
	if before > 0 {
		return min(d.seconds[0], d.seconds[1])
	}
	return d.seconds[0]
}

// timed records a pass's duration. A fast one moves the estimate more than a slow one, which may be a stall of the
// machine.
func (d *networkDrafter) timed(before int, seconds float64) {
	switch mean := &d.seconds[min(before, 1)]; {
	case *mean == 0:
		*mean = seconds
	case seconds < *mean:
		*mean += (seconds - *mean) / 2
	default:
		*mean += (min(seconds, 2**mean) - *mean) / 8
	}
}

// read samples the draft token that follows history, with the reply's own sampler.
func (d *networkDrafter) read(r *Request, row *sample.Row, history []int32) (g draftToken, ok bool) {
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
	g = r.stats.newToken(token, math.Exp(logprob))
	g.source = d.source
	return g, true
}

// atTargetWidth pads or cuts a row, since vocabularies may differ at their ends.
func (d *networkDrafter) atTargetWidth(row *sample.Row) *sample.Row {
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

func (d *networkDrafter) score(r *Request, draft []draftToken, sampled []int32) {
	if len(draft) > 0 {
		r.stats.score(draft, sampled)
	}
}

// fail reports a network's error. The target does not need the network, so the requests go on without its drafts.
func (d *networkDrafter) fail(requests []*Request, err error) {
	if errors.Is(err, kvcache.ErrNoSpace) {
		return // The next round may have room.
	}
	d.failed(err)
	for _, r := range requests {
		r.broken = true
	}
}

// pick samples from a network's logits the token that follows its draft so far.
func (r *Request) pick(row *sample.Row, history []int32) (id int32, ok bool, err error) {
	if r.reply.Guide == nil {
		return r.reply.Sampler.PickFrom(row, history)
	}
	return r.reply.Guide.PickDraft(row, history, tokensOf(r.networkDraft))
}

func withDraft(r *Request) []int32 {
	return append(slices.Clip(r.reply.Target.Tokens), tokensOf(r.networkDraft)...)
}
