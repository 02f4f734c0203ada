package draft

// confidence learns what a network's probability for its own token says about the target's choice.
type confidence struct{ bands [5]odds }

// newConfidence starts by trusting the network.
func newConfidence() *confidence {
	var c confidence
	for i, prior := range [...]float64{0.35, 0.5, 0.65, 0.8, 0.95} {
		c.bands[i] = newOdds(prior)
	}
	return &c
}

// guess rates a token to which the network gave that probability.
func (c *confidence) guess(token int32, probability float64) guess {
	band := &c.bands[min(max(int(probability*float64(len(c.bands))), 0), len(c.bands)-1)]
	return guess{token: token, chance: band.chance(), odds: band}
}
