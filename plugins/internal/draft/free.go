package draft

// Free returns the drafter whose guesses cost nothing to make.
func Free() Drafter { return free{} }

type free struct{}

// freeState is what [Free] keeps of a request.
type freeState struct {
	// looked holds the lookup's guesses for this step.
	looked []guess
}

func (free) Draft(round *Round) {
	for i, r := range round.requests {
		r.look()
		round.guesses[i] = r.looked
	}
}

func (free) Learn(r *Request, sampled []int32) {
	judge(r.looked, sampled)
	r.looked = nil
}

func (free) Release(r *Request) { r.looked = nil }

// look takes the lookup's guesses, as far as the reply could follow them.
func (r *Request) look() {
	if r.reply.Lookup == nil {
		return
	}
	if r.looked = r.reply.Lookup.propose(r.reply.Target.Tokens, r.guessLimit()); r.reply.Guide != nil {
		r.looked = r.looked[:r.reply.Guide.Allowed(tokensOf(r.looked))]
	}
}
