package bench

import (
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
)

type workload struct {
	name     string
	metric   metric
	requests []request
	// primed sends the prompts once beforehand, untimed, so that a run only decodes.
	primed bool
	// byName keeps it out of the default set.
	byName bool
}

type request struct {
	// at is when the request is sent, from the start of the run.
	at           time.Duration
	system, user string
	maxTokens    int
	temperature  float64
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
	{name: "prose", metric: tokensPerSecond, requests: []request{{user: prosePrompt, maxTokens: 256, temperature: 0.7}}},
	{name: "prefill", metric: promptPerSecond, requests: recount(512, 1)},
	{name: "decode", metric: tokensPerSecond, requests: recount(512, 64), primed: true},
	{name: "decode-long", metric: tokensPerSecond, requests: recount(4096, 64), primed: true, byName: true},
	{name: "streams", metric: tokensPerSecond, requests: slices.Repeat([]request{retell(0, 50, 64)}, 8)},
}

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

// recount is like retell with the text as its system prompt, so that a server that stays up has next to
// none of it cached.
func recount(promptTokens, maxTokens int) []request {
	const overhead = 20
	return ask(passage(2, promptTokens-overhead-tagTokens), maxTokens, "Retell this at length.")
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
// prompt is a prefix of theirs. Those with a system prompt share one number.
func (w workload) tagged(serial int) []request {
	requests := slices.Clone(w.requests)
	for i := range requests {
		if r := &requests[i]; r.system != "" {
			r.system = tag(serial) + r.system
		} else {
			r.user = tag(serial+i) + r.user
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
		return slices.DeleteFunc(slices.Clone(workloads), func(w workload) bool { return w.byName }), nil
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
