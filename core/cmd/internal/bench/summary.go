package bench

import (
	"math"
	"slices"
	"time"

	"github.com/tidwall/gjson"
)

// comparison is one workload's outcome, in the shape that --json prints. A ratio is the first
// server's speed over another's.
type comparison struct {
	Workload    string    `json:"workload"`
	Unit        metric    `json:"unit"`
	Servers     []summary `json:"servers"`
	Best        string    `json:"best_other,omitempty"`
	RatioToBest float64   `json:"ratio_to_best,omitempty"`
}

// summary is one server's runs. Counts are a run's totals, as medians; nil means not reported.
type summary struct {
	Name   string    `json:"name"`
	Runs   []float64 `json:"runs"`
	Median float64   `json:"median"`
	Min    float64   `json:"min"`
	Max    float64   `json:"max"`
	Ratio  *float64  `json:"ratio,omitempty"`

	Decode   *float64 `json:"decode_tokens_per_second,omitempty"`
	Prompt   *float64 `json:"prompt_tokens,omitempty"`
	Output   *float64 `json:"output_tokens,omitempty"`
	Cached   *float64 `json:"cached_tokens,omitempty"`
	Drafted  *float64 `json:"drafted_tokens,omitempty"`
	Accepted *float64 `json:"accepted_tokens,omitempty"`
	Gap      *gap     `json:"worst_timings_gap,omitempty"`
}

// gap is the client's time for a request less the time that the server accounted for.
type gap struct {
	MS      float64 `json:"ms"`
	Percent float64 `json:"percent"`
}

func summarize(workload string, m metric, targets []target, runs [][]run) comparison {
	c := comparison{Workload: workload, Unit: m}
	for i, t := range targets {
		s := summarizeServer(t.name, m, runs[i])
		if i > 0 {
			ratio := m.speed(c.Servers[0].Median) / m.speed(s.Median)
			s.Ratio = &ratio
			if i == 1 || ratio < c.RatioToBest {
				c.Best, c.RatioToBest = s.Name, ratio
			}
		}
		c.Servers = append(c.Servers, s)
	}
	return c
}

func summarizeServer(name string, m metric, runs []run) summary {
	s := summary{Name: name, Gap: worstGap(runs)}
	for _, r := range runs {
		s.Runs = append(s.Runs, r.value(m))
	}
	s.Median, s.Min, s.Max = median(s.Runs), slices.Min(s.Runs), slices.Max(s.Runs)

	count := func(usageKey, timingsKey string) *float64 {
		return medianOf(runs, func(r run) (float64, bool) { return r.total(usageKey, timingsKey) })
	}
	s.Prompt = count("prompt_tokens", "")
	s.Output = count("completion_tokens", "")
	s.Cached = count("prompt_tokens_details.cached_tokens", "cache_n")
	s.Drafted = count("draft_tokens", "draft_n")
	s.Accepted = count("draft_tokens_accepted", "draft_n_accepted")
	s.Decode = medianOf(runs, run.decodeRate)
	return s
}

func (r run) value(m metric) float64 {
	switch m {
	case seconds:
		return r.elapsed.Seconds()
	case firstToken:
		return r.replies[0].wait.Seconds()
	case longestPause:
		return float64(r.pause) / float64(time.Millisecond)
	case decodePerSecond:
		if len(r.replies) == 1 {
			return r.replies[0].decodeRate()
		}
		return r.idleRate
	case shareOfEmpty:
		return r.idleRate / r.emptyRate
	case promptPerSecond:
		prompt, _ := r.total("prompt_tokens", "")
		cached, _ := r.total("prompt_tokens_details.cached_tokens", "cache_n")
		return (prompt - cached) / r.replies[0].wait.Seconds()
	}
	tokens, _ := r.total("completion_tokens", "")
	return tokens / r.elapsed.Seconds()
}

// total adds up a count that a reply may give in its usage or else in its timings.
func (r run) total(usageKey, timingsKey string) (sum float64, reported bool) {
	for _, got := range r.replies {
		n := got.usage.Get(usageKey)
		if n.Type != gjson.Number {
			n = got.timings.Get(timingsKey)
		}
		sum += n.Num
		reported = reported || n.Type == gjson.Number
	}
	return sum, reported
}

// decodeRate is a lone stream's rate after its first token, which comes from the prefill.
func (r run) decodeRate() (float64, bool) {
	if len(r.replies) != 1 || r.replies[0].decode == 0 {
		return 0, false
	}
	return r.replies[0].decodeRate(), true
}

func (got reply) decodeRate() float64 {
	return (got.usage.Get("completion_tokens").Num - 1) / got.decode.Seconds()
}

// worstGap finds the gap that is the largest share of its request.
// Without queue_ms a server's timings do not claim to cover the request.
func worstGap(runs []run) *gap {
	var worst *gap
	for _, r := range runs {
		for _, got := range r.replies {
			queue := got.timings.Get("queue_ms")
			if queue.Type != gjson.Number {
				continue
			}
			client := float64(got.elapsed) / float64(time.Millisecond)
			ms := client - queue.Num - got.timings.Get("prompt_ms").Num - got.timings.Get("predicted_ms").Num
			if percent := 100 * ms / client; worst == nil || math.Abs(percent) > math.Abs(worst.Percent) {
				worst = &gap{MS: ms, Percent: percent}
			}
		}
	}
	return worst
}

// medianOf is nil if no run has the figure. Once one has, a run without it counts as 0,
// since servers leave out a count of none.
func medianOf(runs []run, figure func(run) (float64, bool)) *float64 {
	values := make([]float64, len(runs))
	reported := false
	for i, r := range runs {
		value, ok := figure(r)
		values[i], reported = value, reported || ok
	}
	if !reported {
		return nil
	}
	return new(median(values))
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
