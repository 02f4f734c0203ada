package integration

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// holdings is what an idle server has, in each of its steady processes.
type holdings struct {
	goroutines  int
	descriptors []int
}

// holdings first closes every connection but its own.
func (s *soak) holdings(t *testing.T) (h holdings) {
	s.client.CloseIdleConnections()
	h.goroutines = int(s.metric(t, "go_goroutines"))
	for _, id := range s.steady {
		folder := fmt.Sprintf("/proc/%d/fd/", id)
		entries, err := os.ReadDir(folder)
		require.NoError(t, err)
		// The history opens a few connections as it needs them.
		h.descriptors = append(h.descriptors, len(slices.DeleteFunc(entries, func(e os.DirEntry) bool {
			target, _ := os.Readlink(folder + e.Name())
			return strings.Contains(target, "history.db")
		})))
	}
	return h
}

func (s *soak) checkNothingLeaked(t *testing.T, idle holdings) {
	s.until(t, "no request is in flight", func() bool { return s.get(t, "/v1/requests/live").count(t, "data.#") == 0 })
	for _, model := range victimModels {
		s.ok(t, "/admin/models/unload", object{"model": model})
	}
	for _, model := range steadyModels {
		s.fillContext(t, model, "No page is lost.")
	}
	var now holdings
	defer func() { t.Logf("idle before: %+v, after: %+v", idle, now) }()
	s.until(t, "the server holds what it held before", func() bool {
		now = s.holdings(t)
		for i := range now.descriptors {
			if now.descriptors[i] > idle.descriptors[i] {
				return false
			}
		}
		return now.goroutines <= idle.goroutines
	})
	var children []int
	for id, p := range allProcesses(t) {
		if slices.Contains(s.steady, p.parent) {
			children = append(children, id)
		}
	}
	require.ElementsMatch(t, s.steady[1:], children, "zombies count too")
}

func (s *soak) resident(t *testing.T) (sizes []int64) {
	for _, id := range s.steady {
		sizes = append(sizes, memoryOf(t, id, "VmRSS"))
	}
	return sizes
}

// checkMemoryIsFlat compares the last quarter of the samples with the second, by when the bounded caches have filled.
func (s *soak) checkMemoryIsFlat(t *testing.T, samples [][]int64) {
	for process := range s.steady {
		var medians []int64
		for quarter := range 4 {
			var sizes []int64
			for _, sample := range samples[quarter*len(samples)/4 : (quarter+1)*len(samples)/4] {
				sizes = append(sizes, sample[process]>>20)
			}
			slices.Sort(sizes)
			medians = append(medians, sizes[len(sizes)/2])
		}
		t.Logf("MB resident in each quarter: %v (%s)", medians, strings.TrimSpace(readFile(t, fmt.Sprintf("/proc/%d/comm", s.steady[process]))))
		// A short soak ends while the caches still fill, so it catches only a gross leak.
		allowed := int64(16)
		if *soakRequests < 5000 {
			allowed = 100
		}
		require.LessOrEqual(t, medians[3], medians[1]+allowed)
	}
}

// reported is what a completed reply told its client.
type reported struct {
	computed, cached, produced int64
	timings                    string
}

func (s *soak) remember(t *testing.T, d dialect, a answer) {
	r := reported{d.computed(a), d.cached(a), d.produced(a), a.last("timings").Raw}
	s.mu.Lock()
	defer s.mu.Unlock()
	require.NotContains(t, s.replies, a.requestID())
	s.replies[a.requestID()] = r
}

// checkTheBooks holds each reply to its row, and the rows to the metrics.
func (s *soak) checkTheBooks(t *testing.T) {
	sums, rows, unmatched := map[string]float64{}, 0, len(s.replies)
	visit := func(row gjson.Result) {
		rows++
		model, outcome := row.Get("model").Str, row.Get("outcome").Str
		require.NotContains(t, []string{"internal", "overloaded", "unsupported"}, outcome, row.Raw)
		if outcome == "crashed" {
			began := row.Get("created").Num
			overlaps := func(o [2]float64) bool { return began <= o[1] && began+row.Get("duration_ms").Num/1000 >= o[0]-0.01 }
			require.True(t, slices.ContainsFunc(s.outages, overlaps), "no signal explains %s", row.Raw)
		}
		sums[fmt.Sprintf("tacho_requests_total{model=%q,outcome=%q}", model, outcome)]++
		cached, produced := row.Get("cached_tokens").Int(), row.Get("completion_tokens").Int()
		read := row.Get("prompt_tokens").Int()
		if cut := row.Get("processed_tokens"); cut.Exists() {
			read = cut.Int()
		}
		for name, n := range map[string]int64{
			"prompt_tokens": read - cached + row.Get("timings.recomputed_n").Int(), "prompt_tokens_cached": cached, "tokens_predicted": produced,
			"spec_decode_num_draft_tokens":    row.Get("timings.draft_n").Int(),
			"spec_decode_num_accepted_tokens": row.Get("timings.draft_n_accepted").Int(),
		} {
			if model != "" {
				sums[fmt.Sprintf("llamacpp:%s_total{model=%q}", name, model)] += float64(n)
			}
		}
		if reply, ok := s.replies[row.Get("id").Str]; ok {
			unmatched--
			require.Equal(t, "ok", outcome)
			require.Equal(t, reply, reported{read - cached, cached, produced, row.Get("timings").Raw})
		}
	}
	for query := "/v1/requests?limit=1000"; query != ""; {
		page := s.get(t, query)
		for _, row := range page.last("data").Array() {
			visit(row)
		}
		if query = ""; page.last("has_more").Bool() {
			query = "/v1/requests?limit=1000&after=" + page.last("last_id").Str
		}
	}
	require.Zero(t, unmatched, "replies without a row")
	require.LessOrEqual(t, s.total(t, restarts), float64(len(s.outages)), "an engine crashed by itself")
	for line := range strings.Lines(s.get(t, "/metrics").text) {
		series, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		if sum, ok := sums[series]; ok {
			require.Equal(t, sum, number(t, value), series)
			delete(sums, series)
		}
	}
	require.Empty(t, sums, "sums without a series")
	require.Equal(t, float64(rows), s.total(t, "tacho_requests_total"))
	require.Equal(t, rows, s.get(t, "/v1/stats").count(t, "total.requests"))
	t.Logf("%d rows equal the metrics, and %d replies their rows", rows, len(s.replies))
}
