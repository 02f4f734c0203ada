package engine

import (
	"errors"
	"slices"

	"github.com/tacho/tacho/plugins/internal/sched"
)

// splitters cut a step into batches, for the architectures whose graphs in libllama get some batches wrong.
// The rows keep their order.
var splitters = map[string]func([]sched.Span) [][]sched.Span{
	// CogVLM gives the first rows of a batch, whichever were asked for.
	"cogvlm": outputsApart,
	// With several sequences in a batch, PLaMo 2 writes their states to the wrong place.
	"plamo2": func(spans []sched.Span) [][]sched.Span { return slices.Collect(slices.Chunk(spans, 1)) },
}

// promptsApart is for the memories whose micro-batches take equally many tokens of each sequence. It keeps each span in one.
func promptsApart(spans []sched.Span) (batches [][]sched.Span) {
	for i, span := range spans {
		if i == 0 || len(span.Tokens) != len(spans[i-1].Tokens) {
			batches = append(batches, nil)
		}
		batches[len(batches)-1] = append(batches[len(batches)-1], span)
	}
	return batches
}

func outputsApart(spans []sched.Span) [][]sched.Span {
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
