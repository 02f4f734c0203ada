package server

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

func ms(n float64) sdk.Opt[time.Duration] { return sdk.Some(time.Duration(n * 1e6)) }

func TestFigures(t *testing.T) {
	var (
		eos, length = sdk.Finish{Reason: sdk.FinishEOS}, sdk.Finish{Reason: sdk.FinishLength}
		stop        = sdk.Finish{Reason: sdk.FinishStop, Stop: "END"}
		unknown     sdk.Opt[int]
		outside     = sdk.Timings{DecodeTokens: 50, Outside: true}
		some        = sdk.Some[int]
	)
	usage := func(cached, reasoning sdk.Opt[int], drafted, accepted int) sdk.Usage {
		return sdk.Usage{Prompt: 1000, Completion: 51, Cached: cached, Reasoning: reasoning, Drafted: drafted, Accepted: accepted}
	}
	timings := func(queue sdk.Opt[time.Duration], prefill, decode float64, tokens int) sdk.Timings {
		return sdk.Timings{Queue: queue, Prefill: ms(prefill), Decode: ms(decode), DecodeTokens: tokens}
	}
	for _, c := range []struct {
		fixture string
		finish  sdk.Finish
		usage   sdk.Usage
		timings sdk.Timings
	}{
		{"llama-server", stop, usage(some(900), unknown, 30, 20), timings(sdk.Opt[time.Duration]{}, 50, 1000, 50)},
		{"tabbyapi", eos, usage(some(900), unknown, 0, 0), timings(ms(250), 70, 1020, 51)},
		{"tabbyapi-instant", eos, usage(unknown, unknown, 0, 0), timings(ms(0), 0, 1020, 51)},
		{"tabbyapi-drafts", eos, usage(some(768), unknown, 30, 20), timings(ms(250), 70, 1020, 51)},
		{"freetoken", eos, usage(some(900), unknown, 0, 0), outside},
		{"freetoken-miss", length, usage(unknown, unknown, 0, 0), outside},
		{"vllm", stop, usage(some(896), some(12), 30, 20), timings(ms(7.25), 50.5, 1000, 50)},
		{"vllm-nulls", eos, usage(unknown, unknown, 0, 0), outside},
		{"sglang", stop, usage(some(900), some(12), 30, 20), outside},
		{"ollama", eos, usage(unknown, unknown, 0, 0), timings(ms(40), 50, 1000, 50)},
		{"ollama-cached", eos, usage(some(900), unknown, 0, 0), timings(ms(40), 50, 1000, 50)},
		{"tacho", length, usage(unknown, unknown, 0, 0), sdk.Timings{Queue: ms(10), Prefill: ms(50), Decode: ms(1000), DecodeTokens: 50, Outside: true}},
		{"no-usage", eos, sdk.Usage{}, sdk.Timings{Outside: true}},
		{"one-chunk", eos, usage(unknown, unknown, 0, 0), sdk.Timings{}},
		{"impossible", eos, usage(unknown, unknown, 0, 0), outside},
	} {
		t.Run(c.fixture, func(t *testing.T) {
			o := ready(t, generic, fixture(t, c.fixture)).ask(t, sdk.Request{Stop: []string{"END"}})
			require.NoError(t, o.err)
			require.Equal(t, "Hello", o.text)
			require.Equal(t, strings.Contains(fixture(t, c.fixture).body, `"Hm"`), o.reasoning == "Hm")
			if c.timings.Outside && !c.timings.Prefill.IsSet() {
				require.Positive(t, o.Timings.Prefill.Or(0))
				require.True(t, o.Timings.Decode.IsSet())
				c.timings.Prefill, c.timings.Decode = o.Timings.Prefill, o.Timings.Decode
			}
			require.Equal(t, sdk.Result{Finish: c.finish, Usage: c.usage, Timings: c.timings}, o.Result)
		})
	}
}

func TestNoCachedCountIsAMissOnlyIfHitsAreReported(t *testing.T) {
	miss, hit := fixture(t, "freetoken-miss"), fixture(t, "freetoken")
	m := ready(t, freeToken, miss, hit, miss)
	for _, want := range []int{-1, 900, 0} {
		require.Equal(t, want, m.ask(t, sdk.Request{}).Usage.Cached.Or(-1))
	}
	require.Error(t, m.Probe(t.Context()))
	require.False(t, m.ask(t, sdk.Request{}).Usage.Cached.IsSet(), "what comes back may have other flags")
	m.config.CacheReport = true
	require.Equal(t, sdk.Some(0), m.ask(t, sdk.Request{}).Usage.Cached)
}

