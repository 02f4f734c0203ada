package bandwidth

import (
	"math"
	"sort"
	"time"

	"github.com/tacho/tacho/sdk"
)

// Meter adds up the bytes that a step must read. Each part comes with the speed of the device that holds it. A speed of
// 0 makes the total unknown, as it is for the zero value.
type Meter struct {
	weights cost
	// states is the seconds for one sequence's recurrent states. caches is the seconds for one token's keys and values,
	// by window size.
	states  float64
	caches  map[int]float64
	experts map[routing]cost
	unknown bool
}

type cost struct{ bytes, seconds float64 }

type routing struct{ experts, active int }

// used is the expected share of the experts that so many rows choose, if each chooses uniformly and independently.
func (r routing) used(rows int) float64 {
	if r.active <= 0 || r.active >= r.experts {
		return 1
	}
	return 1 - math.Pow(1-float64(r.active)/float64(r.experts), float64(rows))
}

func (m *Meter) seconds(speed int64, bytes float64) float64 {
	if speed <= 0 {
		m.unknown = m.unknown || bytes > 0
		return 0
	}
	return bytes / float64(speed)
}

func (m *Meter) plus(c cost, speed, bytes int64) cost {
	return cost{c.bytes + float64(bytes), c.seconds + m.seconds(speed, float64(bytes))}
}

// AddWeights counts bytes that every step reads once.
func (m *Meter) AddWeights(speed, bytes int64) { m.weights = m.plus(m.weights, speed, bytes) }

// AddExperts counts the bytes of all of a layer's routed experts, of which a row uses the active ones.
func (m *Meter) AddExperts(speed, bytes int64, experts, active int) {
	if m.experts == nil {
		m.experts = map[routing]cost{}
	}
	m.experts[routing{experts, active}] = m.plus(m.experts[routing{experts, active}], speed, bytes)
}

// AddCache counts the keys and values that a layer keeps of each token. A window of 0 is none.
func (m *Meter) AddCache(speed int64, tokenBytes float64, window int) {
	if m.caches == nil {
		m.caches = map[int]float64{}
	}
	if window == 0 {
		window = math.MaxInt
	}
	m.caches[window] += m.seconds(speed, tokenBytes)
}

// AddState counts what a recurrent layer keeps of each sequence.
func (m *Meter) AddState(speed, bytes int64) { m.states += m.seconds(speed, float64(bytes)) }

func (m *Meter) weightsFor(rows int) cost {
	total := m.weights
	for r, c := range m.experts {
		used := r.used(rows)
		total = cost{total.bytes + used*c.bytes, total.seconds + used*c.seconds}
	}
	return total
}

// Bandwidth is the bytes a second at which one row's weights are read, from one device after another.
func (m *Meter) Bandwidth() sdk.Opt[int64] {
	c := m.weightsFor(1)
	if m.unknown || c.seconds == 0 {
		return sdk.Opt[int64]{}
	}
	return sdk.Some(int64(math.Round(c.bytes / c.seconds)))
}

// Time is how long the reading of a step takes, or 0 if that is unknown. lengths has the tokens of each of its
// sequences, less those that are counted with another.
func (m *Meter) Time(rows int, lengths []int) time.Duration {
	if m.unknown {
		return 0
	}
	seconds := m.weightsFor(rows).seconds + float64(len(lengths))*m.states
	for window, perToken := range m.caches {
		for _, length := range lengths {
			seconds += perToken * float64(min(length, window))
		}
	}
	return time.Duration(seconds * float64(time.Second))
}

// Shared is the length of the longest prefix that a sequence's cells or pages have in common with an earlier
// sequence's. It relies on two sequences that differ at one position differing at all later ones.
func Shared[Cell comparable](cells []Cell, earlier [][]Cell) (shared int) {
	for _, other := range earlier {
		if most := min(len(cells), len(other)); shared < most && cells[shared] == other[shared] {
			shared = sort.Search(most, func(i int) bool { return cells[i] != other[i] })
		}
	}
	return shared
}
