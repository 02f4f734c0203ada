package draft

// networkStats holds a network's acceptance rates and its backoff.
type networkStats struct {
	// byDepth is the acceptance rate of a draft's first, second and any later token, given that those before it were
	// accepted.
	byDepth [3]acceptance
	// byConfidence is the acceptance rate by the network's own probability for the token: below 0.02, and then by
	// fifths.
	byConfidence [6]acceptance
	// A network that does not pay off is skipped for backoff rounds, which skipped counts. It then runs for trials
	// rounds, whatever they are expected to gain.
	skipped, backoff, trials int
}

const (
	priorAcceptance        = 0.8
	minBackoff, maxBackoff = 8, 512
)

// newNetworkStats starts with optimistic rates, so that a network gets tried.
func newNetworkStats() *networkStats {
	t := &networkStats{backoff: minBackoff}
	copy(t.byDepth[:], acceptancesOf(priorAcceptance, priorAcceptance, priorAcceptance))
	copy(t.byConfidence[:], acceptancesOf(0.05, 0.35, 0.5, 0.65, 0.8, 0.95))
	return t
}

// inherit returns a copy with discounted rates, for a new request to start from.
func (t networkStats) inherit() *networkStats {
	discount(t.byDepth[:])
	discount(t.byConfidence[:])
	return &t
}

// endBackoff ends the current backoff and shortens the next, as the network pays off.
func (t *networkStats) endBackoff() {
	t.skipped, t.backoff, t.trials = 0, max(t.backoff-1, minBackoff), 0
}

// trialDue counts a round in which the network would not pay off, and reports whether to run it anyway. A trial takes
// one round to catch up. Unless the acceptance rate is poor, it takes a second so that the network can be timed.
func (t *networkStats) trialDue() bool {
	if t.skipped++; t.skipped >= t.backoff {
		t.skipped, t.backoff, t.trials = 0, min(8*t.backoff, maxBackoff), 1
		if t.at(0).chance() > priorAcceptance/2 {
			t.trials++
		}
	}
	t.trials--
	return t.trials >= 0
}

// at is the acceptance rate of a draft token that has that many before it.
func (t *networkStats) at(before int) *acceptance { return &t.byDepth[min(before, len(t.byDepth)-1)] }

// newToken makes a draft token to which the network gave that probability.
func (t *networkStats) newToken(token int32, probability float64) draftToken {
	band := &t.byConfidence[0]
	if probability >= 0.02 {
		band = &t.byConfidence[1+min(int(5*probability), 4)]
	}
	return draftToken{token: token, chance: band.chance(), acceptance: band}
}

// score updates the rates from a draft, which must start at depth 0.
func (t *networkStats) score(draft []draftToken, sampled []int32) {
	compared, accepted := score(draft, sampled)
	for i := range compared {
		t.at(i).observe(i < accepted)
	}
	// A token that had almost no confidence and was rejected counts three times, so that a useless network soon backs
	// off.
	if accepted == 0 && draft[0].acceptance == &t.byConfidence[0] {
		t.at(0).observe(false)
		t.at(0).observe(false)
	}
	// An accepted token from a network with a low rate brings its next trial nearer.
	if accepted > 0 && t.at(0).chance() < priorAcceptance {
		t.backoff = max(t.backoff/2, minBackoff)
	}
	// A depth that is no longer tried drifts towards the one before it, so that a bad start does not rule it out for good.
	if accepted == len(draft) && accepted < len(t.byDepth) {
		const drift = 0.03
		next := t.at(accepted)
		next.hits += drift * (t.at(accepted-1).chance()*next.trials - next.hits)
	}
}
