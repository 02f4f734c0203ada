package sched

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/kvcache/kvcachetest"
	"github.com/tacho/tacho/sdk"
)

// infilling makes the fake's control token the one that comes before a suffix.
func infilling(r *rig) *rig {
	r.vocab.UseInfill(sdk.InfillTokens{Prefix: "<end>", Suffix: "<trim>"})
	return r
}

func keystroke(typed string) *sdk.Request {
	request := greedy(letters(1, 100)+typed, 4)
	request.Prompt = append(request.Prompt, sdk.Part{Control: "<trim>"}, sdk.Part{Text: letters(2, 60)})
	return request
}

func TestTypingTakesOneSequence(t *testing.T) {
	m := newFake(t)
	m.Sequences = 3
	r := infilling(newRig(t, m, Config{Parallel: 1}))
	chat := greedy("z"+letters(3, 200), 1)
	r.ask(chat)
	for i, typed := range []string{"", "a", "ab", "abc", "abcd", "abcde"} {
		got := r.ask(keystroke(typed))
		require.Equal(t, alone(t, 0, *keystroke(typed)).trace, got.trace)
		require.True(t, i == 0 || got.Usage.Cached == sdk.Some(99+i), "%v", got.Usage)
	}
	require.Equal(t, sdk.Some(200), r.ask(chat).Usage.Cached, "typing pushed a chat out of the cache")
}

func TestARecurrentModelGoesBackToBeforeTheCursor(t *testing.T) {
	m := newFake(t)
	m.CanTruncate, m.Sequences = false, 1
	r, _ := storingRig(t, m, Config{Parallel: 1, Store: kvcachetest.Room("", 1000, 0)})
	infilling(r).ask(keystroke("abc"))
	for _, typed := range []string{"abcd", "a", "xy"} {
		got := r.ask(keystroke(typed))
		require.Equal(t, alone(t, 0, *keystroke(typed)).trace, got.trace)
		require.Equal(t, sdk.Some(103-editableTokens), got.Usage.Cached)
	}
}

func TestTheCursorIsInTheLastGap(t *testing.T) {
	r := infilling(newRig(t, newFake(t), Config{Parallel: 1}))
	request := keystroke("")
	request.Prompt = append(sdk.Prompt{{Text: "example"}, {Control: "<trim>"}}, request.Prompt...)
	r.limits.MixedBatch = 4
	c := r.start(request)
	defer c.cancel()
	r.tick()
	require.Len(t, r.fake.steps[0][0].Tokens, 32)
}

func TestASuffixIsPrefilledInShortSteps(t *testing.T) {
	r := infilling(newRig(t, newFake(t), Config{Parallel: 1}))
	r.limits.MixedBatch = 4
	c := r.start(keystroke(""))
	var sizes []int
	for range 6 {
		r.tick()
		sizes = append(sizes, len(r.fake.steps[len(r.fake.steps)-1][0].Tokens))
	}
	require.Equal(t, []int{32, 32, 32, 8, 8, 8}, sizes)
	c.cancel()
	require.Equal(t, sdk.Some(100), r.ask(keystroke("a")).Usage.Cached, "what the cancelled request computed")
}
