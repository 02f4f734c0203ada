package draft

import "slices"

// merge joins a network's run and another. Where they agree, each guess has the better of its chances. From where they part,
// it follows the one that promises more.
func merge(a, b []guess) (run []guess) {
	for ; len(a) > 0 && len(b) > 0 && a[0].token == b[0].token; a, b = a[1:], b[1:] {
		g := b[0]
		if a[0].chance > g.chance {
			g = a[0]
		}
		g.lasting = a[0].lasting
		run = append(run, g)
	}
	if promise(a) > promise(b) {
		return append(run, a...)
	}
	return append(run, b...)
}

// promise is the number of a run's guesses that are expected to hold.
func promise(run []guess) (expected float64) {
	for _, g := range slices.Backward(run) {
		expected = g.chance * (1 + expected)
	}
	return expected
}
