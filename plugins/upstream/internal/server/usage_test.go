package server

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

func TestAReplyThatIsCutShortHasItsCounts(t *testing.T) {
	const (
		progress = `{"choices":[{"delta":{}}],"timings":{"cache_n":900,"prompt_n":%d,"prompt_ms":%[2]d,"predicted_n":0,"predicted_ms":0},` +
			`"prompt_progress":{"total":1000,"cache":900,"processed":9%02[1]d,"time_ms":%[2]d}}`
		timed   = `{"choices":[{"delta":{"content":"Hello"}}],"timings":{"cache_n":900,"prompt_n":100,"prompt_ms":9,"predicted_n":3,"predicted_ms":4}}`
		counted = `{"choices":[{"delta":{"content":"Hello"}}],"usage":{"prompt_tokens":1000,"completion_tokens":3}}`
	)
	admitted, reading := fmt.Sprintf(progress, 0, 0), fmt.Sprintf(progress, 32, 5)

	m := ready(t, llama, events(admitted, reading))
	o := m.ask(t, sdk.Request{})
	require.Error(t, o.err)
	require.Equal(t, `[true,true]`, m.bodies[0].Get("[timings_per_token,return_progress]").Raw)
	require.Equal(t, []sdk.Event{sdk.Started{Prompt: 1000, Cached: sdk.Some(900)}, sdk.Progress{Processed: 932, Elapsed: 5 * time.Millisecond}}, o.events)
	require.Equal(t, sdk.Usage{Prompt: 1000, Cached: sdk.Some(900)}, o.Usage)
	require.Equal(t, ms(5), o.Timings.Prefill)

	o = ready(t, llama, events(admitted, reading, timed)).ask(t, sdk.Request{})
	require.Equal(t, sdk.Usage{Prompt: 1000, Cached: sdk.Some(900), Completion: 3}, o.Usage)
	require.Equal(t, o.Usage, o.events[2].(sdk.Delta).Usage)

	for _, k := range []*kind{vLLM, sglang} {
		m = ready(t, k, events(counted))
		m.config.CacheReport = true
		require.Equal(t, sdk.Usage{Prompt: 1000, Completion: 3}, m.ask(t, sdk.Request{}).Usage)
		require.True(t, m.bodies[0].Get("stream_options.continuous_usage_stats").Bool())
	}

	o = ready(t, generic, events(delta(`"content":"Hel"`), delta(`"content":"lo"`))).ask(t, sdk.Request{})
	require.Zero(t, o.Usage, "chunks are not tokens")
}

func TestStopsThatTachoMatches(t *testing.T) {
	const limit = `{"choices":[{"delta":{},"finish_reason":"length"}]}`
	said := func(text string) string { return delta(`"content":"` + text + `"`) }
	for _, c := range []struct {
		chunks []string
		text   string
		finish sdk.Finish
	}{
		{[]string{said("a E"), said("N"), limit}, "a EN", sdk.Finish{Reason: sdk.FinishLength}},
		{[]string{said("a"), said(" E"), said("N"), said("D b"), said("c"), limit}, "a ", sdk.Finish{Reason: sdk.FinishStop, Stop: "END"}},
		{[]string{said("E"), said("N"), said("E"), said("ND")}, "EN", sdk.Finish{Reason: sdk.FinishStop, Stop: "END"}},
		{[]string{said("E"), said("Né"), finished}, "ENé", sdk.Finish{Reason: sdk.FinishEOS}},
		{[]string{delta(`"reasoning_content":"END"`), said("a")}, "", sdk.Finish{Reason: sdk.FinishStop, Stop: "END"}},
	} {
		m := ready(t, llama, events(c.chunks...))
		o := m.ask(t, sdk.Request{Stop: []string{"END", "</think>"}})
		require.NoError(t, o.err)
		require.Equal(t, c.text, o.reasoning+o.text)
		require.Equal(t, c.finish, o.Finish)
		require.Equal(t, `["</think>"]`, fmt.Sprintf("%q", m.bodies[0].Get("stop").Value()))
	}
}

func TestAChatIsNotContinuedUnasked(t *testing.T) {
	chat := sdk.Chat{Messages: []sdk.Message{{Role: "user"}, {Role: "assistant"}}}
	for _, k := range []*kind{llama, ollama} {
		require.Equal(t, "messages", sdk.AsError(ready(t, k, events(finished)).ask(t, sdk.Request{Chat: &chat}).err).Param)
	}
	sent(t, vLLM, sdk.Request{Chat: &chat})
	chat.Continue = true
	sent(t, llama, sdk.Request{Chat: &chat})
}
