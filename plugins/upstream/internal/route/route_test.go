package route

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

var all = []int{0, 1, 2, 3}

func chat(scope string, texts ...string) []Prefix {
	r := &sdk.Request{CacheScope: scope, Chat: &sdk.Chat{}}
	for _, text := range texts {
		r.Chat.Messages = append(r.Chat.Messages, sdk.Message{Role: "user", Content: []sdk.Part{{Text: text}}})
	}
	return Prefixes(r)
}

func raw(text string) []Prefix { return Prefixes(&sdk.Request{Prompt: sdk.Prompt{{Text: text}}}) }

func serve(r *Router, prefixes []Prefix) int {
	chosen := r.Pick(prefixes, all)
	r.Done(chosen)
	return chosen
}

func words(n, seed int) string { return strings.Repeat(fmt.Sprint("word", seed, " "), n) }

func TestChatsStayWhereTheyBeganAndShareTheReplicas(t *testing.T) {
	r, homes, chats := New(4), map[int]int{}, map[int]int{}
	for turn := 1; turn <= 5; turn++ {
		for c := range 21 {
			texts := []string{words(40, -1)}
			for range turn {
				texts = append(texts, words(100, c))
			}
			chosen := serve(r, chat("", texts...))
			if turn == 1 {
				homes[c] = chosen
				chats[chosen]++
			}
			require.Equal(t, homes[c], chosen)
		}
	}
	require.Equal(t, map[int]int{0: 6, 1: 5, 2: 5, 3: 5}, chats, "a common system prompt does not draw all chats to one replica")
}

func TestQuestionsFollowALongDocument(t *testing.T) {
	for _, request := range []func(string) []Prefix{raw, func(text string) []Prefix { return chat("", text) }} {
		r := New(4)
		for question := range 10 {
			require.Zero(t, serve(r, request(words(2000, 0)+words(5, question+1))))
		}
	}
}

func TestScopesAndToolsAreApart(t *testing.T) {
	r := New(4)
	require.NotEqual(t, serve(r, chat("a", words(99, 0))), serve(r, chat("b", words(99, 0))))
	with := func(tool string) []Prefix {
		return Prefixes(&sdk.Request{Chat: &sdk.Chat{Tools: []sdk.Tool{{Name: tool}}, Messages: []sdk.Message{{Role: "user"}}}})
	}
	require.NotEqual(t, serve(r, with("a")), serve(r, with("b")))
}

func TestLoadBoundsAffinity(t *testing.T) {
	r, load := New(4), make([]int, 4)
	for i := range 100 {
		load[r.Pick(chat("", words(99, 0)), all)]++
		require.True(t, i > 2 || load[0] == i+1, "a few requests stay together")
	}
	for _, n := range load {
		require.LessOrEqual(t, float64(n), loadFactor*25+loadSlack+1)
	}
}

func TestAChatMovesOffAReplicaThatIsDown(t *testing.T) {
	r := New(4)
	require.Zero(t, serve(r, chat("", "one")))
	moved := r.Pick(chat("", "one", "two"), all[1:])
	require.NotZero(t, moved)
	require.Equal(t, moved, serve(r, chat("", "one", "two", "three")))
}

func TestMemoryIsBounded(t *testing.T) {
	require.Less(t, len(raw(strings.Repeat("a", 1<<22))), 200)
	r, kept := New(4), chat("", "kept")
	home := serve(r, kept)
	for i := range 300 {
		prefixes := make([]Prefix, 1000)
		for j := range prefixes {
			prefixes[j] = Prefix{uint64(1000*i + j), j}
		}
		serve(r, prefixes)
		require.Equal(t, home, serve(r, kept))
	}
	require.Less(t, len(r.recent)+len(r.older), 2*generation)
}
