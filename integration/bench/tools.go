package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"github.com/tidwall/gjson"
)

// toolTrial is one prompt's replies: Tacho's, llama-server's, and Tacho's to the rendered prompt with no grammar.
type toolTrial struct {
	Kind, Prompt       string
	Tacho, Llama, Free toolReply
}

type toolReply struct {
	Verdict verdict `json:",omitempty"`
	Body    string
	// Tokens leaves out the first, which both servers time as part of the prompt.
	Tokens, Seconds float64
}

// tools compares Tacho's calls with llama-server's, and its speed with the grammar of calls and without. No server drafts.
func tools() {
	var servers group
	defer servers.stop()
	prompts, s := toolPrompts(), slots{published(graniteTools, "Q8_0"), 1, 2048}
	servers.start(s.llama("--jinja -fa on", "--jinja -fa off", "--jinja -fa on --no-repack", "--jinja -fa off --no-repack")...)
	peer := keepFastest(servers, prompts[0].request())
	ours := servers.start(s.tacho())
	ours.post(chatRoute, prompts[0].request().with(object{"max_tokens": 8}))

	var trials []toolTrial
	for n, p := range prompts {
		trial := toolTrial{Kind: p.kind, Prompt: p.Text}
		rendered := object{"prompt": ours.post("/apply-template", p.request()).Get("prompt").Str, "temperature": 0, "max_tokens": toolReplyLimit}
		for _, ask := range rotated([]func(){
			func() { trial.Tacho = p.ask(ours) },
			func() { trial.Llama = p.ask(peer) },
			func() { trial.Free = timed(ours.post("/v1/completions", rendered)) },
		}, n) {
			ask()
		}
		if trial.Tacho.Verdict != trial.Llama.Verdict || trial.Tacho.Verdict.invalid() {
			printf("tacho %s, llama-server %s: %q", trial.Tacho.Verdict, trial.Llama.Verdict, p.Text)
		}
		trials = append(trials, trial)
	}
	check(os.WriteFile(filepath.Join(resultsDir, "tools.json"), must(json.MarshalIndent(trials, "", " ")), 0o644))
	printVerdicts(trials)
	printTable([]string{
		"decoding, against\treplies\ttacho tokens/s\tits tokens/s\tratio\tmedian (quartiles)",
		speedRow("tacho with no grammar", trials, func(trial toolTrial) toolReply { return trial.Free }),
		speedRow("llama-server", trials, func(trial toolTrial) toolReply { return trial.Llama }),
	})
}

// keepFastest stops all the servers but the one that decodes fastest.
func keepFastest(servers group, request object) *server {
	best := make([]float64, len(servers))
	for range 3 {
		for i, s := range servers {
			reply := timed(s.post(chatRoute, request))
			best[i] = max(best[i], reply.Tokens/reply.Seconds)
		}
	}
	fastest := servers[slices.Index(best, slices.Max(best))]
	printf("The peer is %s. The sets of flags gave %.1f tokens/s.", fastest.name, best)
	for _, s := range servers {
		if s != fastest {
			s.stop()
		}
	}
	return fastest
}

func (p toolPrompt) ask(s *server) toolReply {
	body, err := s.do(interrupted, http.MethodPost, chatRoute, p.request())
	if !errors.Is(err, errRefused) {
		check(err)
	}
	reply := timed(body)
	reply.Verdict = p.judge(body)
	return reply
}

func timed(body gjson.Result) toolReply {
	return toolReply{Body: body.Raw, Tokens: max(body.Get("timings.predicted_n").Num-1, 0), Seconds: body.Get("timings.predicted_ms").Num / 1000}
}

func printVerdicts(trials []toolTrial) {
	row := func(name string, counts func(kind string, v verdict) bool) string {
		var ours, theirs int
		for _, trial := range trials {
			if counts(trial.Kind, trial.Tacho.Verdict) {
				ours++
			}
			if counts(trial.Kind, trial.Llama.Verdict) {
				theirs++
			}
		}
		return fmt.Sprintf("%s\t%d\t%d", name, ours, theirs)
	}
	rows := []string{fmt.Sprintf("of %d prompts\ttacho\tllama-server", len(trials))}
	for _, want := range []verdict{replyBroken, replyOffSchema, replyCutShort, replyWrong, replyRight} {
		rows = append(rows, row(string(want), func(_ string, v verdict) bool { return v == want }))
	}
	for i, trial := range trials {
		if i == 0 || trials[i-1].Kind != trial.Kind {
			rows = append(rows, row("  "+trial.Kind, func(kind string, v verdict) bool { return kind == trial.Kind && v == replyRight }))
		}
	}
	printTable(rows)
}

// speedRow compares replies to prompts that want a call. It takes those of equal length, as a grammar may change a reply.
func speedRow(name string, trials []toolTrial, pick func(toolTrial) toolReply) string {
	var tokens float64
	var ours, theirs []float64
	for _, trial := range trials {
		if other := pick(trial); trial.Kind != "no call" && other.Tokens == trial.Tacho.Tokens && other.Tokens > 0 {
			tokens, ours, theirs = tokens+other.Tokens, append(ours, trial.Tacho.Seconds), append(theirs, other.Seconds)
		}
	}
	if ours == nil {
		return name + "\t0"
	}
	each := ratios(theirs, ours)
	return fmt.Sprintf("%s\t%d\t%.1f\t%.1f\t%.3f\t%.3f (%.3f-%.3f)",
		name, len(ours), tokens/sum(ours), tokens/sum(theirs), sum(theirs)/sum(ours), median(each), percentile(each, 25), percentile(each, 75))
}
