package quantize

import (
	"cmp"
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/arch"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
)

const (
	leastBits = 1
	mostBits  = 8
	// plainBits leaves the head unquantized.
	plainBits = 16
)

// group is matrices of one layer that get the same number of bits.
type group struct {
	linears   []arch.Linear
	layer     int
	attention bool
}

func groups(m *arch.Model, i int) []group {
	l := m.Layers[i]
	var ups, downs []arch.Linear
	for _, e := range l.Experts {
		ups, downs = append(ups, e.Gate, e.Up), append(downs, e.Down)
	}
	return []group{{[]arch.Linear{l.Query, l.Key, l.Value}, i, true}, {[]arch.Linear{l.Output}, i, true}, {ups, i, false}, {downs, i, false}}
}

// paddedWeights is the number of weights that the matrices have once quantized.
func paddedWeights(linears ...arch.Linear) (total int64) {
	for _, l := range linears {
		total += int64(exl3.Pad(l.In)) * int64(exl3.Pad(l.Out))
	}
	return total
}

// allocate gives each of the layers' matrices whole bits, with a mean of at most the one asked for, which it
// returns. Extra bits go to attention first, and from both ends of the model inwards.
func allocate(m *arch.Model, asked float64) (bits map[string]int, mean float64) {
	var (
		all     []group
		weights int64
	)
	for i := range m.Layers {
		all = append(all, groups(m, i)...)
	}
	rank := func(g group) int {
		depth := min(g.layer, len(m.Layers)-1-g.layer)
		if g.attention {
			return depth
		}
		return len(m.Layers) + depth
	}
	slices.SortStableFunc(all, func(a, b group) int { return cmp.Compare(rank(a), rank(b)) })
	levels := slices.Repeat([]int{int(asked)}, len(all))
	for _, g := range all {
		weights += paddedWeights(g.linears...)
	}
	used, budget := int64(asked)*weights, int64(asked*float64(weights))
	for before := int64(0); used > before; {
		before = used
		for i, g := range all {
			if cost := paddedWeights(g.linears...); levels[i] < mostBits && used+cost <= budget {
				levels[i], used = levels[i]+1, used+cost
			}
		}
	}
	bits = map[string]int{}
	for i, g := range all {
		for _, l := range g.linears {
			bits[l.Name] = levels[i]
		}
	}
	return bits, float64(used) / float64(weights)
}
