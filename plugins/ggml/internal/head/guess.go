package head

import (
	"errors"
	"slices"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// Guess implements [draft.Head].
func (h *Head) Guess(spans []draft.HeadSpan) ([]sched.Row, error) {
	rows := make([]sched.Row, len(spans))
	err := h.begin(spans)
	if h.Kind == checkpoint.DFlash && err == nil {
		err = h.guessBlocks(spans, rows)
	}
	for i := 0; h.Kind != checkpoint.DFlash && i < len(h.networks) && err == nil; i++ {
		err = h.guessNext(i, spans, rows)
	}
	if err == nil {
		return rows, nil
	}
	for _, span := range spans {
		h.endRun(span.Seq)
	}
	if errors.Is(err, sched.ErrNoSpace) {
		return make([]sched.Row, len(spans)), nil
	}
	return nil, err
}

// begin starts a run for each span of one token, if the state before it is known.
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
		if s := &h.sequences[seq]; s.carried != nil {
			s.run = [][]float32{s.carried}
		}
	}
	return err
}

func (h *Head) endRun(seq sched.Seq) {
	if s := &h.sequences[seq]; s.run != nil {
		s.run = nil
		h.trim(seq)
	}
}

// guessNext fills in the rows of the spans whose turn is that network's.
func (h *Head) guessNext(link int, spans []draft.HeadSpan, rows []sched.Row) error {
	var earlier, last []entry
	var asked []int
	for i, span := range spans {
		s, depth := &h.sequences[span.Seq], len(span.Tokens)-1
		if len(s.run) != len(span.Tokens) || h.Chain > 1 && depth != link {
			continue
		}
		at := func(i int) entry { return entry{span.Seq, h.position(s.fed + i), span.Tokens[i], s.run[i]} }
		// A later network of a chain has seen nothing of this run.
		for i := range link {
			earlier = append(earlier, at(i))
		}
		e := at(depth)
		if h.Kind == checkpoint.Assistant {
			e.position = h.End(span.Seq) // It writes no cell, and was trained to stay in place.
		}
		last, asked = append(last, e), append(asked, i)
	}
	// Some graphs give a batch's first outputs whichever were asked for, so all of a batch has them or none.
	n := h.networks[link]
	if err := n.read(earlier); err != nil || last == nil {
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
		s.run = append(s.run, slices.Clone(state))
	}
	return nil
}

// guessBlocks computes all of a run at its start, for as many sequences as one batch holds.
func (h *Head) guessBlocks(spans []draft.HeadSpan, rows []sched.Row) error {
	n := h.networks[0]
	var blocks []entry
	for _, span := range spans {
		s := &h.sequences[span.Seq]
		if len(span.Tokens) > 1 || s.run == nil {
			continue
		}
		if len(blocks)+h.Block > n.size {
			s.run = nil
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
		if s := &h.sequences[span.Seq]; s.run != nil && len(span.Tokens) < h.Block {
			if rows[i].Logits = n.logits(s.block + int32(len(span.Tokens))); rows[i].Logits == nil {
				return errNoOutput
			}
		}
	}
	return nil
}
