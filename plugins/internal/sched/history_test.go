package sched

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

// scoped has a reply that neither repeats its prompt nor itself.
func scoped(scope string, seed uint64) *sdk.Request {
	r := greedy(letters(seed, 40), 100)
	r.CacheScope = scope
	return r
}

func TestEarlierRepliesOfTheScopeAreDrafts(t *testing.T) {
	r := newRig(t, newFake(t), Config{Parallel: 1, NGram: true})
	first := r.ask(scoped("a", 1))
	require.Zero(t, first.Usage.AcceptedFrom.History)
	r.ask(scoped("a", 2))
	again := r.ask(scoped("a", 1))
	require.Equal(t, first.trace, again.trace)
	require.Greater(t, again.Usage.AcceptedFrom.History, 85)
	require.Zero(t, r.ask(scoped("b", 1)).Usage.AcceptedFrom.History)
}

// Step costs depend on the machine, and so are shared. Given equal costs, a scope's counts must not depend on other
// scopes' replies.
func TestNoCountShowsAnotherScope(t *testing.T) {
	counts := func(others func(*rig)) (all []sdk.Usage) {
		m := newFake(t)
		m.repeatBias = 3
		r := newRig(t, m, Config{Parallel: 1, NGram: true})
		for _, seed := range []uint64{1, 2, 1} {
			others(r)
			// Drafts of every size make the planner's measurements the same again.
			for range 20 {
				for rows := 1; rows <= fakeBatch; rows++ {
					r.planner.Observe(1, rows, m.cost(rows))
				}
			}
			u := r.ask(scoped("mine", seed)).Usage
			all = append(all, sdk.Usage{Drafted: u.Drafted, Accepted: u.Accepted, AcceptedFrom: u.AcceptedFrom})
		}
		return all
	}
	want := counts(func(*rig) {})
	require.Positive(t, want[2].AcceptedFrom.History)
	require.Equal(t, want, counts(func(r *rig) {
		for _, seed := range []uint64{1, 1, 2, 2, 3} {
			r.ask(scoped("theirs", seed))
		}
		r.ask(greedy(cycle, 200))
	}))
}

func TestCachePromptFalseReadsNoEarlierReply(t *testing.T) {
	r, uncached := newRig(t, newFake(t), Config{Parallel: 1, NGram: true}), scoped("a", 1)
	withKeys(t, uncached, `{"cache_prompt": false}`)
	r.ask(uncached)
	require.Zero(t, r.ask(uncached).Usage.AcceptedFrom.History)
	require.Greater(t, r.ask(scoped("a", 1)).Usage.AcceptedFrom.History, 85, "what it wrote is kept, as its prompt is")
}

func TestRepliesTooShortForADraftEvictNoScope(t *testing.T) {
	r := newRig(t, newFake(t), Config{Parallel: 1, NGram: true})
	r.ask(scoped("a", 1))
	for i := range 100 {
		short := scoped(fmt.Sprint(i), 2)
		short.MaxTokens = sdk.Some(1 + i%2)
		r.ask(short)
	}
	require.Greater(t, r.ask(scoped("a", 1)).Usage.AcceptedFrom.History, 85)
}

func TestWithoutNGramsOnlyAPredictionIsDrafted(t *testing.T) {
	r, request := newRig(t, repetitive(t), Config{Parallel: 1}), matching(`abcdefgabcdefgxyz`, 50)
	r.ask(request)
	require.Zero(t, r.ask(request).Usage.Drafted)
	request.Prediction = "abcde"
	usage := r.ask(request).Usage
	require.Positive(t, usage.Accepted)
	require.Equal(t, sdk.DraftCounts{Prediction: usage.Accepted}, usage.AcceptedFrom)
}

func TestAPreemptedReplyIsKeptWhole(t *testing.T) {
	m := newFake(t)
	m.Capacity = 200
	r, preempted := newRig(t, m, Config{Context: 150, Parallel: 2, NGram: true}), false
	r.start(scoped("a", 1))
	c := r.start(scoped("b", 2))
	for len(r.waiting)+len(r.running) > 0 {
		r.tick()
		preempted = preempted || slices.Contains(r.waiting, c.job) && len(c.job.Tokens) > c.job.PromptLen+20
	}
	require.True(t, preempted)
	again := r.ask(scoped("b", 2))
	require.Equal(t, c.reply(t).trace, again.trace)
	require.Greater(t, again.Usage.AcceptedFrom.History, 85)
}

func TestForcedTextIsADraft(t *testing.T) {
	m := newFake(t)
	r, request := newRig(t, m, Config{Parallel: 1, NGram: true}), matching(`[a-z]thequickbrown[a-z]{2}foxjumps`, 50)
	r.ask(greedy(letters(1, 10), 3)) // Learns what a step costs.
	request.Reasoning = sdk.Reasoning{Close: "<trim>zyxw", Begun: true, Budget: sdk.Some(2)}
	got := r.ask(request)
	require.Equal(t, alone(t, 0, *request).trace, got.trace)
	require.Equal(t, len("^zyxw"+"thequickbrown"+"foxjumps"), got.Usage.AcceptedFrom.Grammar)
}

func TestGrammarAndLookupShareADraft(t *testing.T) {
	m := repetitive(t)
	r := newRig(t, m, Config{Parallel: 1, NGram: true})
	r.ask(greedy(letters(1, 10), 3))
	c := r.start(matching(`[a-g]{6}xyz`, 50))
	r.tick()
	r.tick()
	got := c.reply(t)
	require.Equal(t, "abcdefxyz", got.text, "one step after the prefill gives it all, and the end")
	require.Equal(t, sdk.DraftCounts{NGram: 5, Grammar: 3}, got.Usage.AcceptedFrom)
}
