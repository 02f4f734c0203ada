// Package mtp drafts tokens with a model's multi-token prediction (MTP) head, on any device. It prepares the head's
// inputs on the host, from the hidden states that a [kv.Cache] queues, and a [Device] computes the rest. Start at
// [Head].
//
// The head's keys and values are one more layer of the model's pages, so forks and snapshots carry them along. The head
// reads hidden states in batches, so it costs little while the draft planner is not using it.
package mtp

import (
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/kv"
	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

// MaxRows is the most tokens in a [Batch].
const MaxRows = 256

// Batch holds tokens of several sequences. The cache already has pages for them.
type Batch struct {
	Spans []sched.Span
	// Starts has each span's first position.
	Starts []int
}

// Device computes an MTP head, from its projection on. It must leave the logits of the model's last step valid.
type Device interface {
	// Embed writes a token's embedding to the start of dst.
	Embed(dst []float32, token int32)
	// Input returns the buffer for the projection's input, for the token with that index in the next batch.
	Input(token int) []float32
	// WriteKV computes only the keys and values, and writes them to the cache.
	WriteKV(Batch) error
	// Forward takes spans of one token each, and returns their logits. Output then gives their hidden states, before
	// the final norm.
	Forward(Batch) ([]sched.Row, error)
	Output(token int) []float32
}

// Head is a [draft.Head].
type Head struct {
	norms  Norms
	cache  *kv.Cache
	device Device

	// draftStates has, for each sequence, the head's hidden state after its last draft token.
	draftStates map[sched.Seq][]float32
	batch       Batch
	tokens      [MaxRows]int32
}

// New returns a head, and registers it with the cache to receive the model's hidden states.
func New(norms Norms, cache *kv.Cache, device Device) *Head {
	h := &Head{norms: norms, cache: cache, device: device, draftStates: map[sched.Seq][]float32{}}
	cache.FeedWith(h.store)
	return h
}

// Source implements [draft.Head].
func (*Head) Source() sdk.DraftSource { return sdk.DraftMTP }

// Depth implements [draft.Head].
func (*Head) Depth() int { return kv.Rollback }

// Predict implements [draft.Head].
func (h *Head) Predict(spans []draft.HeadSpan) ([]sched.Row, error) {
	var entries []kv.Entry
	var asked []int
	for i, span := range spans {
		s, n := span.Seq, len(span.Tokens)
		if h.cache.Len(s) == 0 || len(entries) == MaxRows || !h.cache.ReserveDraft(s, n) {
			continue
		}
		e := kv.Entry{Seq: s, Position: h.cache.Len(s) + n - 1, Token: span.Tokens[n-1], Hidden: h.draftStates[s]}
		if n == 1 {
			e.Hidden = h.cache.LastHidden(s)
		}
		entries, asked = append(entries, e), append(asked, i)
	}
	rows := make([]sched.Row, len(spans))
	if err := h.cache.Flush(entries); err != nil || len(entries) == 0 {
		return rows, err
	}
	logits, err := h.device.Forward(h.prepare(entries, 1))
	if err != nil {
		return nil, err
	}
	for i, e := range entries {
		rows[asked[i]], h.draftStates[e.Seq] = logits[i], append(h.draftStates[e.Seq][:0], h.device.Output(i)...)
	}
	return rows, nil
}

func (h *Head) store(entries []kv.Entry) error {
	for batch := range slices.Chunk(entries, MaxRows) {
		if err := h.device.WriteKV(h.prepare(batch, 0)); err != nil {
			return err
		}
	}
	return nil
}

// prepare writes the entries' inputs to the device's buffers, and returns them as a batch. Each span asks for the given
// number of logit rows.
func (h *Head) prepare(entries []kv.Entry, rows int) Batch {
	b := Batch{h.batch.Spans[:0], h.batch.Starts[:0]}
	for i, e := range entries {
		if i == 0 || e.Seq != entries[i-1].Seq {
			b.Spans, b.Starts = append(b.Spans, sched.Span{Seq: e.Seq, Tokens: h.tokens[i:i], Rows: rows}), append(b.Starts, e.Position)
		}
		span := &b.Spans[len(b.Spans)-1]
		span.Tokens = append(span.Tokens, e.Token)

		h.device.Embed(h.device.Input(i), e.Token)
		h.norms.Prepare(h.device.Input(i), e.Hidden, e.Position > h.cache.Len(e.Seq))
	}
	h.batch = b
	return b
}
