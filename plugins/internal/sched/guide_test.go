package sched

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

func matching(pattern string, maxTokens int) *sdk.Request {
	r := greedy(cycle[:21], maxTokens)
	r.Constraint, r.IgnoreEOS = sdk.Constraint{Kind: sdk.Regex, Source: pattern}, false
	return r
}

func TestNothingChangesAConstrainedReply(t *testing.T) {
	const repeatBias, pattern = 3.2, `([a-g]{7}[xyz]){4}`
	for _, drafts := range []string{"none", "n-grams", "a model"} {
		for _, capacity := range []int{4096, 90} {
			t.Run(fmt.Sprint(drafts, ", ", capacity, " cells"), func(t *testing.T) {
				m, config := newFake(t), Config{Context: 90, Parallel: 4, NGram: drafts == "n-grams"}
				if m.repeatBias, m.Capacity = repeatBias, capacity; drafts == "a model" {
					small := newFake(t)
					small.Salt, small.repeatBias, small.Model.Limits, small.cost = 1, 9, m.Model.Limits, cheap
					config.DraftModel = small
				}
				r, calls := newRig(t, m, config), map[*sdk.Request]call{}
				for i := range 16 {
					request := matching(pattern, 80)
					request.Prompt = sdk.Prompt{{Text: letters(uint64(i), 5) + cycle[:14]}}
					if i%2 == 0 {
						request.Sampling = sdk.Sampling{Seed: sdk.Some(uint64(i))}
					}
					if i%3 == 0 {
						withKeys(t, request, `{"banned_strings": ["CDE", "ga"], "bad_words": ["bcd"], "temperature_last": false}`)
					}
					if i%4 < 2 {
						request.Reasoning = sdk.Reasoning{Close: "<trim>qq", Begun: true, Budget: sdk.Some(i)}
					}
					calls[request] = r.start(request)
				}
				preempted, accepted := false, 0
				for len(r.waiting)+len(r.running) > 0 {
					r.tick()
					preempted = preempted || slices.ContainsFunc(r.waiting, func(j *job) bool { return len(j.Tokens) > j.PromptLen })
				}
				for request, c := range calls {
					got := c.reply(t)
					require.Equal(t, alone(t, repeatBias, *request).trace, got.trace)
					require.Equal(t, sdk.FinishEOS, got.Finish.Reason)
					require.Regexp(t, `^(.*<trim>qq)?`+pattern+`$`, got.text)
					if request.Extra != nil {
						require.NotRegexp(t, `cde|ga|bcd`, got.text)
					}
					accepted += got.Usage.Accepted
				}
				require.Equal(t, drafts != "none", accepted > 0)
				require.Equal(t, capacity == 90, preempted)
			})
		}
	}
}

func TestDraftsKeepToTheConstraint(t *testing.T) {
	small := repetitive(t)
	small.cost = cheap
	for _, config := range []Config{{Parallel: 1, NGram: true}, {Parallel: 1, DraftModel: small}} {
		got := newRig(t, repetitive(t), config).ask(matching(`abcdefgabcz`, 50))
		require.Equal(t, "abcdefgabcz", got.text)
		require.Greater(t, got.Usage.Accepted, 5)
		require.Equal(t, got.Usage.Accepted, got.Usage.Drafted)
	}
}

func TestAConstraintOutranksBans(t *testing.T) {
	request := matching(`ab{0,5}`, 50)
	request.IgnoreEOS, request.Sampling.LogitBias = true, map[int32]float64{0: math.Inf(-1)}
	got := newRig(t, newFake(t), Config{Parallel: 1}).ask(request)
	require.Equal(t, "abbbbb", got.text)
	require.Equal(t, sdk.FinishEOS, got.Finish.Reason)
}

func TestTheBudgetsCloseIsCounted(t *testing.T) {
	for _, budget := range []int{0, 4} {
		request := matching(`yz`, 50)
		request.Reasoning = sdk.Reasoning{Close: "<trim>x", Begun: true, Budget: sdk.Some(budget)}
		got := newRig(t, repetitive(t), Config{Parallel: 1, NGram: true}).ask(request)
		require.Equal(t, cycle[:budget]+"<trim>xyz", got.text)
		require.Equal(t, budget+5, got.Usage.Completion)
	}
}

func TestAReplyThatCannotBeSpelledFailsAlone(t *testing.T) {
	r := newRig(t, newFake(t), Config{Parallel: 2})
	stuck, neighbour := r.start(matching(`abC`, 50)), r.start(matching(`abc`, 50))
	r.finishAll()
	require.ErrorContains(t, stuck.job.out.err, "no token of this model")
	require.Equal(t, "abc", neighbour.reply(t).text)
}
