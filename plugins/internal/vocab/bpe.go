package vocab

import (
	"github.com/tacho/tacho/plugins/internal/format/bpe"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/sdk"
)

// FromBPE builds and describes the vocabulary of a Hugging Face tokenizer. Every engine uses it, so they tokenize
// alike.
func FromBPE(v *hf.Vocabulary, p *bpe.Pipeline, encode bpe.Encoder) (*Vocab, sdk.Vocab) {
	tokens := make([]Token, len(v.Tokens))
	for id, t := range v.Tokens {
		tokens[id] = Token{Piece: p.Spell(t), Control: t.Special, TrimLeft: t.LStrip, TrimRight: t.RStrip}
	}
	for _, id := range v.EOS {
		tokens[id].End = true
	}
	for _, id := range v.Suppressed {
		tokens[id].Suppressed = true
	}
	made := New(tokens, func(text string) []int32 { return encode(text, false) })
	made.EncodeFirst = made.withoutPromoted(func(text string) []int32 { return encode(text, true) })

	described := made.Describe()
	if v.BOS >= 0 {
		described.BOS, described.AddBOS = tokens[v.BOS].Piece, v.AddBOS
	}
	if len(v.EOS) > 0 {
		described.EOS = tokens[v.EOS[0]].Piece
	}
	return made, described
}
