package infer

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAWindowKeepsItsStart(t *testing.T) {
	file := make([]int32, 3000)
	for i := range file {
		file[i] = int32(i)
	}
	var w windows
	first := func(scope string, from, cursor int) int32 {
		prefix := file[from:cursor]
		return prefix[w.keep("m", scope, prefix, len(prefix)-windowPrefix)]
	}
	require.EqualValues(t, 232, first("a", 0, 1000))
	require.EqualValues(t, 232, first("a", 0, 1010), "a new line")
	require.EqualValues(t, 232, first("a", 20, 1020), "the editor's own window has moved")
	require.EqualValues(t, 242, first("b", 0, 1010), "another caller's windows tell nothing")
	require.EqualValues(t, 232, first("a", 0, 1000+windowSlack))
	require.EqualValues(t, 233+windowSlack, first("a", 0, 1001+windowSlack))
	require.EqualValues(t, 222, first("a", 0, 990), "no window is shorter than llama-server's")
	for i := range 2 * maxWindows {
		first(string(rune(i)), 0, 1000)
	}
	require.Len(t, w.latest, maxWindows)
}

func TestARequestThatRefusesTheCacheKeepsNoWindow(t *testing.T) {
	for cachePrompt, want := range map[string]bool{"": true, "true": true, "false": false} {
		r := Request{Extra: func(name string) (string, json.RawMessage) {
			return name, json.RawMessage(map[string]string{"t_max_prompt_ms": "500", "cache_prompt": cachePrompt}[name])
		}}
		require.Equal(t, want, r.keepsWindow(), cachePrompt)
	}
}
