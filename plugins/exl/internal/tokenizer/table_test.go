package tokenizer

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/vocab"
)

func TestSentencePieceTable(t *testing.T) {
	special := hf.Matching{Special: true}
	v := &hf.Vocabulary{EOS: []int{1, 0}, Tokens: []hf.Token{
		{Text: "<end▁turn>", Added: true, Matching: special},
		{Text: "<eos>", Added: true, Matching: special},
		{Text: "▁▁", Added: true},
		{Text: "<0xE2>"},
		{Text: "<0xZZ>"},
		{},
	}}
	require.Equal(t, []vocab.Token{
		{Spelling: "<end▁turn>", Control: true, End: true},
		{Spelling: "<eos>", Control: true, End: true},
		{Spelling: "  "},
		{Spelling: "\xe2"},
		{Spelling: "<0xZZ>"},
		{},
	}, table(v, false))
}
