package explain

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

func lines(topic string, n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "%s %d holds %d jars of %s jam.\n", topic, i, i*7, topic)
	}
	return text.String()
}

// engine has a token for every four bytes, and caches every prompt until it forgets.
type engine struct {
	History
	render func(*sdk.Chat) string
	cached map[string][]string
	loaded time.Time
}

func plainly(c *sdk.Chat) (text string) {
	text = "<s>You are a helpful assistant, made by nobody in particular.\n"
	for _, tool := range c.Tools {
		text += tool.Name + tool.Description
	}
	for _, m := range c.Messages {
		text += "<" + m.Role + ">" + m.Content[0].Text + "</>"
	}
	return text + "<assistant>" + c.Effort
}

func newEngine() *engine { return &engine{render: plainly, cached: map[string][]string{}} }

func chatOf(texts ...string) *sdk.Chat {
	c := &sdk.Chat{}
	for i, text := range texts {
		c.Messages = append(c.Messages, sdk.Message{Role: []string{"user", "assistant"}[i%2], Content: []sdk.Part{{Text: text}}})
	}
	return c
}

func (e *engine) prompt(scope, text string) Prompt {
	reused := 0
	for _, old := range e.cached[scope] {
		n := 0
		for n < min(len(old), len(text)-4) && old[n] == text[n] {
			n++
		}
		reused = max(reused, n)
	}
	e.cached[scope] = append(e.cached[scope], text)
	r := &sdk.Request{Prompt: sdk.Prompt{{Text: text}}, CacheScope: scope}
	return Prompt{Request: r, Past: e.Snapshot(r), Loaded: e.loaded, Usage: sdk.Usage{Prompt: len(text) / 4, Cached: sdk.Some(reused / 4)}}
}

func (e *engine) ask(c *sdk.Chat, changes ...func(*Prompt)) report.Miss {
	p := e.prompt("", e.render(c))
	p.Chat = c
	for _, change := range changes {
		change(&p)
	}
	miss, _, _ := e.Explain(p)
	return miss
}

func requireMiss(t *testing.T, miss report.Miss, cause report.Cause, where string, lostBytes int) {
	t.Helper()
	require.Equal(t, []any{cause, where}, []any{miss.Cause, miss.FirstDifference})
	require.True(t, miss.Lost.IsSet())
	require.InDelta(t, lostBytes/4, miss.Lost.Or(0), 0.1*float64(lostBytes/4))
}

var plum, fig = lines("plum", 100), lines("fig", 100)

func TestAChatThatGoesOn(t *testing.T) {
	e := newEngine()
	requireMiss(t, e.ask(chatOf("Hi")), report.FirstSeen, "", 0)
	requireMiss(t, e.ask(chatOf("Hello")), report.FirstSeen, "", 0)
	requireMiss(t, e.ask(chatOf(plum)), report.FirstSeen, "", 0)
	requireMiss(t, e.ask(chatOf(fig)), report.FirstSeen, "", 0)
	requireMiss(t, e.ask(chatOf(plum)), report.Extended, "", 0)
	thoughtful := chatOf(plum, "Yes.", "More?")
	thoughtful.Effort = "high"
	requireMiss(t, e.ask(thoughtful), report.Extended, "", 0)
	requireMiss(t, e.ask(chatOf(plum, "Yes.", "More?", "No.", "Why?")), report.Extended, "", 0)
	requireMiss(t, e.ask(chatOf(plum, "Yes.", "More?")), report.Extended, "", 0)
	requireMiss(t, e.ask(chatOf("Hi", "Hi.", "Well?")), report.Extended, "", 0)
	require.Len(t, e.prompts, 5, "one for each chat, and the one that went back")
}

