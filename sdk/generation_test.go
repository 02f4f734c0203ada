package sdk

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// generate feeds the pieces, of which "$" is the end token, and returns the text of each delta.
func generate(t *testing.T, r *Request, pieces ...string) (deltas []string, result Result) {
	g := NewGeneration(r, func(e Event) error {
		if d, ok := e.(Delta); ok {
			size := 0
			for _, token := range d.Tokens {
				size += token.Len
			}
			require.Len(t, d.Bytes, size)
			deltas = append(deltas, string(d.Bytes))
		}
		return nil
	})
	g.Admit(10, Some(4), 100)
	for i := 0; i < len(pieces) && !g.Done(); i++ {
		if pieces[i] == "$" {
			g.End()
		} else {
			g.Add(Token{}, []byte(pieces[i]))
		}
	}
	result, err := g.Result()
	require.NoError(t, err)
	return deltas, result
}

func TestEndings(t *testing.T) {
	for name, c := range map[string]struct {
		request        Request
		pieces, deltas string
		finish         Finish
		tokens         int
	}{
		"end token":           {Request{}, "a|b|$|c", "a|b", Finish{Reason: FinishEOS}, 3},
		"limit":               {Request{MaxTokens: Some(2)}, "a|b|c", "a|b", Finish{Reason: FinishLength}, 2},
		"limit of 0":          {Request{MaxTokens: Some(0)}, "a", "", Finish{Reason: FinishLength}, 0},
		"cancelled":           {Request{}, "a", "a", Finish{Reason: FinishCancelled}, 1},
		"stop across tokens":  {Request{Stop: []string{"END"}}, "a|bE|N|Dc|d", "a|b", Finish{FinishStop, "END"}, 4},
		"false start":         {Request{Stop: []string{"END"}}, "E|N|E|x|$", "EN|Ex", Finish{Reason: FinishEOS}, 5},
		"held at the limit":   {Request{Stop: []string{"END"}, MaxTokens: Some(2)}, "E|N|D", "EN", Finish{Reason: FinishLength}, 2},
		"stop at the limit":   {Request{Stop: []string{"b"}, MaxTokens: Some(2)}, "a|b", "a", Finish{FinishStop, "b"}, 2},
		"earliest stop":       {Request{Stop: []string{"c", "bcd"}}, "abcd", "a", Finish{FinishStop, "bcd"}, 1},
		"overlapping itself":  {Request{Stop: []string{"aab"}}, "a|a|a|b", "a", Finish{FinishStop, "aab"}, 4},
		"split inside a rune": {Request{Stop: []string{"é"}}, "x\xc3|\xa9", "x", Finish{FinishStop, "é"}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			deltas, result := generate(t, &c.request, strings.Split(c.pieces, "|")...)
			require.Equal(t, c.deltas, strings.Join(deltas, "|"))
			require.Equal(t, c.finish, result.Finish)
			require.Equal(t, Usage{Prompt: 10, Cached: Some(4), Completion: c.tokens}, result.Usage)
		})
	}
}

func TestClocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewGeneration(&Request{}, func(Event) error { return nil })
		timings := func() Timings { r, _ := g.Result(); return r.Timings }
		seconds := func(n time.Duration) Opt[time.Duration] { return Some(n * time.Second) }
		g.Admit(3, Opt[int]{}, 100)
		time.Sleep(time.Second)
		require.Equal(t, Timings{Queue: seconds(1), Prefill: seconds(0), Decode: seconds(0), DecodeTokens: 0}, timings())
		g.Begin()
		time.Sleep(2 * time.Second)
		g.Add(Token{}, []byte("a"))
		time.Sleep(4 * time.Second)
		require.Equal(t, Timings{Queue: seconds(1), Prefill: seconds(2), Decode: seconds(0), DecodeTokens: 0}, timings())
		g.End()
		time.Sleep(time.Hour)
		require.Equal(t, Timings{Queue: seconds(1), Prefill: seconds(2), Decode: seconds(4), DecodeTokens: 1}, timings())
	})
}

func TestFailedEmitEndsTheReply(t *testing.T) {
	gone := errors.New("gone")
	g := NewGeneration(&Request{}, func(Event) error { return gone })
	g.Admit(1, Opt[int]{}, 10)
	require.True(t, g.Done())
	_, err := g.Result()
	require.ErrorIs(t, err, gone)
}

func TestAdmitRefusesAPromptThatDoesNotFit(t *testing.T) {
	g := NewGeneration(&Request{}, func(e Event) error { t.Errorf("emitted %T", e); return nil })
	g.Admit(11, Opt[int]{}, 10)
	require.True(t, g.Done())
	g.AddText("a")
	_, err := g.Result()
	require.Equal(t, ContextLengthError(11, 10), err)
}

func TestTextWithNoIDsAndNoContext(t *testing.T) {
	var deltas []string
	g := NewGeneration(&Request{Stop: []string{"cd"}}, func(e Event) error {
		if d, ok := e.(Delta); ok {
			require.Nil(t, d.Tokens)
			deltas = append(deltas, string(d.Bytes))
		}
		return nil
	})
	g.Admit(1000, Opt[int]{}, 0)
	for _, text := range []string{"a", "bc", "d", "after the end"} {
		g.AddText(text)
	}
	g.End()
	result, err := g.Result()
	require.NoError(t, err)
	require.Equal(t, []string{"a", "b"}, deltas)
	require.Equal(t, Finish{FinishStop, "cd"}, result.Finish)
	require.Equal(t, 3, result.Usage.Completion)
}
