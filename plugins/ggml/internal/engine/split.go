package engine

import (
	"errors"
	"slices"

	"github.com/tacho/tacho/plugins/internal/sched"
)

// splitters divides a step into batches, for the architectures whose graphs in libllama compute some batches wrongly.
// The rows of logits keep their order.
var splitters = map[string]func([]sched.Span) [][]sched.Span{
	// CogVLM gives the first rows of a batch, whichever were asked for.
	"cogvlm": splitOutputs,
	// With several sequences in a batch, PLaMo 2 writes their states to the wrong place.
	"plamo2": func(spans []sched.Span) [][]sched.Span { return slices.Collect(slices.Chunk(spans, 1)) },
}

// splitByLength batches only neighbouring spans of equal length. It is for the kinds of memory whose micro-batches take
// the same number of tokens from each sequence, and keeps each span in one micro-batch.
func splitByLength(spans []sched.Span) (batches [][]sched.Span) {
	for i, span := range spans {
		if i == 0 || len(span.Tokens) != len(spans[i-1].Tokens) {
			batches = append(batches, nil)
		}
		batches[len(batches)-1] = append(batches[len(batches)-1], span)
	}
	return batches
}

func splitOutputs(spans []sched.Span) [][]sched.Span {
	var inputs, outputs []sched.Span
	for _, span := range spans {
		n := len(span.Tokens) - span.Rows
		if n > 0 {
			inputs = append(inputs, sched.Span{Seq: span.Seq, Tokens: span.Tokens[:n]})
		}
		if span.Tokens = span.Tokens[n:]; span.Rows > 0 {
			outputs = append(outputs, span)
		}
	}
	return slices.DeleteFunc([][]sched.Span{inputs, outputs}, func(batch []sched.Span) bool { return batch == nil })
}

func (m *model) decodeEach(batches [][]sched.Span) (all []sched.Row, _ error) {
	if len(batches) == 1 {
		return m.decode(batches[0])
	}
	for i, batch := range batches {
		rows, err := m.decode(batch)
		if i > 0 && errors.Is(err, sched.ErrNoSpace) {
			// The scheduler would try the step again, as if none of it had been computed.
			return nil, errors.New("the KV cache filled up in the middle of a step")
		} else if err != nil {
			return nil, err
		}
		for _, row := range rows {
			all = append(all, sched.Row{Logits: slices.Clone(row.Logits)}) // The next batch overwrites them.
		}
	}
	return all, nil
}
