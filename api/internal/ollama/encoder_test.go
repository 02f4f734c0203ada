package ollama

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

func newEncoder(chat bool) *encoder {
	return &encoder{chat: chat, meta: &wire.Meta{Model: "m"}, now: func() time.Time { return time.Unix(0, 0) }}
}

// written returns a line as JSON, without the two keys with which every line must begin.
func written(t *testing.T, value any) string {
	data, err := json.Marshal(value)
	require.NoError(t, err)
	rest, ok := strings.CutPrefix(string(data), `{"model":"m","created_at":"1970-01-01T00:00:00Z",`)
	require.True(t, ok, "%s", data)
	return "{" + rest
}

func streamed(t *testing.T, e *encoder, reply *infer.Reply) (all []string) {
	lines, blocks := e.lines(infer.Admitted{}), reply.Choices[0].Blocks
	for i, b := range blocks {
		event := infer.Text{Block: b, Begins: true}
		if i > 0 {
			event.Previous = &blocks[i-1]
		}
		lines = append(lines, e.lines(event)...)
	}
	for _, l := range append(lines, e.lastLines(reply)...) {
		all = append(all, written(t, l))
	}
	return all
}

func replyOf(blocks ...infer.Block) *infer.Reply {
	return &infer.Reply{Choices: []infer.Choice{{Blocks: blocks}}, Duration: 9}
}

func TestChatReply(t *testing.T) {
	reply := replyOf(
		infer.Block{Kind: infer.ReasoningBlock, Text: "hm"}, infer.Block{Kind: infer.TextBlock, Text: "So"},
		infer.Block{Kind: infer.CallBlock, CallID: "1", Name: "a", Text: `{"z": 1, "y": 2}`}, infer.Block{Kind: infer.CallBlock, CallID: "2", Name: "b", Text: "{}"},
	)
	const (
		first  = `{"id":"1","function":{"index":0,"name":"a","arguments":{"z":1,"y":2}}}`
		second = `{"id":"2","function":{"index":1,"name":"b","arguments":{}}}`
		end    = `"done":true,"done_reason":"stop","total_duration":9,"load_duration":0}`
	)
	require.Equal(t, []string{
		`{"message":{"role":"assistant","content":"","thinking":"hm"},"done":false}`,
		`{"message":{"role":"assistant","content":"So"},"done":false}`,
		`{"message":{"role":"assistant","content":"","tool_calls":[` + first + `]},"done":false}`,
		`{"message":{"role":"assistant","content":"","tool_calls":[` + second + `]},"done":false}`,
		`{"message":{"role":"assistant","content":""},` + end,
	}, streamed(t, newEncoder(true), reply))
	require.Equal(t, `{"message":{"role":"assistant","content":"So","thinking":"hm","tool_calls":[`+first+","+second+`]},`+end,
		written(t, newEncoder(true).Whole(reply)))
}

func TestACallThatWasCutShortIsLeftOut(t *testing.T) {
	reply := replyOf(infer.Block{Kind: infer.CallBlock, CallID: "1", Name: "a", Text: `{"z":`})
	const last = `{"message":{"role":"assistant","content":""},"done":true,"done_reason":"length","total_duration":9,"load_duration":0}`
	require.Equal(t, last, written(t, newEncoder(true).Whole(reply)))
	require.Equal(t, []string{`{"message":{"role":"assistant","content":""},"done":false}`, last}, streamed(t, newEncoder(true), reply))
}

func TestGenerateReply(t *testing.T) {
	token := infer.Token{Token: sdk.Token{Logprob: -1, Top: []sdk.Candidate{{Bytes: []byte("b"), Logprob: -0.5}}}, Bytes: []byte("a")}
	reply := replyOf(infer.Block{Kind: infer.ReasoningBlock, Text: "hm"}, infer.Block{Text: "a", Tokens: []infer.Token{token}})
	reply.Context, reply.Choices[0].Finish.Reason = []int32{4, 5}, sdk.FinishLength
	reply.Figures = report.Figures{
		Usage: sdk.Usage{Prompt: 10, Cached: sdk.Some(6), Completion: 3}, Waited: report.ModelWait{Swap: 1, Load: 2},
		Timings: sdk.Timings{Prefill: sdk.Some(2 * time.Millisecond), Decode: sdk.Some(4 * time.Millisecond), DecodeTokens: 2},
	}
	e := newEncoder(false)
	e.wantsLogprobs = true
	require.Equal(t, []string{
		`{"response":"","thinking":"hm","done":false}`,
		`{"response":"a","done":false,"logprobs":[{"token":"a","logprob":-1,"bytes":[97],"top_logprobs":[{"token":"b","logprob":-0.5,"bytes":[98]}]}]}`,
		`{"response":"","done":true,"done_reason":"length","context":[4,5],"total_duration":9,"load_duration":3,"prompt_eval_count":10,` +
			`"prompt_eval_cached_count":6,"prompt_eval_duration":2000000,"eval_count":3,"eval_duration":4000000,` +
			`"timings":{"cache_n":6,"prompt_n":4,"prompt_ms":2,"prompt_per_token_ms":0.5,"prompt_per_second":2000,` +
			`"predicted_n":3,"predicted_ms":4,"predicted_per_token_ms":2,"predicted_per_second":500}}`,
	}, streamed(t, e, reply))
}

func TestParameters(t *testing.T) {
	require.Empty(t, parameters(config.Defaults{}, 0))
	defaults := config.Defaults{Temperature: new(0.0), MaxTokens: new(9), Stop: []string{"<a>", "\n"}, Params: sdk.Values{"repeat_last_n": 32.0}}
	require.Equal(t, `num_ctx                        512
num_predict                    9
repeat_last_n                  32
temperature                    0
stop                           "<a>"
stop                           "\n"`, parameters(defaults, 512))
}
