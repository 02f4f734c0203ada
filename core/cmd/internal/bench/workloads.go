package bench

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// metric is the figure by which a workload is judged.
type metric string

const (
	seconds         metric = "seconds"
	tokensPerSecond metric = "tokens/s"
	promptPerSecond metric = "prompt tokens/s"
	decodePerSecond metric = "decoded tokens/s"
	firstToken      metric = "seconds to the first token"
	longestPause    metric = "ms of the longest pause"
	shareOfEmpty    metric = "of its speed on an empty cache"
)

// speed turns a figure into one of which more is better.
func (m metric) speed(value float64) float64 {
	if m == seconds || m == firstToken || m == longestPause {
		return 1 / value
	}
	return value
}

type workload struct {
	name string
	// second is empty unless the workload is judged by two figures.
	metric, second metric
	requests       []request
	// script, if set, starts the server and sends the requests in a way of its own.
	script     func(target, context.Context, []request) (run, error)
	needsStart bool
	// primed sends the prompts before each run, untimed, so that it only decodes.
	primed bool
	// optional keeps it out of the default set.
	optional bool
}

func (w workload) metrics() []metric {
	if w.second == "" {
		return []metric{w.metric}
	}
	return []metric{w.metric, w.second}
}

var workloads = []workload{
	{name: "single", metric: seconds, requests: []request{retell(0, 512, 128)}},
	{name: "mixed", metric: tokensPerSecond, requests: []request{
		retell(0, 320, 128),
		retell(300*time.Millisecond, 50, 192),
		retell(900*time.Millisecond, 500, 48),
		retell(1400*time.Millisecond, 120, 96),
		retell(2000*time.Millisecond, 220, 160),
		retell(2800*time.Millisecond, 80, 32),
		retell(3300*time.Millisecond, 410, 64),
		retell(4000*time.Millisecond, 160, 112),
	}},
	{name: "shared-prefix", metric: seconds, requests: ask(passage(1, 1000-tagTokens), 16,
		"Who repaired something?", "What happened at dawn?", "Where were the boats?", "Which things were sold?",
		"How did the doctor help?", "Why was the mayor busy?", "When did the river rise?", "Did anyone go home?",
	)},
	{name: "edit", metric: tokensPerSecond, requests: []request{{user: editPrompt, maxTokens: 256}}},
	{name: "prose", metric: tokensPerSecond, requests: prose(1, 256)},
	{name: "prefill", metric: promptPerSecond, requests: retellAsSystem(512, 1)},
	{name: "decode", metric: tokensPerSecond, requests: retellAsSystem(512, 64), primed: true},
	{name: "streams", metric: tokensPerSecond, requests: unrelated(8, 50, 64)},
	{name: "prose-streams", metric: tokensPerSecond, requests: prose(8, 96), optional: true},
	{name: "prefill-decode", metric: promptPerSecond, second: decodePerSecond, requests: retellAsSystem(512, 64), optional: true},
	{name: "decode-long", metric: tokensPerSecond, requests: retellAsSystem(4096, 64), primed: true, optional: true},
	// It ends just inside a context of 8,192.
	{name: "decode-8k", metric: decodePerSecond, requests: retellAsSystem(8120, 64), primed: true, optional: true},
	{name: "agents", metric: seconds, requests: agents(8, 6), optional: true},
	{
		name: "resume", metric: firstToken, script: target.resume, needsStart: true, optional: true,
		requests: []request{retell(0, 4000, 16)},
	},
	{
		name: "long-prompt", metric: longestPause, second: firstToken, script: target.interrupt, optional: true,
		requests: append(slices.Repeat([]request{retell(0, 50, 2048)}, 4), retell(0, 4000, 4)),
	},
	{
		name: "idle-chats", metric: shareOfEmpty, second: decodePerSecond, script: target.decodeBesideIdle, needsStart: true, optional: true,
		requests: append(slices.Repeat([]request{retell(0, 50, 384)}, 2), slices.Repeat([]request{retell(0, 2000, 1)}, 7)...),
	},
}

