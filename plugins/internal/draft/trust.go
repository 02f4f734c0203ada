package draft

// trust is what has been learnt of a network's guesses.
type trust struct {
	// agreement is how often a guess holds if those before it do: the first, the second, and any later one.
	agreement [3]odds
	// bands has the same by the network's own probability for its guess.
	bands [5]odds
}

// newTrust hopes for the best, so that a network gets its turn.
func newTrust() (t trust) {
	for i := range t.agreement {
		t.agreement[i] = newOdds(0.8)
	}
	for i, prior := range [...]float64{0.35, 0.5, 0.65, 0.8, 0.95} {
		t.bands[i] = newOdds(prior)
	}
	return t
}

// handedOn is where a new request starts. It takes a few outcomes to move, but not as many as it rests on.
func (t trust) handedOn() *trust {
	const weight = 12
	for _, all := range [][]odds{t.agreement[:], t.bands[:]} {
		for i, o := range all {
			share := min(weight/o.trials, 1)
			all[i] = odds{o.hits * share, o.trials * share}
		}
	}
	return &t
}

// at is the agreement of a guess that has that many before it.
func (t *trust) at(before int) *odds { return &t.agreement[min(before, len(t.agreement)-1)] }

// guess rates a token to which the network gave that probability.
func (t *trust) guess(token int32, probability float64) guess {
	band := &t.bands[min(max(int(probability*float64(len(t.bands))), 0), len(t.bands)-1)]
	return guess{token: token, chance: band.chance(), odds: band}
}

// judge learns from guesses that begin a run.
func (t *trust) judge(guesses []guess, sampled []int32) {
	judged, right := judge(guesses, sampled)
	for i := range judged {
		t.at(i).observe(i < right)
	}
	// A depth that is no longer tried drifts towards the one before it, so that a bad start does not rule it out for good.
	if right == len(guesses) && right < len(t.agreement) {
		const drift = 0.03
		next := t.at(right)
		next.hits += drift * (t.at(right-1).chance()*next.trials - next.hits)
	}
}
