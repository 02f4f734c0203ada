package history_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/core/history"
	"github.com/tacho/tacho/core/history/historytest"
	"github.com/tacho/tacho/core/report"
)

// requireSum checks a group against the plain sum of the records that belong in it.
func requireSum(t *testing.T, group *history.Group, records []report.Record, belongs func(report.Record) bool) {
	t.Helper()
	want := history.Group{Model: group.Model, Key: group.Key, Start: group.Start, Outcomes: map[string]int64{}, CachedTokens: new(int64), CacheKnownTokens: new(int64)}
	var firstTokens, durations, speeds []float64
	for _, r := range records {
		if !belongs(r) {
			continue
		}
		want.Requests++
		want.Outcomes[r.Outcome()]++
		want.PromptTokens += int64(r.Prompt)
		*want.CachedTokens += int64(r.Cached.Or(0))
		*want.CacheKnownTokens += int64(r.Prompt)
		want.CompletionTokens += int64(r.Completion)
		want.DraftTokens += int64(r.Drafted)
		want.DraftAcceptedTokens += int64(r.Accepted)
		if durations = append(durations, r.Duration.Seconds()*1e3); r.Completion > 0 {
			firstTokens = append(firstTokens, (r.Queue.Or(0)+r.Prefill.Or(0)).Seconds()*1e3)
		}
		if r.Completion > 1 {
			speeds = append(speeds, *r.Report().PredictedPerSecond)
		}
	}
	near := func(got *history.Percentiles, values []float64) *history.Percentiles {
		if len(values) == 0 {
			return nil
		}
		slices.Sort(values)
		for percent, value := range map[int]float64{50: got.P50, 90: got.P90, 99: got.P99} {
			require.InEpsilon(t, values[(len(values)*percent+99)/100-1], value, 0.01)
		}
		return got
	}
	want.TTFTMS, want.DurationMS = near(group.TTFTMS, firstTokens), near(group.DurationMS, durations)
	want.PredictedPerSecond = near(group.PredictedPerSecond, speeds)
	require.Equal(t, want, *group)
}

func TestStatsEqualTheSumOfTheirRows(t *testing.T) {
	t.Parallel()
	const span, count, limit = 2 * time.Hour, 3000, 2000
	random, begin := rand.New(rand.NewPCG(1, 2)), time.Unix(1_700_000_123, 0)
	instant := func() time.Time {
		// Many fall on the very edge of a summary.
		return begin.Add(time.Duration(random.Int64N(int64(span)))).Truncate([]time.Duration{time.Microsecond, time.Minute}[random.IntN(2)])
	}
	var records []report.Record
	c := newConfig(t)
	c.History.MaxRequests = limit
	store := open(t, c)
	historytest.Fill(t, store, admin, count, func(i int) report.Record {
		records = append(records, historytest.RandomRecord(random, i, instant(), "root", "ann", "bob"))
		return records[i]
	})
	// The sums must hold after pruning, whichever rows that took.
	kept, err := store.Requests(t.Context(), admin, history.Filter{}, "", count)
	require.NoError(t, err)
	require.Len(t, kept, limit)
	ids := map[string]bool{}
	for _, r := range kept {
		ids[r.ID] = true
	}
	records = slices.DeleteFunc(records, func(r report.Record) bool { return !ids[r.ID] })
	for _, step := range slices.Repeat([]int64{0, 0, 13, 35, 60, 90, 900, 1440, 3600}, 3) {
		window := []time.Time{instant(), instant()}
		slices.SortFunc(window, time.Time.Compare)
		f := history.Filter{Since: window[0], Until: window[1], Key: []string{"", "ann"}[random.IntN(2)], Model: []string{"", "model2"}[random.IntN(2)]}
		chosen := slices.DeleteFunc(slices.Clone(records), func(r report.Record) bool {
			return r.Arrived.Before(f.Since) || !r.Arrived.Before(f.Until) || f.Key != "" && r.Key != f.Key || f.Model != "" && r.Model != f.Model
		})
		stats, err := store.Stats(t.Context(), admin, f, time.Duration(step)*time.Second)
		require.NoError(t, err)
		requireSum(t, stats.Total, chosen, func(report.Record) bool { return true })
		var counted int64
		for _, g := range slices.Concat(stats.Models, stats.Keys, stats.Series) {
			counted += g.Requests
			requireSum(t, g, chosen, func(r report.Record) bool {
				return g.Model != nil && r.Model == *g.Model || g.Key != nil && r.Key == *g.Key || g.Start != nil && r.Arrived.Unix()/step*step == *g.Start
			})
		}
		require.EqualValues(t, (2+min(step, 1))*stats.Total.Requests, counted, "each request is of one model, one key and one point")
	}
}
