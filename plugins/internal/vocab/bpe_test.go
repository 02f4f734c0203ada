package vocab

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/format/bpe"
	"github.com/tacho/tacho/plugins/internal/format/hf"
)

func TestSentencePieceTable(t *testing.T) {
	special := hf.Matching{Special: true}
	v := &hf.Vocabulary{BOS: -1, Suppressed: []int{4}, EOS: []int{1, 0}, Tokens: []hf.Token{
		{Text: "<end▁turn>", Added: true, Matching: special},
		{Text: "<eos>", Added: true, Matching: special},
		{Text: "▁▁", Added: true},
		{Text: "<0xE2>"},
		{Text: "<0xZZ>"},
		{},
	}}
	made, _ := FromBPE(v, &bpe.Pipeline{}, nil)
	require.Equal(t, []Token{
		{Piece: "<end▁turn>", Control: true, End: true},
		{Piece: "<eos>", Control: true, End: true},
		{Piece: "  "},
		{Piece: "\xe2"},
		{Piece: "<0xZZ>", Suppressed: true},
		{},
	}, made.tokens)
}
