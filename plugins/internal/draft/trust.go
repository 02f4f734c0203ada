package draft

// trust is what has been learnt of a network's guesses.
type trust struct {
	// agreement is how often a guess holds if those before it do: the first, the second, and any later one.
	agreement [3]odds
	// bands has the same by the network's own probability for its guess: next to none, and then by fifths.
	bands [6]odds
	// A network that does not pay rests. Then it has trials: rounds that it takes whatever they promise.
	rested, rest, trials int
}

const (
	hopedAgreement            = 0.8
	shortestRest, longestRest = 8, 512
)

// newTrust hopes for the best, so that a network gets its turn.
func newTrust() *trust {
	t := &trust{rest: shortestRest}
	copy(t.agreement[:], oddsOf(hopedAgreement, hopedAgreement, hopedAgreement))
	copy(t.bands[:], oddsOf(0.05, 0.35, 0.5, 0.65, 0.8, 0.95))
	return t
}

// handedOn is where a new request starts.
func (t trust) handedOn() *trust {
	loosen(t.agreement[:])
	loosen(t.bands[:])
	return &t
}

// work ends a rest, as the network pays, and shortens the next.
func (t *trust) work() { t.rested, t.rest, t.trials = 0, max(t.rest-1, shortestRest), 0 }

// tried counts a round in which the network would not pay, and says whether it is to be tried all the same.
// That takes a round to catch up and, unless the network is at fault for its guesses, another to be timed.
func (t *trust) tried() bool {
	if t.rested++; t.rested >= t.rest {
		t.rested, t.rest, t.trials = 0, min(8*t.rest, longestRest), 1
		if t.at(0).chance() > hopedAgreement/2 {
			t.trials++
		}
	}
	t.trials--
	return t.trials >= 0
}

// at is the agreement of a guess that has that many before it.
func (t *trust) at(before int) *odds { return &t.agreement[min(before, len(t.agreement)-1)] }

// guess rates a token to which the network gave that probability.
func (t *trust) guess(token int32, probability float64) guess {
	band := &t.bands[0]
	if probability >= 0.02 {
		band = &t.bands[1+min(int(5*probability), 4)]
	}
	return guess{token: token, chance: band.chance(), odds: band}
}

// judge learns from guesses that begin a run.
func (t *trust) judge(guesses []guess, sampled []int32) {
	judged, right := judge(guesses, sampled)
	for i := range judged {
		t.at(i).observe(i < right)
	}
	// A network that has no idea, and is wrong, is soon given up.
	if right == 0 && guesses[0].odds == &t.bands[0] {
		t.at(0).observe(false)
		t.at(0).observe(false)
	}
	// A right guess from a network that was doubted brings its next trial nearer.
	if right > 0 && t.at(0).chance() < hopedAgreement {
		t.rest = max(t.rest/2, shortestRest)
	}
	// A depth that is no longer tried drifts towards the one before it, so that a bad start does not rule it out for good.
	if right == len(guesses) && right < len(t.agreement) {
		const drift = 0.03
		next := t.at(right)
		next.hits += drift * (t.at(right-1).chance()*next.trials - next.hits)
	}
}
