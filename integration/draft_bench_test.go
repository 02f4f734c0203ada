package integration

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// TestSchemaDraftsBenchmark fills a schema of 10 named fields from varied texts, which are model-written.
func TestSchemaDraftsBenchmark(t *testing.T) {
	var records struct {
		Instruction string
		Schema      json.RawMessage
		Texts       []string
	}
	require.NoError(t, json.Unmarshal([]byte(readFile(t, "testdata/records.json")), &records))
	var requests []object
	for _, text := range records.Texts {
		requests = append(requests, object{
			"messages": user(records.Instruction + "\n\n" + text), "response_format": strictFormat(string(records.Schema)), "temperature": 0, "max_tokens": 300,
		})
	}
	compareWithPlain(t, "draft-schema", requests)
}

// TestToolDraftsBenchmark takes the first 30 prompts that have the tools for files. Some want two calls, and some none.
func TestToolDraftsBenchmark(t *testing.T) {
	prompts := readToolPrompts(t)
	var requests []object
	for _, p := range prompts {
		if slices.Equal(p.tools[0], prompts[0].tools[0]) {
			requests = append(requests, p.request())
		}
	}
	compareWithPlain(t, "draft-tools", requests[:30])
}

// draftTrial is one way to serve the requests, and its totals over all runs.
type draftTrial struct {
	name string
	// apart gives each request a cache scope of its own.
	apart               bool
	tokens, drafted     int
	from                map[string]int64
	decodingMS, wholeMS []float64
}

// compareWithPlain sends each request once to each of two fresh servers, and once more in a scope of its own. The order rotates.
func compareWithPlain(t *testing.T, name string, requests []object) {
	file := os.Getenv("TACHO_BENCH_MODEL")
	if file == "" {
		t.Skip("make bench BENCH=" + name + " runs it")
	}
	runs, settings := int(number(t, cmp.Or(os.Getenv("RUNS"), "3"))), []string{
		"context=1024", "parallel=4", "options.threads=" + cmp.Or(os.Getenv("THREADS"), strconv.Itoa(runtime.NumCPU())),
	}
	trials := []*draftTrial{{name: "plain"}, {name: "one scope"}, {name: "each a scope's first", apart: true}}
	for run := range runs {
		plain := onGGML.serveSource(t, file, append(settings, "draft.ngram=false", "draft.mtp=false")...)
		drafting := onGGML.serveSource(t, file, settings...)
		for _, s := range []*server{plain, drafting} {
			s.ok(t, chatRoute, object{"messages": user("Hi"), "max_tokens": 2, "cache_salt": "pages the weights in"})
		}
		for _, trial := range trials {
			trial.decodingMS, trial.wholeMS = append(trial.decodingMS, 0), append(trial.wholeMS, 0)
		}
		for n, request := range requests {
			replies := make([]string, len(trials))
			for turn := range trials {
				i := (turn + n + run) % len(trials)
				replies[i] = trials[i].ask(t, []*server{plain, drafting, drafting}[i], request, n)
			}
			if replies[1] != replies[0] || replies[2] != replies[0] {
				t.Logf("the replies differ: %q", replies)
			}
		}
		plain.stop()
		drafting.stop()
	}
	rows := []string{"\ttokens\tdecoded tokens/s\tdecoding, over plain\twith the prefill\tdrafted\tkept from"}
	for _, trial := range trials {
		whole := speedups(trials[0].wholeMS, trial.wholeMS)
		if trial.apart {
			whole = "-" // It has no cached prefix.
		}
		rows = append(rows, fmt.Sprintf("%s\t%d\t%.1f\t%s\t%s\t%d\t%v", trial.name, trial.tokens, 1000*float64(trial.tokens)/sumOf(trial.decodingMS),
			speedups(trials[0].decodingMS, trial.decodingMS), whole, trial.drafted, trial.from))
	}
	t.Logf("%d requests, and the totals of %d runs\n%s", len(requests), runs, tabulated(rows))
}

// ask returns what the reply says.
func (trial *draftTrial) ask(t *testing.T, s *server, request object, n int) string {
	keys := object{"explain": true}
	if trial.apart {
		keys["cache_salt"] = strconv.Itoa(n)
	}
	a, run := s.ok(t, chatRoute, request.with(keys)), len(trial.decodingMS)-1
	trial.tokens, trial.drafted = trial.tokens+a.count(t, "timings.predicted_n")-1, trial.drafted+int(a.last("timings.draft_n").Int())
	trial.decodingMS[run] += a.last("timings.predicted_ms").Num
	trial.wholeMS[run] += a.last("timings.prompt_ms").Num + a.last("timings.predicted_ms").Num
	for source, kept := range a.last("explain.draft_accepted_from").Map() {
		if trial.from == nil {
			trial.from = map[string]int64{}
		}
		trial.from[source] += kept.Int()
	}
	return fmt.Sprintf("%s %s", a.said(0), a.chatCalls())
}

func sumOf(values []float64) (sum float64) {
	for _, value := range values {
		sum += value
	}
	return sum
}

// speedups gives the median over the runs, and the range.
func speedups(plainMS, ms []float64) string {
	var ratios []float64
	for run := range ms {
		ratios = append(ratios, plainMS[run]/ms[run])
	}
	slices.Sort(ratios)
	n := len(ratios)
	return fmt.Sprintf("%.2f (%.2f-%.2f)", (ratios[(n-1)/2]+ratios[n/2])/2, ratios[0], ratios[n-1])
}