// prose asks for that many different texts, in which n-gram drafts are seldom accepted.
func prose(count, maxTokens int) (requests []request) {
	for _, prompt := range prosePrompts[:count] {
		requests = append(requests, request{user: prompt, maxTokens: maxTokens, temperature: 0.7})
	}
	return requests
}

// agents share a system prompt of 2,000 tokens. Between two turns, each asks for a title outside its conversation.
func agents(count, turns int) []request {
	requests := make([]request, count)
	for i := range requests {
		r := turn(i * turns)
		r.system = passage(3, 2000-tagTokens)
		for n := i*turns + 1; n < (i+1)*turns; n++ {
			title := request{aside: true, user: "Give this a title: " + passage(uint64(20_000+n), 15), maxTokens: 8}
			r.later = append(r.later, title, turn(n))
		}
		requests[i] = r
	}
	return requests
}

// turn is a message of 30 tokens, which differs for each n.
func turn(n int) request { return request{user: passage(uint64(10_000+n), 30), maxTokens: 16} }

// retell is a request whose whole prompt has that many tokens for SmolLM2.
func retell(at time.Duration, promptTokens, maxTokens int) request {
	const (
		instruction = "\nRetell this at length."
		// overhead counts the instruction, and the template with its default system prompt.
		overhead = 37
	)
	text := passage(uint64(promptTokens), promptTokens-overhead-tagTokens)
	return request{at: at, user: text + instruction, maxTokens: maxTokens}
}

// retellAsSystem is like retell with the text as its system prompt, so that a server that stays up has next to
// none of it cached.
func retellAsSystem(promptTokens, maxTokens int) []request {
	return unrelated(1, promptTokens, maxTokens)
}

// unrelated gives each request a different text as its system prompt, so that they share no prefix, not even a
// template's default one.
func unrelated(count, promptTokens, maxTokens int) (requests []request) {
	const overhead = 20
	for i := range uint64(count) {
		requests = append(requests, ask(passage(2+i, promptTokens-overhead-tagTokens), maxTokens, "Retell this at length.")...)
	}
	return requests
}

func ask(system string, maxTokens int, questions ...string) []request {
	requests := make([]request, len(questions))
	for i, question := range questions {
		requests[i] = request{system: system, user: question, maxTokens: maxTokens}
	}
	return requests
}

// tagTokens counts a tag's six digits and its full stop.
const tagTokens = 7

// tagged returns the requests with a serial number at the start of each prompt, so that no earlier
// prompt is a prefix of theirs. Those with the same system prompt share one number.
func (w workload) tagged(serial int) []request {
	requests := slices.Clone(w.requests)
	for i := range requests {
		r := &requests[i]
		if r.system != "" {
			first := slices.IndexFunc(w.requests, func(other request) bool { return other.system == r.system })
			r.system = tag(serial+first) + r.system
		} else {
			r.user = tag(serial+i) + r.user
		}
		r.later = slices.Clone(r.later)
		for k, later := range r.later {
			if later.aside {
				r.later[k].user = tag(serial) + later.user
			}
		}
	}
	return requests
}

// tag writes a number backwards, so that its neighbours differ from it in the first token.
func tag(serial int) string {
	digits := fmt.Appendf(nil, "%06d", serial%1e6)
	slices.Reverse(digits)
	return string(digits) + ". "
}

// selectWorkloads returns the named workloads, or the default set for no names.
func selectWorkloads(names []string) ([]workload, error) {
	if len(names) == 0 {
		return slices.DeleteFunc(slices.Clone(workloads), func(w workload) bool { return w.optional }), nil
	}
	var selected []workload
	for _, name := range names {
		i := slices.IndexFunc(workloads, func(w workload) bool { return w.name == name })
		if i < 0 {
			return nil, fmt.Errorf("unknown workload %q: choose from %s", name, workloadNames())
		}
		selected = append(selected, workloads[i])
	}
	return selected, nil
}

func workloadNames() string {
	names := make([]string, len(workloads))
	for i, w := range workloads {
		names[i] = w.name
	}
	return strings.Join(names, ", ")
}
