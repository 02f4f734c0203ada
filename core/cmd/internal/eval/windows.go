package eval

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tacho/tacho/sdk"
)

// cut tokenizes a text, and divides it into windows of at most size tokens, each with BOS if the model wants one.
func cut(ctx context.Context, m Model, text string, size int) (windows [][]int32, err error) {
	var bos []int32
	if vocab := m.Backend.Info().Vocab; vocab.AddBOS && vocab.BOS != "" {
		if bos, err = m.tokenizer().Tokenize(ctx, sdk.Prompt{{Control: vocab.BOS}}); err != nil {
			return nil, m.wrapError(err)
		}
	}
	ids, err := m.tokenizer().Tokenize(ctx, sdk.Prompt{{Text: text}})
	if err != nil {
		return nil, m.wrapError(err)
	}
	for part := range slices.Chunk(ids, size-len(bos)) {
		if window := slices.Concat(bos, part); len(window) > 1 {
			windows = append(windows, window)
		}
	}
	if len(windows) == 0 {
		return nil, errors.New("the text is too short: its first token cannot be scored, and it has no other")
	}
	return windows, nil
}

// checkVocabulary refuses a model to which the windows' ids mean something else. It looks only at the tokens
// in use, because engines spell unused ones differently.
func checkVocabulary(ctx context.Context, m, first Model, windows [][]int32) error {
	differ := func(format string, args ...any) error {
		return fmt.Errorf("%s and %s have different vocabularies: %s", m.Name, first.Name, fmt.Sprintf(format, args...))
	}
	if a, b := m.Backend.Info().Vocab.Size, first.Backend.Info().Vocab.Size; a != b {
		return differ("%d tokens and %d", a, b)
	}
	ids := slices.Concat(windows...)
	slices.Sort(ids)
	ids = slices.Compact(ids)
	got, err := m.tokenizer().Detokenize(ctx, ids)
	if err != nil {
		return m.wrapError(err)
	}
	want, err := first.tokenizer().Detokenize(ctx, ids)
	if err != nil {
		return first.wrapError(err)
	}
	for i := range min(len(got), len(want)) {
		if !bytes.Equal(got[i], want[i]) {
			return differ("token %d is %q and %q", ids[i], got[i], want[i])
		}
	}
	return nil
}
