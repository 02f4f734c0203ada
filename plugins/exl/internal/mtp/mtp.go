// Package mtp drafts with a model's MTP head on any device. It prepares the head's inputs on the host, from the states
// that a [kv.Cache] holds, and a [Device] computes the rest.
package mtp

import (
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/kv"
	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

// MostRows is the most tokens in a [Batch].
const MostRows = 256

// Batch is tokens of different sequences, for which the cache has pages.
type Batch struct {
	Spans []sched.Span
	// Starts has each span's first position.
	Starts []int
}

// Device computes a head from its Projection on. It leaves the rows of the model's last step valid.
type Device interface {
	// Embed begins dst with a token's vector.
	Embed(dst []float32, token int32)
	// Input is where the Projection's inputs go, for a token of the next batch.
	Input(token int) []float32
	// Store computes only the keys and values.
	Store(Batch) error
	// Guess takes spans of one token, and returns their logits. Output then has their states, without the final norm.
	Guess(Batch) ([]sched.Row, error)
	Output(token int) []float32
}

// Head is a [draft.Head].
type Head struct {
	norms  Norms
	cache  *kv.Cache
	device Device

	// guessed has, by sequence, the head's state after its last guess.
	guessed map[sched.Seq][]float32
	batch   Batch
	tokens  [MostRows]int32
}

// New has the cache feed the head from now on.
func New(norms Norms, cache *kv.Cache, device Device) *Head {
	h := &Head{norms: norms, cache: cache, device: device, guessed: map[sched.Seq][]float32{}}
	cache.FeedWith(h.store)
	return h
}

// Source implements [draft.Head].
func (*Head) Source() sdk.DraftSource { return sdk.DraftMTP }

// Depth implements [draft.Head].
func (*Head) Depth() int { return kv.Rollback }

// Guess implements [draft.Head].
func (h *Head) Guess(spans []draft.HeadSpan) ([]sched.Row, error) {
	var entries []kv.Entry
	var asked []int
	for i, span := range spans {
		s, n := span.Seq, len(span.Tokens)
		if h.cache.Len(s) == 0 || len(entries) == MostRows || !h.cache.Lend(s, n) {
			continue
		}
		e := kv.Entry{Seq: s, Position: h.cache.Len(s) + n - 1, Token: span.Tokens[n-1], Hidden: h.guessed[s]}
		if n == 1 {
			e.Hidden = h.cache.LastHidden(s)
		}
		entries, asked = append(entries, e), append(asked, i)
	}
	rows := make([]sched.Row, len(spans))
	if err := h.cache.CatchUp(entries); err != nil || len(entries) == 0 {
		return rows, err
	}
	guesses, err := h.device.Guess(h.prepare(entries, 1))
	if err != nil {
		return nil, err
	}
	for i, e := range entries {
		rows[asked[i]], h.guessed[e.Seq] = guesses[i], append(h.guessed[e.Seq][:0], h.device.Output(i)...)
	}
	return rows, nil
}

func (h *Head) store(entries []kv.Entry) error {
	for batch := range slices.Chunk(entries, MostRows) {
		if err := h.device.Store(h.prepare(batch, 0)); err != nil {
			return err
		}
	}
	return nil
}

// prepare writes the device's inputs. Each span asks for that many rows.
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
