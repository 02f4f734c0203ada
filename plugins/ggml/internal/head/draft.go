package head

import (
	"errors"
	"slices"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// Predict implements [draft.Head].
func (h *Head) Predict(spans []draft.HeadSpan) ([]sched.Row, error) {
	rows := make([]sched.Row, len(spans))
	err := h.begin(spans)
	if h.Kind == checkpoint.DFlash && err == nil {
		err = h.draftBlocks(spans, rows)
	}
	for i := 0; h.Kind != checkpoint.DFlash && i < len(h.networks) && err == nil; i++ {
		err = h.draftNext(i, spans, rows)
	}
	if err == nil {
		return rows, nil
	}
	for _, span := range spans {
		h.endDraft(span.Seq)
	}
	if errors.Is(err, sched.ErrNoSpace) {
		return make([]sched.Row, len(spans)), nil
	}
	return nil, err
}

// begin starts a draft for each span of one token, if the hidden state before that token is known.
func (h *Head) begin(spans []draft.HeadSpan) error {
	var seqs []sched.Seq
	for _, span := range spans {
		if len(span.Tokens) == 1 {
			seqs = append(seqs, span.Seq)
		}
	}
	if seqs == nil {
		return nil
	}
	err := h.feed(seqs)
	for _, seq := range seqs {
		if s := &h.sequences[seq]; s.lastState != nil {
			s.draftStates = [][]float32{s.lastState}
		}
	}
	return err
}

func (h *Head) endDraft(seq sched.Seq) {
	if s := &h.sequences[seq]; s.draftStates != nil {
		s.draftStates = nil
		h.trim(seq)
	}
}

// draftNext computes the next draft token's logits for the spans that are at the given network of the chain.
func (h *Head) draftNext(link int, spans []draft.HeadSpan, rows []sched.Row) error {
	var earlier, last []entry
	var asked []int
	for i, span := range spans {
		s, depth := &h.sequences[span.Seq], len(span.Tokens)-1
		if len(s.draftStates) != len(span.Tokens) || h.Chain > 1 && depth != link {
			continue
		}
		at := func(i int) entry { return entry{span.Seq, h.position(s.fed + i), span.Tokens[i], s.draftStates[i]} }
		// A later network of a chain has not seen this draft's earlier tokens.
		for i := range link {
			earlier = append(earlier, at(i))
		}
		e := at(depth)
		if h.Kind == checkpoint.Assistant {
			e.position = h.End(span.Seq) // An assistant writes no KV cell, and was trained to draft from one position.
		}
		last, asked = append(last, e), append(asked, i)
	}
	// Some graphs return a batch's first outputs, whichever were asked for. So a batch asks for all of its outputs, or for none.
	n := h.networks[link]
	if err := n.writeKV(earlier); err != nil || last == nil {
		return err
	}
	if err := n.compute(last, true); err != nil {
		return err
	}
	for index, i := range asked {
		s, state := &h.sequences[spans[i].Seq], n.state(index)
		if rows[i].Logits = n.logits(int32(index)); state == nil || rows[i].Logits == nil {
			return errNoOutput
		}
		s.draftStates = append(s.draftStates, slices.Clone(state))
	}
	return nil
}

// draftBlocks is for DFlash, which computes a whole draft at its first token. It serves as many sequences as fit in one batch.
func (h *Head) draftBlocks(spans []draft.HeadSpan, rows []sched.Row) error {
	n := h.networks[0]
	var blocks []entry
	for _, span := range spans {
		s := &h.sequences[span.Seq]
		if len(span.Tokens) > 1 || s.draftStates == nil {
			continue
		}
		if len(blocks)+h.Block > n.size {
			s.draftStates = nil
			continue
		}
		s.block, blocks = int32(len(blocks)), append(blocks, entry{span.Seq, h.position(s.fed), span.Tokens[0], nil})
		for i := 1; i < h.Block; i++ {
			blocks = append(blocks, entry{span.Seq, h.position(s.fed) + llama.Pos(i), h.Mask, nil})
		}
	}
	if blocks != nil {
		if err := n.compute(blocks, true); err != nil {
			return err
		}
	}
	for i, span := range spans {
		if s := &h.sequences[span.Seq]; s.draftStates != nil && len(span.Tokens) < h.Block {
			if rows[i].Logits = n.logits(s.block + int32(len(span.Tokens))); rows[i].Logits == nil {
				return errNoOutput
			}
		}
	}
	return nil
}
