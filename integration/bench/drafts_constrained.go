package main

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
)

// This file measures drafts on replies that a grammar constrains, against Tacho without drafts.

// records has a schema of 10 named fields, and model-written texts to fill it from.
//
//go:embed data/records.json
var records []byte

func draftSchema() {
	var task struct {
		Instruction string
		Schema      json.RawMessage
		Texts       []string
	}
	check(json.Unmarshal(records, &task))
	var requests []object
	for _, text := range task.Texts {
		requests = append(requests, object{
			"messages": user(task.Instruction + "\n\n" + text), "response_format": strictFormat(task.Schema), "temperature": 0, "max_tokens": 300,
		})
	}
	compareWithPlain(published(smolLM2, "Q4_K_M"), requests)
}

// draftTools takes the first 30 prompts that have the tools for files. Some want two calls, and some none.
func draftTools() {
	prompts := toolPrompts()
	var requests []object
	for _, p := range prompts {
		if slices.Equal(p.tools[0], prompts[0].tools[0]) {
			requests = append(requests, p.request())
		}
	}
	compareWithPlain(published(graniteTools, "Q8_0"), requests[:30])
}

// draftTrial is one way to serve the requests, and its totals over all runs.
type draftTrial struct {
	name string
	// salted gives each request a cache scope of its own, so that no earlier reply can supply drafts.
	salted          bool
	tokens, drafted int64
	acceptedFrom    map[string]int64
	// These have an entry for each run.
	decodingMS, wholeMS []float64
}

func compareWithPlain(model string, requests []object) {
	trials := []*draftTrial{{name: "plain"}, {name: "one scope"}, {name: "a scope each", salted: true}}
	for _, trial := range trials {
		trial.acceptedFrom, trial.decodingMS, trial.wholeMS = map[string]int64{}, make([]float64, runs), make([]float64, runs)
	}
	for run := range runs {
		runTrials(slots{model, 4, 1024}, trials, requests, run)
	}
	rows := []string{"\ttokens\tdecoded tokens/s\tdecoding, over plain\twith the prefill\tdrafted\taccepted from"}
	for _, trial := range trials {
		whole := spread(ratios(trials[0].wholeMS, trial.wholeMS), 2)
		if trial.salted {
			whole = "-" // It has no cached prefix, so its prefill is not comparable.
		}
		rows = append(rows, fmt.Sprintf("%s\t%d\t%.1f\t%s\t%s\t%d\t%v", trial.name, trial.tokens, 1000*float64(trial.tokens)/sum(trial.decodingMS),
			spread(ratios(trials[0].decodingMS, trial.decodingMS), 2), whole, trial.drafted, trial.acceptedFrom))
	}
	printf("%d requests, and the totals of %d runs", len(requests), runs)
	printTable(rows)
}

// runTrials sends each request once in each trial, to fresh servers.
func runTrials(s slots, trials []*draftTrial, requests []object, run int) {
	var servers group
	defer servers.stop()
	plain, drafting := servers.start(s.tacho()), servers.start(s.draftingTacho())
	plain.warmUp()
	drafting.warmUp()
	for n, request := range requests {
		replies := make([]string, len(trials))
		for i, trial := range rotated(trials, n+run) {
			replies[i] = trial.ask([]*server{plain, drafting, drafting}[i], request, run, n)
		}
		if replies[1] != replies[0] || replies[2] != replies[0] {
			printf("the replies differ: %q", replies)
		}
	}
}

// ask returns the reply's text and calls.
func (trial *draftTrial) ask(s *server, request object, run, n int) string {
	keys := object{"explain": true}
	if trial.salted {
		keys["cache_salt"] = strconv.Itoa(n)
	}
	reply := s.post(chatRoute, request.with(keys))
	timings := reply.Get("timings").Map()
	trial.tokens += timings["predicted_n"].Int() - 1
	trial.drafted += timings["draft_n"].Int()
	trial.decodingMS[run] += timings["predicted_ms"].Num
	trial.wholeMS[run] += timings["prompt_ms"].Num + timings["predicted_ms"].Num
	for source, accepted := range reply.Get("explain.draft_accepted_from").Map() {
		trial.acceptedFrom[source] += accepted.Int()
	}
	return reply.Get("choices.0.message.[content,tool_calls.#.function]").Raw
}
