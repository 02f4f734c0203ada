package server

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"
	"testing/iotest"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

// streamResult is the outcome of reading a stream, without its timings.
type streamResult struct {
	text, reasoning string
	calls           []sdk.Call
	finish          sdk.Finish
	usage           sdk.Usage
	err             error
}

// readStream reads a stream with no connection, and checks that the host would accept each event and the result.
func readStream(t *testing.T, stream io.Reader) (h streamResult) {
	s := &Server{config: Config{Redact: valid}}
	s.found.Store(&identity{generic, "m", 4096})
	started := false
	r := newReply(&sdk.Request{Logprobs: sdk.Some(2), Stop: []string{"END"}}, func(e sdk.Event) error {
		d, isDelta := e.(sdk.Delta)
		require.Equal(t, started, isDelta, "Started comes first, and once")
		started, h.text, h.reasoning = true, h.text+string(d.Bytes), h.reasoning+d.Reasoning
		require.True(t, utf8.ValidString(d.Reasoning))
		for _, call := range d.Calls {
			require.True(t, utf8.ValidString(call.ID+" "+call.Name+" "+call.Arguments))
			if call.Name != "" {
				h.calls = append(h.calls, sdk.Call{ID: call.ID, Name: call.Name})
			}
			h.calls[len(h.calls)-1].Arguments += call.Arguments
		}
		covered := 0
		for _, token := range d.Tokens {
			covered += token.Len
			require.LessOrEqual(t, len(token.Top), 2)
		}
		require.True(t, d.Tokens == nil || covered == len(d.Bytes), "the tokens do not cover the text")
		return nil
	})
	r.sent = time.Now()
	if h.err = s.read(stream, r); h.err == nil {
		result := r.result()
		require.NoError(t, result.Check())
		h.finish, h.usage = result.Finish, result.Usage
	}
	return h
}

func FuzzStream(f *testing.F) {
	paths, err := filepath.Glob("testdata/*.txt")
	require.NoError(f, err)
	for _, path := range paths {
		f.Add(fixture(f, strings.TrimSuffix(filepath.Base(path), ".txt")).body, uint16(300))
	}
	for _, line := range []string{
		delta(`"tool_calls":[{"index":0,"id":"1","function":{"name":"a","arguments":"{"}},{"function":{"name":"b","arguments":{}}}]`),
		`{"choices":[{"text":"é","logprobs":{"content":[{"bytes":[195],"logprob":-1,"top_logprobs":[{"token":"a","logprob":-1}]}]}}]}`,
		`{"choices":[{"text":"x","logprobs":{"tokens":["x"],"token_logprobs":[-3],"top_logprobs":[{"x":-3,"y":-1}]}}]}`,
		`{"error":{"code":400,"message":"prompt is too long: 9 tokens > 8","param":"a","n_ctx":8}}`,
	} {
		f.Add(events(line, line, finished).body, uint16(len(line)+9))
	}
	f.Fuzz(func(t *testing.T, stream string, cut uint16) {
		whole := readStream(t, strings.NewReader(stream))
		require.Equal(t, whole, readStream(t, iotest.OneByteReader(strings.NewReader(stream))))

		// A connection that breaks gives a prefix of the same reply.
		head := strings.NewReader(stream[:int(cut)%(len(stream)+1)])
		broken := readStream(t, io.MultiReader(head, iotest.ErrReader(io.ErrUnexpectedEOF)))
		if whole.err == nil {
			require.True(t, strings.HasPrefix(whole.text, broken.text) && strings.HasPrefix(whole.reasoning, broken.reasoning))
		}
		require.True(t, broken.err != nil || strings.Contains(stream, "[DONE]"), "a broken stream passed for whole")
	})
}

// FuzzRepliesReadBack sends a reply as some server might: cut anywhere, with its calls in turn or interleaved.
func FuzzRepliesReadBack(f *testing.F) {
	for seed := range uint64(100) {
		f.Add("data: [DONE]\n\n é\x00", "\"error\"\r\n", "}{\\😀", seed)
	}
	f.Fuzz(func(t *testing.T, text, reasoning, value string, seed uint64) {
		random := rand.New(rand.NewPCG(seed, 0))
		oneOf := func(choices ...string) string { return choices[random.IntN(len(choices))] }
		quote := func(s string) string { quoted, _ := json.Marshal(s); return string(quoted) }
		piece := func(rest *string) string {
			n := min(1+random.IntN(8), len(*rest))
			for n < len(*rest) && !utf8.RuneStart((*rest)[n]) {
				n++
			}
			defer func() { *rest = (*rest)[n:] }()
			return quote((*rest)[:n])
		}
		var stream strings.Builder
		stream.WriteString(oneOf("", "\uFEFF"))
		lead, end := oneOf("data: ", "data:", ""), oneOf("\n", "\n\n", "\r\n\r\n", "\n\n: ping\n\nevent: chunk\n")
		send := func(line string) { stream.WriteString(lead + line + end) }

		want := streamResult{text: valid(text), reasoning: valid(reasoning), finish: sdk.Finish{Reason: sdk.FinishEOS}}
		for rest, key := want.reasoning, oneOf("reasoning", "reasoning_content"); rest != ""; {
			send(delta(`"content":null,"` + key + `":` + piece(&rest)))
		}
		for rest := want.text; rest != ""; {
			send(delta(`"content":` + piece(&rest)))
		}
		var unsent []string
		for calls, overlap := random.IntN(4), random.IntN(2) == 0; len(unsent) < calls || strings.Join(unsent, "") != ""; {
			i := len(unsent) - 1
			if overlap {
				i = random.IntN(len(unsent)+1) - 1
			}
			if i >= 0 && unsent[i] != "" {
				send(delta(fmt.Sprintf(`"tool_calls":[{"index":%d,"function":{"arguments":%s}}]`, i, piece(&unsent[i]))))
			} else if i = len(unsent); i < calls {
				call := sdk.Call{ID: fmt.Sprint(i), Name: oneOf("a", "b"), Arguments: oneOf("", "{}", `{"a": `+quote(value)+`}`)}
				want.calls, unsent = append(want.calls, call), append(unsent, call.Arguments)
				send(delta(fmt.Sprintf(`"tool_calls":[{"index":%d,"id":%q,"function":{"name":%q}}]`, i, call.ID, call.Name)))
			}
		}
		require.Error(t, readStream(t, strings.NewReader(stream.String())).err, "a reply with no end passed for whole")
		send(finished)
		require.Equal(t, want, readStream(t, strings.NewReader(stream.String())), stream.String())
	})
}

// A reader that recurses without limit ends the process. The small stack lets a short text show that.
func TestDeepNesting(t *testing.T) {
	defer debug.SetMaxStack(debug.SetMaxStack(16 << 20))
	deep := strings.Repeat("[", 200_000)
	require.ErrorIs(t, readStream(t, strings.NewReader(events(deep).body)).err, errNotJSON)

	calls := events(delta(`"tool_calls":[{"index":0,"function":{"name":"a","arguments":"`+deep+`"}},{"index":1,"function":{"name":"b"}}]`), finished)
	require.Len(t, readStream(t, strings.NewReader(calls.body)).calls, 2)
}
