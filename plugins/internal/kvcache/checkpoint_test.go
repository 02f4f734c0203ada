package kvcache_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
	"github.com/tacho/tacho/sdk"
)

const generationPrompt = kvcache.GenerationPrompt

// opening ends each prompt, and thought is each reply. The next turn renders both differently.
var opening, thought = chat('G', 3), chat('T', 29)

// conversation has a message of 100 tokens for each letter.
func conversation(messages string) (tokens []int32) {
	for _, id := range messages {
		tokens = append(append(tokens, chat(id, 99)...), endOfMessage)
	}
	return append(tokens, opening...)
}

func (r *rig) converse(messages string) hit { return r.serve(request(conversation(messages)), thought) }

func oneSequence(t *testing.T, kind string, store prefix.Config) *rig {
	return newRig(t, newModel(t, kind, 5000, 1), store)
}

func TestCheckpoints(t *testing.T) {
	for _, kind := range []string{"recurrent", "sliding window"} {
		for _, tier := range []sdk.Tier{sdk.TierLive, sdk.TierRAM, sdk.TierDisk} {
			t.Run(fmt.Sprint(kind, ", tier ", tier), func(t *testing.T) {
				store := room(t.TempDir(), 100_000, 100_000)
				r := oneSequence(t, kind, store)
				next := func(messages string) hit {
					switch tier {
					case sdk.TierDisk:
						r.kill()
						r = oneSequence(t, kind, store)
					case sdk.TierRAM:
						r.ask(chat('t', 5))
					}
					defer r.Flush()
					return r.converse(messages)
				}
				require.Equal(t, hit{}, next("sq"))
				require.Equal(t, hit{tier, 203 - generationPrompt}, next("sq"), "again")
				require.Equal(t, hit{tier, 203 - generationPrompt}, next("sqaq"), "without the reasoning")
				names, _ := files(t, store.Dir)
				require.Len(t, names, 4, "the sequence, the opening, and the last turn's two")
				require.Equal(t, hit{tier, 300}, next("sqae"), "an edit of the last message")
				require.Equal(t, hit{tier, 300}, next("sqaf"), "another edit")
				require.Equal(t, hit{tier, 100}, next("so"), "another conversation")
			})
		}
	}
}

func TestASystemPromptBeforeAVeryShortMessageOutlastsTheChat(t *testing.T) {
	r := oneSequence(t, "recurrent", room("", 100_000, 0))
	greeting := func(id rune) []int32 {
		return slices.Concat(chat('s', 99), []int32{endOfMessage}, chat(id, 4), []int32{endOfMessage}, opening)
	}
	r.serve(request(greeting('a')), thought)
	r.serve(request(slices.Concat(greeting('a')[:105], conversation("aq"))), thought)
	require.Equal(t, hit{sdk.TierLive, 108 - generationPrompt}, r.serve(request(greeting('b')), thought))
}

func TestACheckpointWherePromptsDiverge(t *testing.T) {
	r := oneSequence(t, "recurrent", room("", 100_000, 0))
	var got []int
	for _, id := range "abc" {
		got = append(got, r.ask(chat('s', 150), chat(id, 400)).tokens)
	}
	require.Equal(t, []int{0, 0, 150}, got)
}

func TestAForkOfACheckpointLeavesTheOtherConversation(t *testing.T) {
	r := newRig(t, newModel(t, "recurrent", 5000, 2), room("", 100_000, 0))
	r.converse("sq")
	r.converse("so")
	for _, messages := range []string{"sqaq", "soaq"} {
		require.Equal(t, hit{sdk.TierLive, 203 - generationPrompt}, r.converse(messages))
	}
}

func TestOnlyALongPromptsCheckpointDisplacesALongerChat(t *testing.T) {
	for length, displaces := range map[int]bool{200: false, 4200: true} {
		r := oneSequence(t, "recurrent", room("", 20_000, 0))
		long := prefix.Live{Prefix: prefix.Prefix{Content: prefix.Content{Tokens: make([]int32, 20_000)}}, Used: r.clock, Size: 20_000 * tokenBytes}
		long.Save = func([]byte) error { return nil }
		require.NoError(t, r.Store().Put(long))
		require.Zero(t, r.Store().Room())
		r.ask(chat('a', length))
		require.Equal(t, displaces, !r.Store().InRAM(long.Prefix))
		require.Equal(t, displaces, r.ask(chat('a', length)).tokens == length-generationPrompt)
	}
}

func TestTheTurnAfterAToolLoopGoesBackToItsStart(t *testing.T) {
	r := oneSequence(t, "recurrent", room("", 100_000, 0))
	r.converse("sq")
	prompt := conversation("sqaq")
	for _, call := range "xyz" {
		r.serve(request(prompt), thought)
		// The next prompt repeats the reasoning, but renders the call differently.
		prompt = slices.Concat(prompt, thought[:20], chat(call, 60), []int32{endOfMessage}, opening)
	}
	require.EqualValues(t, 5, r.Store().Held()/tokenBytes, "the opening, two of the loop's start, and two of its last step")
	require.Equal(t, hit{sdk.TierLive, 403 - generationPrompt}, r.converse("sqaqaq"))
}

func TestCheckpointsReachTheDiskWithTheirSequence(t *testing.T) {
	store := room(t.TempDir(), 100_000, 100_000)
	r := oneSequence(t, "recurrent", store)
	r.converse("sq")
	r.writeAll()
	r.kill()
	require.Equal(t, hit{sdk.TierDisk, 203 - generationPrompt}, oneSequence(t, "recurrent", store).converse("sqaq"))
}

func TestARefusedCheckpointIsAMiss(t *testing.T) {
	r := oneSequence(t, "recurrent", room("", 100_000, 0))
	r.converse("sq")
	r.model.RestoreFault = errors.New("refused")
	require.Equal(t, hit{}, r.converse("sqaq"))
}

func TestACheckpointMustSaveFarMoreTimeThanItTakes(t *testing.T) {
	// The two checkpoints stand for 160 and 300 ms of prefill.
	for seconds, kept := range map[float64]int64{0.01: 2, 0.05: 1, 0.1: 0} {
		r := oneSequence(t, "sliding window", room("", 100_000, 0))
		r.SetCosts(tokenTime.Seconds(), seconds/tokenBytes)
		r.converse("sq")
		require.Equal(t, kept, r.Store().Held()/tokenBytes, seconds)
	}
}

// keystroke asks for a suggestion after that text.
func (r *rig) keystroke(before ...[]int32) hit {
	q := request(append(before, chat('z', 50))...)
	q.Stable = q.PromptLen - 50 - 32
	return r.serve(q, nil)
}

func TestTypingLeavesFewCheckpoints(t *testing.T) {
	r := oneSequence(t, "recurrent", room("", 100_000, 0))
	r.keystroke(chat('a', 300))
	for n := 310; n < 1000; n += 10 {
		require.Greater(t, r.keystroke(chat('a', n)).tokens, n-80)
	}
	require.EqualValues(t, 2, r.Store().Held()/tokenBytes, "the first, and the latest")
}

func TestAMovedCursorKeepsTheOtherFiles(t *testing.T) {
	r, others := oneSequence(t, "recurrent", room("", 100_000, 0)), chat('o', 500)
	r.keystroke(others, chat('a', 300))
	r.keystroke(others, chat('b', 300))
	require.Equal(t, len(others), r.keystroke(others, chat('c', 300)).tokens)
}
