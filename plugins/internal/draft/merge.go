package draft

import "slices"

// merge combines a network's draft, a, with another drafter's, b. While they agree, each token gets the higher of its
// two chances. From where they differ, it follows the one with more expected accepted tokens.
func merge(a, b []draftToken) (run []draftToken) {
	for ; len(a) > 0 && len(b) > 0 && a[0].token == b[0].token; a, b = a[1:], b[1:] {
		g := b[0]
		if a[0].chance > g.chance {
			g = a[0]
		}
		g.fromNetwork = a[0].fromNetwork
		run = append(run, g)
	}
	if expectedAccepted(a) > expectedAccepted(b) {
		return append(run, a...)
	}
	return append(run, b...)
}

// expectedAccepted is the expected number of a draft's tokens that will be accepted.
func expectedAccepted(run []draftToken) (expected float64) {
	for _, g := range slices.Backward(run) {
		expected = g.chance * (1 + expected)
	}
	return expected
}
