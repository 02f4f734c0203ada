package integration

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// TestGrowth is a benchmark: it prints what a large request costs before the model computes, against a tenth of it.
func TestGrowth(t *testing.T) {
	if os.Getenv("TACHO_BENCH") == "" {
		t.Skip("make bench BENCH=growth runs it")
	}
	for _, on := range []*setup{onGGML, onEXL} {
		for _, input := range []struct {
			name string
			size int
			make func(int) object
		}{
			{"tokens", 1_000_000, func(n int) object { return say(strings.Repeat(" the cat sat on a mat, and it ran", n/10)) }},
			{"bytes in a word", 1_000_000, func(n int) object { return say(strings.Repeat("abcdefghij", n/10)) }},
			{"messages", 2000, conversation},
			{"tools", 500, toolbox},
		} {
			t.Run(on.name+"/"+input.name, func(t *testing.T) {
				tenthTime, tenthMemory := costOf(t, on, input.make(input.size/10))
				spent, memory := costOf(t, on, input.make(input.size))
				t.Logf("%d: %v and %d MB; a tenth: %v and %d MB", input.size, spent, memory>>20, tenthTime, tenthMemory>>20)
				// A square would be 100 times. The rest allows for caches, and for the collector's steps.
				require.Less(t, spent, 20*tenthTime)
				require.Less(t, memory, 20*max(tenthMemory, 4<<20))
			})
		}
	}
}

func conversation(messages int) object {
	var all []object
	for i := range messages {
		all = append(all, object{"role": []string{"assistant", "user"}[i%2], "content": fmt.Sprintf("Shelf %d holds plum jam. %s", i, filler(3))})
	}
	return object{"messages": all}
}

func toolbox(tools int) object {
	var all []object
	for i := range tools {
		properties := object{}
		for p := range 6 {
			properties[fmt.Sprint("p", i, "_", p)] = object{"type": []string{"string", "integer", "boolean"}[p%3], "description": filler(1)}
		}
		all = append(all, object{"type": "function", "function": object{
			"name": fmt.Sprint("tool_", i), "description": filler(2), "strict": true, "parameters": object{"type": "object", "properties": properties},
		}})
	}
	return say("a").with(object{"tools": all, "tool_choice": "required"})
}

// costOf returns the CPU time and the rise in peak memory of a new server and its engine, from a request's
// arrival until the engine has tokenized it and compiled its grammar. Attention itself is quadratic, so it is left out:
// the context is a token too short for the prompt.
func costOf(t *testing.T, on *setup, body object) (time.Duration, int64) {
	folder := tinyFolder(t, on.engine)
	counter := on.serveSource(t, folder, "context=64")
	prompt := counter.ok(t, "/apply-template", body).last("prompt").Str
	tokens := counter.ok(t, "/tokenize", object{"content": prompt, "parse_special": true}).count(t, "tokens.#")
	counter.stop()

	s := on.serveSource(t, folder, fmt.Sprint("context=", tokens-1), "parallel=1")
	defer s.stop()
	s.ok(t, chatRoute, say("a").with(object{"max_tokens": 1, "regex_pattern": "a"}))
	family := s.family(t)
	total := func(field string) (sum int64) {
		for _, id := range family {
			sum += memoryOf(t, id, field)
		}
		return sum
	}
	for _, id := range family {
		require.NoError(t, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", id), []byte("5"), 0)) // Resets the peak.
	}
	before, resident := cpuTime(t, family), total("VmRSS")
	a := s.post(t, chatRoute, body)
	require.Equal(t, http.StatusBadRequest, a.status)
	require.Equal(t, tokens, a.count(t, "error.n_prompt_tokens"), "the engine has read it all")
	return (cpuTime(t, family) - before).Round(100 * time.Microsecond), total("VmHWM") - resident
}
