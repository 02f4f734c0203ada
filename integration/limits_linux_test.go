package integration

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// headroom is the memory that each process may add to refuse a request.
const headroom = 512 << 20

// maxCPU is over twenty times what the costliest refusal takes, and far less than work that is quadratic in these sizes.
const maxCPU = 30 * time.Second

type oversizedRequest struct {
	route   string
	body    any
	message string
}

func oversizedRequests() []oversizedRequest {
	hi := say("a")
	chat := func(keys object, message string) oversizedRequest {
		return oversizedRequest{chatRoute, hi.with(keys), message}
	}
	raw := func(prompt any, message string) oversizedRequest {
		return oversizedRequest{completionsRoute, object{"prompt": prompt}, message}
	}
	nested := func(open, middle, end string, levels int) json.RawMessage {
		return json.RawMessage(strings.Repeat(open, levels) + middle + strings.Repeat(end, levels))
	}
	deep := nested(`{"type":"object","properties":{"a":`, "{}", "}}", 2000)
	tools := func(n int, schema any) (all []object) {
		for i := range n {
			all = append(all, object{"type": "function", "function": object{"name": fmt.Sprint("t", i), "parameters": schema}})
		}
		return all
	}
	keys := func(n int) object {
		all := object{}
		for i := range n {
			all[fmt.Sprint(i)] = 1
		}
		return all
	}
	parts := func(n int, part object) []object {
		return []object{{"role": "user", "content": slices.Repeat([]object{part}, n)}}
	}
	image := func(size int) object { return object{"type": "image_url", "image_url": strings.Repeat("A", size)} }
	call := object{"type": "function_call", "name": "a", "arguments": strings.Repeat("a", 5<<20)}
	return []oversizedRequest{
		{messagesRoute, say(strings.Repeat("a", 33<<20)), "the request body is larger than 32 MiB"},
		{chatRoute, strings.Repeat("[", 30<<20), "the request body is not valid JSON"},
		chat(object{"messages": slices.Repeat(user("a"), 20_001)}, "messages may have at most 20000"),
		chat(object{"messages": parts(1025, object{"type": "text", "text": "a"})}, "content may have at most 1024"),
		chat(keys(1025), "the request body may have at most 1024"),
		chat(object{"tools": tools(1025, object{})}, "at most 1024"),
		chat(object{"tools": tools(3, object{"title": strings.Repeat("a", 800<<10)})}, "their schemas may take at most 2 MiB"),
		chat(object{"tools": tools(1, deep), "tool_choice": "required"}, "128"),
		{responsesRoute, object{"input": []object{call}}, "input may hold at most 4 MiB of calls' arguments"},
		chat(object{"json_schema": object{"title": strings.Repeat("a", 1<<20)}}, "1 MiB"),
		chat(object{"json_schema": deep}, "200"),
		chat(object{"grammar": "root ::= " + string(nested("(", `"a"`, ")", 100_000))}, "200"),
		chat(object{"grammar": `root ::= "a"{100001}`}, "100"),
		chat(object{"regex_pattern": string(nested("(", "a", ")", 10_000))}, "nest"),
		chat(object{"chat_template_kwargs": nested(`{"a":`, "1", "}", 2000)}, "128"),
		chat(object{"messages": parts(257, image(4))}, "at most 256 images"),
		chat(object{"messages": parts(1, image(2<<20)), "n": 128}, "n times the size of the images"),
		chat(object{"stop": slices.Repeat([]string{"a"}, 257)}, "stop may have at most 256"),
		chat(object{"stop": strings.Repeat("a", 1025)}, "1024 bytes"),
		chat(object{"n": 129}, "n must be between 1 and 128"),
		chat(object{"logit_bias": keys(1<<18 + 1)}, "logit_bias may have at most 262144"),
		chat(object{"logprobs": true, "top_logprobs": 101}, "top_logprobs must be between 0 and 100"),
		chat(say(strings.Repeat("plum jam ", 3<<20)), "prompt is too long"),
		raw(strings.Repeat("a", 20<<20), "prompt is too long"),
		raw(strings.Repeat("<|im_end|>", 1<<20), "prompt is too long"),
		raw(make([]int, 1<<21+1), "at most 2097152"),
		raw(slices.Repeat([]string{"a"}, 129), "128"),
		{messagesRoute + "/count_tokens", say(strings.Repeat("a", 5<<20)), "the text is longer than the 4 MiB"},
	}
}

func TestPastALimitComesARefusalInLittleMemory(t *testing.T) {
	t.Parallel()
	all := oversizedRequests()
	for _, on := range []*setup{onGGML, onEXL} {
		t.Run(on.name, func(t *testing.T) {
			s := on.serveSource(t, tinyFolder(t, on.engine), "context=1024")
			usual := say("a").with(object{"max_tokens": 2, "regex_pattern": "a+"})
			s.ok(t, chatRoute, usual)
			family := s.family(t)
			for _, id := range family {
				require.NoError(t, setLimit(id, unix.RLIMIT_DATA, uint64(memoryOf(t, id, "VmData")+headroom)))
			}
			for _, e := range all {
				before := cpuTime(t, family)
				a := s.post(t, e.route, e.body)
				require.Contains(t, []int{http.StatusBadRequest, http.StatusRequestEntityTooLarge}, a.status, "%s: %.300s", e.message, a.text)
				require.Contains(t, a.last("error.message").Str, e.message)
				require.Less(t, len(a.text), 2000, "the refusal repeats the request")
				spent := cpuTime(t, family) - before
				t.Logf("%v of CPU: %.150s", spent.Round(time.Millisecond), a.last("error.message").Str)
				require.Less(t, spent, maxCPU, e.message)
			}
			s.ok(t, chatRoute, usual)
			require.ElementsMatch(t, family, s.family(t), "no engine has crashed")
		})
	}
}

func TestGeneratedLogprobsAreBounded(t *testing.T) {
	t.Parallel()
	s := serveCanned(t, cannedReply{"", strings.Repeat("jam", 170)})
	// The engine gives no alternatives, but they count as asked for: 101 for each of 128 × 170 tokens.
	body := say("a").with(object{"logprobs": true, "top_logprobs": 100, "n": 128})
	a := s.post(t, chatRoute, body)
	require.Equal(t, http.StatusBadRequest, a.status, "%.300s", a.text)
	require.Contains(t, a.last("error.message").Str, "at most 2097152 log probabilities")
	s.ok(t, chatRoute, body.with(object{"top_logprobs": 90}))
}

// begin opens a connection and sends that much of a request.
func (s *server) begin(t *testing.T, text string) *bufio.Reader {
	connection, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = connection.Close() })
	require.NoError(t, connection.SetDeadline(time.Now().Add(waitLimit)))
	_, err = io.WriteString(connection, text)
	require.NoError(t, err)
	return bufio.NewReader(connection)
}

func TestHeadersAreBoundedInSizeAndTime(t *testing.T) {
	t.Parallel()
	s, _ := serveScripted(t, "")
	unfinished := s.begin(t, "GET /health HTTP/1.1\r\nHost: localhost\r\n")
	require.Equal(t, http.StatusRequestHeaderFieldsTooLarge, s.get(t, "/health", "Cookie", strings.Repeat("a", 100<<10)).status)
	_, err := unfinished.ReadByte()
	require.ErrorIs(t, err, io.EOF)
}