func TestWhatChanged(t *testing.T) {
	withTool := func(description string) *sdk.Chat {
		c := chatOf(plum)
		c.Tools = []sdk.Tool{{Name: "count", Description: description}}
		return c
	}
	for name, c := range map[string]struct {
		first, second *sdk.Chat
		where         string
		lost          int
	}{
		"a clock":          {chatOf("12:00\n" + plum + "A?"), chatOf("12:01\n" + plum + "B?"), "messages[0]", len(plum)},
		"an edited turn":   {chatOf(plum, "Yes.", "A", "No.", fig), chatOf(plum, "Yes.", "B", "No.", fig), "messages[2]", len(fig)},
		"another question": {chatOf(plum, "Yes.", "Why is that?"), chatOf(plum, "Yes.", "Since when?"), "messages[2]", 0},
		"a dropped turn":   {chatOf("Old.", "Yes.", plum, "No.", fig), chatOf(plum, "No.", fig), "messages[0]", len(plum + fig)},
		"a tool":           {withTool("Counts."), withTool("Tallies."), "tools", len(plum)},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEngine()
			e.ask(c.first)
			e.ask(chatOf("A title, please."))
			requireMiss(t, e.ask(c.second), report.Changed, c.where, c.lost)
		})
	}
}

func TestAChatThatOnlyGrewIsNotBlamed(t *testing.T) {
	for name, between := range map[string]*sdk.Chat{
		"a request for its title":          chatOf("Give this a title:\n" + plum + fig),
		"an agent that read the same file": chatOf(plum+"Be brief.", fig),
	} {
		t.Run(name, func(t *testing.T) {
			e := newEngine()
			e.ask(between)
			e.ask(chatOf(plum))
			e.ask(between)
			requireMiss(t, e.ask(chatOf(plum, fig, "More?")), report.Extended, "", 0)
		})
	}
}

func TestTwoRequestsGoOnFromOneTurnAtOnce(t *testing.T) {
	e := newEngine()
	e.ask(chatOf(plum))
	slow := e.prompt("", plainly(chatOf(plum, "Yes.", "Why?")))
	e.ask(chatOf(plum, "Yes.", "How?"))
	miss, _, _ := e.Explain(slow)
	requireMiss(t, miss, report.Extended, "", 0)
}

func TestTextThatWasOnlyRepeatedHasNotMoved(t *testing.T) {
	e := newEngine()
	e.ask(chatOf(plum, "Yes.", "Again:"+plum))
	requireMiss(t, e.ask(chatOf(plum, "Yes.", fig)), report.Changed, "messages[2]", 0)
}

func TestUnevenTokensAreNoEviction(t *testing.T) {
	picture := func(id byte) sdk.Part { return sdk.Part{Image: []byte{id}} }
	for name, c := range map[string]struct {
		shared, first, second sdk.Part
		// The tokens in what is shared, and in the rest.
		prefix, rest int
	}{
		"prose and then digits":  {sdk.Part{Text: plum}, sdk.Part{Text: strings.Repeat("1", 1500)}, sdk.Part{Text: "2"}, len(plum) / 5, 1500},
		"prose and then a photo": {sdk.Part{Text: plum}, picture(1), picture(2), len(plum) / 5, 4000},
		"an icon and then prose": {picture(1), sdk.Part{Text: plum[:1500]}, sdk.Part{Text: "Why?"}, 16, 400},
	} {
		t.Run(name, func(t *testing.T) {
			var h History
			ask := func(rest sdk.Part, cached int) report.Cause {
				r := &sdk.Request{Prompt: sdk.Prompt{c.shared, rest}}
				miss, _, _ := h.Explain(Prompt{Request: r, Past: h.Snapshot(r), Usage: sdk.Usage{Prompt: c.prefix + c.rest, Cached: sdk.Some(cached)}})
				return miss.Cause
			}
			ask(c.first, 0)
			require.NotEqual(t, report.Evicted, ask(c.second, c.prefix))
			require.Equal(t, report.Evicted, ask(c.first, 0))
		})
	}
}

