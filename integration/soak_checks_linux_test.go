package integration

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// resources counts an idle server's goroutines, and the file descriptors of each of its steady processes.
type resources struct {
	goroutines  int
	descriptors []int
}

// resources closes every connection but its own, and then counts.
func (s *soak) resources(t *testing.T) (h resources) {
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

func (s *soak) checkNothingLeaked(t *testing.T, idle resources) {
	s.until(t, "no request is in flight", func() bool { return s.get(t, "/v1/requests/live").count(t, "data.#") == 0 })
	for _, model := range victimModels {
		s.ok(t, "/admin/models/unload", object{"model": model})
	}
	for _, model := range steadyModels {
		s.fillContext(t, model, "No page is lost.")
	}
	var now resources
	defer func() { t.Logf("idle before: %+v, after: %+v", idle, now) }()
	s.until(t, "the server holds what it held before", func() bool {
		now = s.resources(t)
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

func (s *soak) recordReply(t *testing.T, d dialect, a apiReply) {
	r := reported{d.computed(a), d.cached(a), d.produced(a), a.last("timings").Raw}
	s.mu.Lock()
	defer s.mu.Unlock()
	require.NotContains(t, s.replies, a.requestID())
	s.replies[a.requestID()] = r
}

func (s *soak) allRows(t *testing.T) (rows []gjson.Result) {
	for query := "/v1/requests?limit=1000"; ; {
		page := s.get(t, query)
		if rows = append(rows, page.last("data").Array()...); !page.last("has_more").Bool() {
			return rows
		}
		query = "/v1/requests?limit=1000&after=" + page.last("last_id").Str
	}
}

// checkAccounting checks that each reply agrees with its history row, and the rows with the metrics.
func (s *soak) checkAccounting(t *testing.T, all []gjson.Result) {
	sums, rows, unmatched := map[string]float64{}, len(all), len(s.replies)
	for _, row := range all {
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

// checkWaitTimes checks that the parts of the wait add up to queue_ms. As prepare_ms takes what the others leave, it also checks what a wrong name
// would change: steady models never load, and most long waits for them are for other requests.
func (s *soak) checkWaitTimes(t *testing.T, rows []gjson.Result) {
	var (
		worst           float64
		checked, untold int
		steady          []gjson.Result
	)
	queue, sums := func(row gjson.Result) float64 { return row.Get("timings.queue_ms").Num }, map[string]float64{}
	for _, row := range rows {
		for _, name := range allWaits {
			sums[name] += math.Round(wait(row, name))
		}
		require.LessOrEqual(t, namedQueue(row), row.Get("duration_ms").Num+partsRounding, row.Raw)
		if !row.Get("timings.queue_ms").Exists() {
			continue
		}
		// An engine that dies before the first token has not reported the parts of its wait. The request may have been cancelled meanwhile.
		mayHaveDied := row.Get("outcome").Str != "ok" && !slices.Contains(steadyModels, row.Get("model").Str)
		if mayHaveDied && !row.Get("ttft_ms").Exists() && !row.Get("explain.busy_ms").Exists() {
			untold++
			continue
		}
		off := math.Abs(namedQueue(row) - queue(row))
		require.LessOrEqual(t, off, max(5, queue(row)/50), row.Raw)
		if worst, checked = max(worst, off), checked+1; slices.Contains(steadyModels, row.Get("model").Str) {
			require.Zero(t, wait(row, "swap")+wait(row, "load"), row.Raw)
			steady = append(steady, row)
		}
	}
	slices.SortFunc(steady, func(a, b gjson.Result) int { return cmp.Compare(queue(b), queue(a)) })
	longest, behindOthers := steady[:len(steady)/4], 0
	for _, row := range longest {
		if wait(row, "busy")+wait(row, "prefix") > wait(row, "prepare") {
			behindOthers++
		}
	}
	t.Logf("the parts are at worst %.3f ms off queue_ms in %d rows, and unknown in %d; %d of the %d longest waits were for others; ms by cause: %v",
		worst, checked, untold, behindOthers, len(longest), sums)
	require.Greater(t, behindOthers, len(longest)/2)
}
