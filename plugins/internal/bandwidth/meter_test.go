package bandwidth

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

// At this speed a byte takes a millisecond.
const slow = 1000

func TestAStepReadsWeightsOnceAndEachSequencesOwn(t *testing.T) {
	var m Meter
	m.AddWeights(slow, 5000)
	m.AddCache(slow, 2, 0)
	m.AddCache(slow, 3, 10)
	m.AddState(slow, 70)
	require.InDelta(t, 5000+2*104+3*(10+4)+2*70, m.Time(6, []int{100, 4}).Seconds()*1000, 0.001)
}

func TestExpertsAreThoseThatRandomRowsChoose(t *testing.T) {
	const experts, active, trials = 32, 4, 2000
	var m Meter
	m.AddExperts(slow, experts*1000, experts, active)
	random := rand.New(rand.NewPCG(1, 2))
	for _, rows := range []int{1, 3, 20} {
		distinct := 0
		for range trials {
			chosen := map[int]bool{}
			for range rows {
				for _, e := range random.Perm(experts)[:active] {
					chosen[e] = true
				}
			}
			distinct += len(chosen)
		}
		require.InEpsilon(t, float64(distinct)/trials, m.Time(rows, nil).Seconds(), 0.01)
	}
}

func TestEachPartIsReadAtItsDevicesSpeed(t *testing.T) {
	var m Meter
	require.False(t, m.Bandwidth().IsSet())
	require.Zero(t, m.Time(1, []int{5}))

	m.AddWeights(9*slow, 9000)
	m.AddExperts(slow, 4000, 8, 2)
	m.AddWeights(0, 0)
	require.Equal(t, 2*time.Second, m.Time(1, nil))
	require.Equal(t, sdk.Some[int64](5*slow), m.Bandwidth())

	m.AddState(0, 1)
	require.False(t, m.Bandwidth().IsSet(), "one device was not measured")
	require.Zero(t, m.Time(1, nil))
}

func TestSharedIsTheLongestCommonPrefix(t *testing.T) {
	earlier := [][]int{{7, 8}, {1, 2, 9}, {1, 2, 3, 4, 10}, {1}, nil}
	require.Equal(t, 4, Shared([]int{1, 2, 3, 4, 5}, earlier))
	require.Equal(t, 3, Shared([]int{1, 2, 3}, earlier))
	require.Zero(t, Shared([]int{6, 11}, earlier))
	require.Zero(t, Shared(nil, earlier))
}
