package kvcache_test

import (
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/kvcache/kvcachetest"
	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
	"github.com/tacho/tacho/sdk"
)

const (
	endOfMessage = 0
	tokenBytes   = kvcachetest.TokenBytes
	tokenTime    = 1600 * time.Microsecond
)

var room, files = kvcachetest.Room, kvcachetest.Files

// rig drives a cache as the scheduler would. Each cell of its fake model holds its token.
type rig struct {
	*kvcache.Cache
	t     *testing.T
	model *kvcachetest.Model
	clock time.Time
	// kill closes the cache early, without a flush.
	kill func()
}

func newModel(t *testing.T, kind string, capacity, sequences int) *kvcachetest.Model {
	m := kvcachetest.New(t)
	kvcachetest.Kinds[kind](m)
	m.Capacity, m.Sequences = capacity, sequences
	return m
}

// newRig starts its clock after the dates of the store's files.
func newRig(t *testing.T, m *kvcachetest.Model, store prefix.Config) *rig {
	r := &rig{t: t, model: m, clock: time.Now().Add(-10 * time.Hour)}
	names, _ := files(t, store.Dir)
	for _, name := range names {
		if info, err := os.Stat(name); err == nil && info.ModTime().After(r.clock) {
			r.clock = info.ModTime()
		}
	}
	r.Cache = kvcache.New(m, kvcache.Config{
		Limits: m.Limits, Store: store, EndsMessage: func(id int32) bool { return id == endOfMessage },
		Now: func() time.Time { return r.clock }, Failed: func(error) {}, Alive: t.Context(),
	})
	r.kill = sync.OnceFunc(r.Close)
	t.Cleanup(r.kill)
	return r
}

// chat is n tokens, of which the first is id. A longer one continues a shorter one.
func chat(id rune, n int) []int32 {
	random, tokens := rand.New(rand.NewPCG(uint64(id), 0)), []int32{id}
	for len(tokens) < n {
		tokens = append(tokens, 1+random.Int32N(1000))
	}
	return tokens
}

func request(prompt ...[]int32) *kvcache.Request {
	tokens := slices.Concat(prompt...)
	return &kvcache.Request{Content: prefix.Content{Tokens: tokens}, PromptLen: len(tokens), Reusable: len(tokens) - 1, Arrived: time.Now()}
}

type hit struct {
	tier   sdk.Tier
	tokens int
}

// admit is one round of admissions.
func (r *rig) admit(q *kvcache.Request) (_ hit, admitted bool) {
	defer r.EndAdmissions()
	if !r.Fetch(q) {
		return hit{}, false
	}
	got, fits := r.Admit(q)
	if !fits || len(q.Computed()) == 0 {
		return hit{}, fits
	}
	require.LessOrEqual(r.t, got.Took, time.Since(q.Arrived))
	return hit{got.Tier, len(q.Computed())}, true
}

// start admits a request, and computes its prompt.
func (r *rig) start(q *kvcache.Request) hit {
	got, admitted := r.admit(q)
	for ; !admitted; got, admitted = r.admit(q) {
		require.NotNil(r.t, r.Reading(), "the request waits for nothing")
		<-r.Reading()
	}
	r.compute(q)
	return got
}

func (r *rig) compute(q *kvcache.Request) {
	for len(q.Pending()) > 0 {
		r.TakeCheckpoints()
		tokens := q.Pending()[:min(len(q.Pending()), q.UntilCheckpoint())]
		for r.model.Free() < len(tokens) {
			require.True(r.t, r.Evict())
		}
		r.model.Append(q.Seq(), tokens)
		q.Append(tokens)
		r.clock = r.clock.Add(time.Duration(len(tokens)) * tokenTime)
	}
	require.Equal(r.t, q.Tokens, r.model.Cells[q.Seq()])
	for seq, tokens := range r.Sequences() {
		require.True(r.t, slices.Equal(r.model.Cells[kvcache.Seq(seq)], tokens), "sequence %d", seq)
	}
}

// serve runs a request to the end of that reply.
func (r *rig) serve(q *kvcache.Request, reply []int32) hit {
	got := r.start(q)
	q.Tokens = append(q.Tokens, reply...)
	r.compute(q)
	r.Release(q)
	return got
}

// ask serves a prompt whose reply is one token, which is never computed.
func (r *rig) ask(prompt ...[]int32) hit { return r.serve(request(prompt...), nil) }

// writeAll advances the clock, and lets the cache write to disk all that it wants to.
func (r *rig) writeAll() {
	for r.clock = r.clock.Add(kvcache.WriteDelayIdle); r.Unwritten() || r.Store().Writing(); time.Sleep(time.Millisecond) {
		r.WriteBehind(true)
	}
}
