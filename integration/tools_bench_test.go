package integration

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"text/tabwriter"

	"github.com/stretchr/testify/require"
)

// toolReplyLimit is several times what any right reply needs.
const toolReplyLimit = 300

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

// TestToolsBenchmark compares Tacho's calls with llama-server's, and its speed with the call grammar and without. No server drafts.
func TestToolsBenchmark(t *testing.T) {
	file := os.Getenv("TACHO_BENCH_MODEL")
	if file == "" {
		t.Skip("make bench BENCH=tools runs it")
	}
	prompts := readToolPrompts(t)
	every := int(number(t, cmp.Or(os.Getenv("EVERY"), "1")))
	threads := cmp.Or(os.Getenv("THREADS"), strconv.Itoa(runtime.NumCPU()))
	ours := onGGML.serveSource(t, file, "context=2048", "parallel=1", "options.threads="+threads, "draft.ngram=false")
	peer := fastestLlama(t, file, threads, prompts[0].request())
	ours.ok(t, chatRoute, prompts[0].request().with(object{"max_tokens": 8}))

	var trials []toolTrial
	for some := range slices.Chunk(prompts, every) {
		p := some[0]
		trial := toolTrial{Kind: p.kind, Prompt: p.Text}
		rendered := ours.ok(t, "/apply-template", p.request()).last("prompt").Str
		turns := []func(){
			func() { trial.Tacho = p.ask(t, ours) },
			func() { trial.Llama = p.ask(t, peer) },
			func() {
				trial.Free = timedReply(ours.ok(t, completionsRoute, object{"prompt": rendered, "temperature": 0, "max_tokens": toolReplyLimit}))
			},
		}
		for i := range turns {
			turns[(i+len(trials))%len(turns)]()
		}
		if trial.Tacho.Verdict != trial.Llama.Verdict || trial.Tacho.Verdict.invalid() {
			t.Logf("tacho %s, llama-server %s: %q", trial.Tacho.Verdict, trial.Llama.Verdict, p.Text)
		}
		trials = append(trials, trial)
	}
	data, err := json.MarshalIndent(trials, "", " ")
	require.NoError(t, err)
	writeFile(t, inRepository(".cache", "bench", "tools.json"), string(data))
	t.Log("\n" + verdictTable(trials) + "\n" + speedTable(trials))
}

// fastestLlama starts llama-server under each set of flags, and keeps the one that decodes fastest.
func fastestLlama(t *testing.T, file, threads string, body object) *server {
	var peers []*server
	var names []string
	for _, flags := range []string{"-fa on", "-fa off", "-fa on --no-repack", "-fa off --no-repack"} {
		names = append(names, flags)
		peers = append(peers, serveLlama(t, file, append(strings.Fields(flags), "--jinja", "-c", "2048", "-t", threads)...))
	}
	best := make([]float64, len(peers))
	for range 3 {
		for i, peer := range peers {
			reply := timedReply(peer.ok(t, chatRoute, body))
			best[i] = max(best[i], reply.Tokens/reply.Seconds)
		}
	}
	fastest := slices.Index(best, slices.Max(best))
	t.Logf("llama-server runs with %s; %q gave %.1f tokens/s", names[fastest], names, best)
	for i, peer := range peers {
		if i != fastest {
			peer.stop()
		}
	}
	return peers[fastest]
}

func (p toolPrompt) request() object {
	var tools []object
	for _, tool := range p.tools {
		tools = append(tools, object{"type": "function", "function": tool})
	}
	return object{"messages": user(p.Text), "tools": tools, "parallel_tool_calls": true, "temperature": 0, "max_tokens": toolReplyLimit}
}

func (p toolPrompt) ask(t *testing.T, s *server) toolReply {
	a := s.post(t, chatRoute, p.request())
	reply := timedReply(a)
	reply.Verdict = p.judge(t, a)
	return reply
}

func timedReply(a answer) toolReply {
	return toolReply{Body: a.text, Tokens: max(a.last("timings.predicted_n").Num-1, 0), Seconds: a.last("timings.predicted_ms").Num / 1000}
}

func tabulated(rows []string) string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(w, strings.Join(rows, "\n"))
	_ = w.Flush()
	return text.String()
}

func verdictTable(trials []toolTrial) string {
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
	return tabulated(rows)
}

// speedTable compares replies to prompts that want a call. It takes those of equal length, as a grammar may change a reply.
func speedTable(trials []toolTrial) string {
	row := func(name string, pick func(toolTrial) toolReply) string {
		var tokens, ours, theirs float64
		var ratios []float64
		for _, trial := range trials {
			if other := pick(trial); trial.Kind != "no call" && other.Tokens == trial.Tacho.Tokens && other.Tokens > 0 {
				tokens, ours, theirs = tokens+other.Tokens, ours+trial.Tacho.Seconds, theirs+other.Seconds
				ratios = append(ratios, other.Seconds/trial.Tacho.Seconds)
			}
		}
		if ratios == nil {
			return name + "\t0"
		}
		slices.Sort(ratios)
		n := len(ratios)
		return fmt.Sprintf("%s\t%d\t%.1f\t%.1f\t%.3f\t%.3f (%.3f-%.3f)",
			name, n, tokens/ours, tokens/theirs, theirs/ours, ratios[n/2], ratios[n/4], ratios[n*3/4])
	}
	return tabulated([]string{
		"decoding, against\treplies\ttacho tokens/s\tits tokens/s\tratio\tmedian (quartiles)",
		row("tacho with no grammar", func(trial toolTrial) toolReply { return trial.Free }),
		row("llama-server", func(trial toolTrial) toolReply { return trial.Llama }),
	})
}
