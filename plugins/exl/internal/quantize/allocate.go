package quantize

import (
	"cmp"
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/internal/model"
)

const (
	minBits = 1
	maxBits = 8
	// plainBits leaves the head unquantized.
	plainBits = 16
)

// group is a set of one layer's matrices that get the same number of bits.
type group struct {
	linears []model.Linear
	layer   int
	// first gives the group extra bits before the others. It marks small matrices that every token uses: attention, a
	// DeltaNet or a shared expert.
	first bool
}

// mixer returns the input projections and the output projection to quantize, of a layer's attention or DeltaNet.
func mixer(l model.Layer) (inputs []model.Linear, output model.Linear) {
	a := l.Attention
	if a == nil {
		return []model.Linear{l.DeltaNet.QKV, l.DeltaNet.Z}, l.DeltaNet.Output
	}
	return slices.DeleteFunc([]model.Linear{a.Query, a.Key, a.Value}, func(l model.Linear) bool { return l.Name == "" }), a.Output
}

func groups(m *model.Model, i int) []group {
	l := m.Layers[i]
	inputs, output := mixer(l)
	all := []group{{inputs, i, true}, {[]model.Linear{output}, i, true}}
	add := func(first bool, mlps ...model.MLP) {
		var ups, downs []model.Linear
		for _, e := range mlps {
			ups, downs = append(ups, e.Gate, e.Up), append(downs, e.Down)
		}
		all = append(all, group{ups, i, first}, group{downs, i, first})
	}
	if l.MLP != nil {
		add(l.MoE != nil, *l.MLP)
	}
	if l.MoE != nil {
		add(false, l.MoE.Experts...)
	}
	return all
}

// paddedWeights is the number of weights that the matrices have once quantized.
func paddedWeights(linears ...model.Linear) (total int64) {
	for _, l := range linears {
		total += int64(exl3.Pad(l.In)) * int64(exl3.Pad(l.Out))
	}
	return total
}

// allocate gives each of the layers' matrices a whole number of bits, and returns their mean, which is at most the one
// asked for. Extra bits go first to the layers at both ends of the model.
func allocate(m *model.Model, asked float64) (bits map[string]int, mean float64) {
	var (
		all     []group
		weights int64
	)
	for i := range m.Layers {
		all = append(all, groups(m, i)...)
	}
	rank := func(g group) int {
		depth := min(g.layer, len(m.Layers)-1-g.layer)
		if g.first {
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
			if cost := paddedWeights(g.linears...); levels[i] < maxBits && used+cost <= budget {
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