func TestWhatIsNotInTheMessages(t *testing.T) {
	e := newEngine()
	e.render = func(c *sdk.Chat) string { return fmt.Sprint(len(c.Messages), " turns\n") + plainly(c) }
	e.ask(chatOf(plum))
	requireMiss(t, e.ask(chatOf(plum, "Yes.", "More?")), report.Changed, "chat_template", len(plum))

	e = newEngine()
	e.ask(chatOf(plum))
	cold := func(p *Prompt) { p.Usage.Cached = sdk.Some(0) }
	requireMiss(t, e.ask(chatOf(plum), cold, func(p *Prompt) { p.Bypass = "cache_prompt" }), report.Changed, "cache_prompt", len(plum))
	requireMiss(t, e.ask(chatOf(plum), cold, func(p *Prompt) { p.Request.Adapters = []sdk.Adapter{{Scale: 1}} }), report.Changed, "lora", len(plum))
}

func TestWhatTheEngineLost(t *testing.T) {
	e := newEngine()
	e.ask(chatOf(plum, "Yes.", fig))
	e.cached[""] = []string{plainly(chatOf(plum))}
	requireMiss(t, e.ask(chatOf(plum, "Yes.", fig, "No.", "Why?")), report.Evicted, "", len(fig))
	e.cached, e.loaded = map[string][]string{}, time.Now()
	requireMiss(t, e.ask(chatOf(plum, "Yes.", fig, "No.", "How?")), report.Reloaded, "messages[4]", len(plum+fig))

	p := e.prompt("", plainly(chatOf(plum, "Yes.", fig)))
	p.Chat, p.Usage.Cached = chatOf(plum, "Yes.", fig), sdk.Opt[int]{}
	miss, withoutCount, _ := e.Explain(p)
	require.Equal(t, report.Miss{Cause: report.Extended}, miss, "without the count, a loss cannot be told")
	require.Equal(t, miss, withoutCount)
}

func TestRawPromptsAndScopes(t *testing.T) {
	e := newEngine()
	ask := func(scope, text string) report.Miss {
		miss, _, _ := e.Explain(e.prompt(scope, text))
		return miss
	}
	requireMiss(t, ask("a", plum), report.FirstSeen, "", 0)
	requireMiss(t, ask("b", plum), report.FirstSeen, "", 0)
	requireMiss(t, ask("a", plum+"and so on"), report.Extended, "", 0)
	requireMiss(t, ask("a", "Now "+plum), report.Changed, "prompt", len(plum))

	early := e.prompt("c", fig)
	ask("c", fig)
	miss, _, _ := e.Explain(early)
	requireMiss(t, miss, report.FirstSeen, "", 0)
}

func TestHistoryIsBounded(t *testing.T) {
	var h History
	add := func(scope int, text string) {
		h.Explain(Prompt{Request: &sdk.Request{Prompt: sdk.Prompt{{Text: text}}, CacheScope: fmt.Sprint(scope)}, Usage: sdk.Usage{Prompt: 1}})
	}
	for i := range 2 * maxPrompts {
		add(i, "Hi")
	}
	require.Len(t, h.prompts, maxPrompts)
	long := lines("plum", 100_000)
	for i := range 24 {
		add(i, long)
	}
	held := 0
	for _, e := range h.prompts {
		held += e.weight()
	}
	require.Equal(t, held, h.chunks)
	require.LessOrEqual(t, held, maxChunks)
	require.Less(t, len(h.prompts), 24)
}

// BenchmarkExplain is a turn of a 100,000-token chat, among 32 others.
func BenchmarkExplain(b *testing.B) {
	var h History
	var p Prompt
	for i := range 33 {
		text := lines(fmt.Sprint("plum", i), 10_000)
		p = Prompt{Request: &sdk.Request{Prompt: sdk.Prompt{{Text: text}}}, Chat: chatOf(text), Usage: sdk.Usage{Prompt: 1e5}}
		h.Explain(p)
	}
	for b.Loop() {
		p.Past = h.Snapshot(p.Request)
		h.Explain(p)
	}
}