func TestABrokenStreamIsNoCleanFinish(t *testing.T) {
	hello := delta(`"content":"Hello"`)
	large := delta(`"tool_calls":[{"index":1,"function":{"arguments":"` + strings.Repeat("a", maxCallBytes/2) + `"}}]`)
	for want, stream := range map[string]answer{
		"3 MiB of tool calls":    events(hello, delta(`"tool_calls":[{"index":0}]`), large, large, finished),
		"before it was complete": events(hello),
		"reply ended before":     events(hello, "[DONE]"),
		"not JSON":               events(hello, `{"choices":[{"finish_reason":"stop"`),
		"(abort)":                events(hello, `{"choices":[{"finish_reason":"abort"}]}`, "[DONE]"),
		"out of memory":          events(hello, finished, `{"error":{"message":"out of memory"}}`, "[DONE]"),
		"runner died":            {200, `{"message":{"content":"Hello"}}` + "\n" + `{"error":"runner died"}`},
		"over 2 MiB":             events(hello, delta(`"content":"`+strings.Repeat("a", maxChunkBytes)+`"`), finished),
	} {
		o := ready(t, generic, stream).ask(t, sdk.Request{})
		require.ErrorContains(t, o.err, want)
		require.Equal(t, "Hello", o.text)
		require.Zero(t, o.Finish)
	}
}

func TestCalls(t *testing.T) {
	call := func(fields string) string { return delta(`"tool_calls":[{` + fields + `}]`) }
	const a, b = `"id":"1","function":{"name":"a","arguments":%s}`, `"id":"2","function":{"name":"b","arguments":%s}`
	more := func(index int, text string) string {
		return call(fmt.Sprintf(`"index":%d,"function":{"arguments":%q}`, index, text))
	}
	wholeA, wholeB := fmt.Sprintf(a, `"{\"x\":1}"`), fmt.Sprintf(b, `"{}"`)
	beginA, beginB := call(`"index":0,`+fmt.Sprintf(a, `""`)), call(`"index":1,`+fmt.Sprintf(b, `""`))
	for name, chunks := range map[string][]string{
		"in turn":     {beginA, more(0, `{"x"`), more(0, `:1}`), beginB, more(1, `{}`)},
		"interleaved": {beginA, more(0, `{"x"`), beginB, more(1, `{`), more(0, `:1}`), more(1, `}`)},
		"one index":   {call(`"index":0,` + wholeA), call(`"index":0,` + wholeB)},
		"one chunk":   {call(`"index":0,` + wholeA + `},{"index":1,` + wholeB)},
		"objects":     {call(fmt.Sprintf(a, `{"x":1}`)), call(fmt.Sprintf(b, `{}`))},
		"name again":  {beginA, call(`"index":0,` + wholeA), beginB, more(1, `{}`)},
	} {
		for _, single := range []bool{false, true} {
			o := ready(t, generic, events(append(chunks, finished)...)).ask(t, sdk.Request{Chat: &sdk.Chat{ToolChoice: sdk.ToolChoice{Single: single}}})
			require.NoError(t, o.err)
			got := ""
			for _, d := range o.calls {
				got += d.ID + d.Name + d.Arguments
			}
			require.Equal(t, map[bool]string{false: `1a{"x":1}2b{}`, true: `1a{"x":1}`}[single], got, name)
		}
	}
}

func TestLogprobs(t *testing.T) {
	entry := func(fields, entry string) string {
		return `{"choices":[{"delta":{` + fields + `},"logprobs":{"content":[` + entry + `]}}]}`
	}
	o := ready(t, vLLM, events(
		entry(`"reasoning":"Hm"`, `{"token":"Hm","logprob":-9}`), entry(``, `{"token":"</think>","logprob":-9}`),
		entry(`"content":""`, `{"token":"?","bytes":[195],"logprob":-1}`),
		entry(`"content":"é"`, `{"token":"?","bytes":[169],"id":7,"logprob":-2,"top_logprobs":[{"token":"a","logprob":-1},{"token":"b","logprob":-2}]}`),
		`{"choices":[{"text":"x","logprobs":{"tokens":["x"],"token_logprobs":[-3],"top_logprobs":[{"x":-3,"y":-1}]}}]}`, finished,
	)).ask(t, sdk.Request{Logprobs: sdk.Some(1)})
	require.NoError(t, o.err)
	best := func(text string) []sdk.Candidate {
		return []sdk.Candidate{{ID: noID, Bytes: []byte(text), Logprob: -1}}
	}
	require.Equal(t, []sdk.Token{
		{ID: noID, Len: 1, Logprob: -1}, {ID: 7, Len: 1, Logprob: -2, Top: best("a")}, {ID: noID, Len: 1, Logprob: -3, Top: best("y")},
	}, o.tokens)
}

func TestALimitOfZero(t *testing.T) {
	m := ready(t, tabby, fixture(t, "tabbyapi"))
	o := m.ask(t, sdk.Request{MaxTokens: sdk.Some(0)})
	require.Equal(t, "1", m.bodies[0].Get("max_tokens").Raw)
	require.Empty(t, o.text)
	require.Equal(t, sdk.FinishLength, o.Finish.Reason)
	require.Equal(t, sdk.Usage{Prompt: 1000, Cached: sdk.Some(900)}, o.Usage)
}
