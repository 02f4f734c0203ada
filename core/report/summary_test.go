package report

import (
	"cmp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

// quick is a request that nothing held up: 2 ms of queue, 50 of prefill and 100 of decoding.
func quick() Sequence {
	s := sequence(0, 50, 100, 11)
	t := &s.Timings
	t.Prepare, t.Busy, t.Prefix, t.PrefillWait, t.OthersPrefill, t.Preempted = ms(0), ms(0), ms(0), ms(0), ms(0), ms(0)
	t.BatchSize = sdk.Some(1.0)
	return s
}

// decoding makes 101 tokens in that long.
func decoding(took int, batch, share float64) func(*Sequence) {
	return func(s *Sequence) {
		s.Usage.Completion, s.Timings.DecodeTokens, s.Timings.Decode = 101, 100, ms(took)
		s.Timings.BatchSize, s.Timings.BandwidthShare = sdk.Some(batch), sdk.Some(share)
	}
}

// missing computes a prompt of 4,000 tokens in 8 s.
func missing(s *Sequence) {
	s.Usage.Prompt, s.Usage.Cached, s.Timings.Prefill = 4000, sdk.Some(0), ms(8000)
}

func TestSummary(t *testing.T) {
	const second = time.Second
	lost := func(cause Cause, where string) Miss { return Miss{cause, where, sdk.Some(3950)} }
	for name, c := range map[string]struct {
		change func(*Sequence)
		miss   Miss
		// took is the request's duration, if that is not the sum of its phases.
		took  time.Duration
		phase Phase
		want  string
	}{
		"nothing wrong": {change: func(*Sequence) {}, want: "Nothing held this request up: no part of it took more than 100 ms."},
		"a wait that is the largest cause, and short": {
			change: func(s *Sequence) { s.Timings.Queue, s.Timings.Busy = ms(200), ms(200) },
			want:   "Nothing held this request up: no part of it took more than 200 ms.",
		},
		"preparing, here and in the engine": {
			change: func(s *Sequence) { s.Start, s.Timings.Queue, s.Timings.Prepare = second, ms(500), ms(500) },
			want:   "Reading and preparing the request took 1.5 s: look for a slow upload, a very large prompt or schema, or a machine with no core free.",
		},
		"a swap": {
			change: func(s *Sequence) { s.Start, s.Waited = 8*second, ModelWait{5 * second, 3 * second} },
			want: "Waited 5.0 s for a loaded model to finish its requests and make room: " +
				"if that is frequent, raise max_loaded or the memory budget so that both stay loaded.",
		},
		"a load that evicted an idle model": {
			change: func(s *Sequence) {
				s.Start, s.Waited = 5020*time.Millisecond, ModelWait{20 * time.Millisecond, 5 * second}
			},
			want: "Waited 5.0 s for the model to load in the place of a loaded one: " +
				"if that is frequent, raise max_loaded or the memory budget so that both stay loaded.",
		},
		"a load": {
			change: func(s *Sequence) { s.Start, s.Waited = 5*second, ModelWait{Load: 5 * second} },
			want:   "Waited 5.0 s for the model to load: preload = true loads it at the start, and pinned = true keeps it loaded.",
		},
		"busy": {
			change: func(s *Sequence) { s.Timings.Queue, s.Timings.Busy = ms(31000), ms(31000) },
			want: "Waited 31.0 s behind other requests or their prompts: " +
				"raise the priority of this client's key or, if they had every slot, parallel and kv_tokens (on an upstream, its slots).",
		},
		"a neighbour's prefix": {
			change: func(s *Sequence) { s.Timings.Queue, s.Timings.Prefix = ms(900), ms(900) },
			want:   "Waited 900 ms for another request to compute the start of the same prompt, which saved computing it twice.",
		},
		"restored from RAM": {
			change: func(s *Sequence) { s.Usage.Tier, s.Timings.Queue, s.Timings.Restore = sdk.TierRAM, ms(400), ms(400) },
			miss:   Miss{Extended, "", sdk.Some(0)},
			want:   "Bringing the cached prompt back took 400 ms: raise kv_tokens to keep it in the KV cache.",
		},
		"restored from disk": {
			change: func(s *Sequence) { s.Usage.Tier, s.Timings.Queue, s.Timings.Restore = sdk.TierDisk, ms(400), ms(400) },
			miss:   Miss{Extended, "", sdk.Some(0)},
			want:   "Reading the cached prompt back from disk took 400 ms: raise cache.ram to keep it in memory.",
		},
		"a lost cache, but others took most of the prefill": {
			change: func(s *Sequence) { missing(s); s.Timings.PrefillWait = ms(6000) }, miss: lost(Evicted, ""),
			want: "Other requests took 6.0 s while the prompt was computed: raise the priority of this client's key, or lower parallel.",
		},
		"a changed prompt": {
			change: missing, miss: lost(Changed, "messages[0]"),
			want: "Computing 3,950 tokens again took 7.9 s, as the prompt changed at messages[0]: keep its start fixed, and put what varies last.",
		},
		"a template that rewrites": {
			change: missing, miss: lost(Changed, "chat_template"),
			want: "Computing 3,950 tokens again took 7.9 s, as the chat template rewrote earlier turns: set a chat_template that keeps them.",
		},
		"a bypassed cache": {
			change: missing, miss: lost(Changed, "cache_prompt"),
			want: "Computing 3,950 tokens again took 7.9 s, as the request's cache_prompt bypassed the cache: leave it out to reuse them.",
		},
		"an evicted prompt": {
			change: missing, miss: lost(Evicted, ""),
			want: "Computing 3,950 tokens again took 7.9 s, as the cache no longer had them: raise kv_tokens or cache.ram (on an upstream, its own cache), or set cache.disk.",
		},
		"a reloaded model": {
			change: missing, miss: lost(Reloaded, ""),
			want: "Computing 3,950 tokens again took 7.9 s, as the model had been loaded again: set cache.disk, or pinned = true.",
		},
		"a rerendered reply": {
			change: missing, miss: lost(Rerendered, "messages[1].call"),
			want: "Computing 3,950 tokens again took 7.9 s, as the last reply came back in another form at messages[1].call: " +
				"have the client send it back unchanged, or set a chat_template that writes it as the model does.",
		},
		"a long prompt": {
			change: missing, miss: Miss{FirstSeen, "", sdk.Some(0)},
			want: "Computing 4,000 tokens of the prompt took 8.0 s: a shorter prompt, a smaller model or a faster device would cut that.",
		},
		"a long prompt, cut short": {
			change: func(s *Sequence) { missing(s); s.Unread = 3000 },
			want:   "Computing 1,000 tokens of the prompt took 8.0 s: a shorter prompt, a smaller model or a faster device would cut that.",
		},
		"a short prompt has no remedy": {
			change: func(s *Sequence) { s.Timings.Prefill = ms(300) }, want: "Computing 100 tokens of the prompt took 300 ms.",
		},
		"computed again after a pause": {
			change: func(s *Sequence) { s.Usage.Recomputed, s.Timings.Recompute, s.Timings.Decode = 900, ms(450), ms(550) },
			want:   "Computing 900 tokens a second time took 450 ms, as the engine did not keep them: ask for fewer choices at once or, unless it is an upstream, raise kv_tokens.",
		},
		"others' prompts": {
			change: func(s *Sequence) { s.Timings.Decode, s.Timings.OthersPrefill = ms(3000), ms(2000) },
			want:   "Other requests' prompts took 2.0 s between its tokens: raise the priority of this client's key, or lower parallel.",
		},
		"preempted": {
			change: func(s *Sequence) { s.Timings.Decode, s.Timings.Preempted = ms(3000), ms(2000) },
			want:   "Was paused for 2.0 s to make room for other requests: raise kv_tokens and parallel, or the priority of this client's key.",
		},
		"bound by memory": {
			change: decoding(9000, 1, 0.8),
			want: "Generating 101 tokens took 9.0 s, at 80% of the memory's bandwidth: " +
				"the machine is the limit, so only a smaller quantization, drafts or a faster device would be faster.",
		},
		"bound by memory, with drafts": {
			change: func(s *Sequence) { decoding(9000, 1, 0.8)(s); s.Usage.Drafted, s.Usage.Accepted = 50, 40 },
			want: "Generating 101 tokens took 9.0 s, at 80% of the memory's bandwidth: " +
				"the machine is the limit, so only a smaller quantization or a faster device would be faster.",
		},
		"a bad setting": {
			change: decoding(9000, 1, 0.1),
			want: "Generating 101 tokens took 9.0 s, at 10% of the memory's bandwidth, which is low: " +
				"check the threads option, that all layers are on the GPU if there is one, and that no other program is busy.",
		},
		"a small model is fast at a low share": {
			change: decoding(500, 1, 0.1), want: "Generating 101 tokens took 500 ms, at 10% of the memory's bandwidth, and needs no remedy.",
		},
		"drafts spend compute to spare memory": {
			change: func(s *Sequence) { decoding(9000, 1, 0.15)(s); s.Usage.Drafted, s.Usage.Accepted = 90, 80 },
			want:   "Generating 101 tokens took 9.0 s, at 15% of the memory's bandwidth, and needs no remedy.",
		},
		"half of the threads": {
			change: decoding(9000, 1, 0.48),
			want: "Generating 101 tokens took 9.0 s, at 48% of the memory's bandwidth, which is low: " +
				"check the threads option, that all layers are on the GPU if there is one, and that no other program is busy.",
		},
		"a full batch": {
			change: decoding(9000, 7.8, 0.1),
			want: "Generating 101 tokens took 9.0 s in batches of 8, at 10% of the memory's bandwidth: " +
				"a batch is bound by compute, so a lower parallel would speed up each request, and serve fewer.",
		},
		"an engine that tells only its phases": {
			change: func(s *Sequence) { *s = sequence(0, 50, 9000, 101) }, want: "Generating 101 tokens took 9.0 s.",
		},
		"an engine that does not divide its queue": {
			change: func(s *Sequence) { *s = sequence(3000, 50, 100, 11) },
			want:   "Waited 3.0 s for the engine to start, and it has not said why: if it was busy, let it run more requests at once.",
		},
		"an upstream timed from outside": {
			change: func(s *Sequence) { s.Timings = sdk.Timings{Prefill: ms(3000), Decode: ms(100), Outside: true} },
			want:   "The upstream took 3.0 s to start its answer, and does not say how much of that was its own queue.",
		},
		"an engine that tells nothing": {
			change: func(s *Sequence) { *s = Sequence{Start: s.Start} }, took: 4 * second, want: "The engine has not said what it spent 4.0 s on.",
		},
		"still in the queue": {
			change: func(s *Sequence) { *s = Sequence{Start: s.Start} }, took: 4 * second, phase: Queued,
			want: "Has waited 4.0 s for the engine, which says why once it starts.",
		},
		"a short prompt's reply that was slowed by its own long prompt": {
			change: func(s *Sequence) { missing(s); decoding(8500, 1, 0.8)(s) }, took: 8600 * time.Millisecond,
			want: "Computing 4,000 tokens of the prompt took 8.0 s: a shorter prompt, a smaller model or a faster device would cut that.",
		},
		"still paused": {
			change: func(*Sequence) {}, took: 4152 * time.Millisecond, phase: Decoding,
			want: "Has had no token for 4.0 s: it may be paused for other requests, which the engine says once it goes on.",
		},
		"choices that took turns": {
			change: func(s *Sequence) { s.Usage.Completion = 14 }, took: 4152 * time.Millisecond,
			want: "Its later choices or prompts waited 4.0 s for their turn: ask for fewer at once, or raise parallel.",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := with(quick(), c.change)
			f := Combine([]Sequence{s})
			took := cmp.Or(c.took, f.Queue.Or(0)+f.Prefill.Or(0)+f.Decode.Or(0))
			require.Equal(t, c.want, summarize(f.explain(s.Explain(c.miss)), f, took, c.phase))
		})
	}
}
