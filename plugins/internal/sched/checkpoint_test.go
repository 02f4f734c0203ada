package sched

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
	"github.com/tacho/tacho/sdk"
)

// conversation ends with the generation prompt "gen", which the next turn renders otherwise. A message has 100 tokens.
func conversation(messages string) *sdk.Request {
	request := greedy("", 30)
	request.Prompt = nil
	for _, id := range messages {
		request.Prompt = append(request.Prompt, chat(id, 99).Prompt[0], sdk.Part{Tokens: []int32{fakeEnd}})
	}
	request.Prompt = append(request.Prompt, sdk.Part{Text: "gen"})
	return request
}

func oneSequence(t *testing.T, kind string) *fakeModel {
	m := newFake(t)
	kinds[kind](m)
	m.limits.Sequences = 1
	return m
}

func TestCheckpoints(t *testing.T) {
	for _, kind := range []string{"recurrent", "sliding window"} {
		for _, tier := range []sdk.Tier{sdk.TierLive, sdk.TierRAM, sdk.TierDisk} {
			t.Run(fmt.Sprint(kind, ", tier ", tier), func(t *testing.T) {
				store, clock := room(t.TempDir(), 100_000, 100_000), new(time.Time)
				var r *rig
				stop := func() {}
				next := func(messages string) hit {
					if r == nil || tier == sdk.TierDisk {
						stop()
						m := oneSequence(t, kind)
						m.clock = clock
						r, stop = storingRig(t, m, Config{Parallel: 1, Store: store})
					} else if tier == sdk.TierRAM {
						r.ask(greedy("title", 1))
					}
					defer r.tiers.flush()
					return r.hit(conversation(messages))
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

func TestACheckpointWherePromptsPart(t *testing.T) {
	r, _ := storingRig(t, oneSequence(t, "recurrent"), Config{Parallel: 1, Store: room("", 100_000, 0)})
	var got []int
	for _, id := range "abc" {
		got = append(got, r.hit(greedy(letters(1, 150)+chat(id, 400).Prompt[0].Text, 1)).tokens)
	}
	require.Equal(t, []int{0, 0, 150}, got)
}

func TestAForkOfACheckpointLeavesTheOtherConversation(t *testing.T) {
	m := newFake(t)
	m.limits.Rewinds, m.limits.Sequences = false, 2
	r, _ := storingRig(t, m, Config{Parallel: 2, Store: room("", 100_000, 0)})
	for _, messages := range []string{"sq", "so"} {
		r.ask(conversation(messages))
	}
	for _, messages := range []string{"sqaq", "soaq"} {
		require.Equal(t, hit{sdk.TierLive, 203 - generationPrompt}, r.hit(conversation(messages)))
	}
}

func TestOnlyALongPromptsCheckpointDisplacesALongerChat(t *testing.T) {
	for length, displaces := range map[int]bool{200: false, 4200: true} {
		m := oneSequence(t, "recurrent")
		m.limits.Capacity = 5000
		r, _ := storingRig(t, m, Config{Context: 5000, Parallel: 1, Store: room("", 20_000, 0)})
		long := prefix.Live{Prefix: prefix.Prefix{Content: prefix.Content{Tokens: make([]int32, 20_000)}}, Used: r.now(), Size: 20_000 * tokenBytes}
		long.Save = func([]byte) error { return nil }
		require.NoError(t, r.tiers.store.Keep(long))
		require.Zero(t, r.tiers.store.Room())
		r.ask(chat('a', length))
		require.Equal(t, displaces, !r.tiers.store.InRAM(long.Prefix))
		require.Equal(t, displaces, r.ask(chat('a', length)).Usage.Cached.Or(0) == length-generationPrompt)
	}
}

func TestTheTurnAfterAToolLoopGoesBackToItsStart(t *testing.T) {
	r, _ := storingRig(t, oneSequence(t, "recurrent"), Config{Parallel: 1, Store: room("", 100_000, 0)})
	r.ask(conversation("sq"))
	request := conversation("sqaq")
	for step := range 3 {
		c := r.start(request)
		r.finishAll()
		// The next step repeats the reasoning, but spells the call otherwise.
		request = greedy("", 30)
		request.Prompt = sdk.Prompt{{Tokens: c.job.tokens[:c.job.promptLen+20]}, {Text: letters(uint64(step), 60)}, {Tokens: []int32{fakeEnd}}, {Text: "gen"}}
	}
	require.EqualValues(t, 5, r.tiers.store.Held()/tokenBytes, "the opening, two of the loop's start, and two of its last step")
	require.Equal(t, hit{sdk.TierLive, 403 - generationPrompt}, r.hit(conversation("sqaqaq")))
}

func TestCheckpointsReachTheDiskWithTheirSequence(t *testing.T) {
	config := Config{Parallel: 1, Store: room(t.TempDir(), 100_000, 100_000)}
	r, kill := storingRig(t, oneSequence(t, "recurrent"), config)
	r.ask(conversation("sq"))
	r.rest()
	kill()
	r, _ = storingRig(t, oneSequence(t, "recurrent"), config)
	require.Equal(t, hit{sdk.TierDisk, 203 - generationPrompt}, r.hit(conversation("sqaq")))
}

func TestARefusedCheckpointIsAMiss(t *testing.T) {
	r, _ := storingRig(t, oneSequence(t, "recurrent"), Config{Parallel: 1, Store: room("", 100_000, 0)})
	r.ask(conversation("sq"))
	r.fake.fetchFault = errors.New("refused")
	require.Equal(t, hit{}, r.hit(conversation("sqaq")))
}

func TestACheckpointMustSaveFarMoreTimeThanItTakes(t *testing.T) {
	// The fake computes a token in 1.6 ms, so the two checkpoints stand for 160 and 300 ms.
	for seconds, kept := range map[float64]int64{0.01: 2, 0.05: 1, 0.1: 0} {
		r, _ := storingRig(t, oneSequence(t, "sliding window"), Config{Parallel: 1, Store: room("", 100_000, 0)})
		r.tiers.prefill.seconds, r.tiers.restoring.seconds = 1.6e-3, seconds/tokenBytes
		r.ask(conversation("sq"))
		require.Equal(t, kept, r.tiers.store.Held()/tokenBytes, seconds)
	}
}
