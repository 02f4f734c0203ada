package vocab

import (
	"slices"
	"unicode/utf8"

	"github.com/tacho/tacho/sdk"
)

// middleEnds are the tokens that end an infill, though an instruction-tuned model's config names only its end-of-turn
// token.
var middleEnds = []string{"<|endoftext|>", "<EOT>", "▁<EOT>", "<|fim_pad|>", "<fim_pad>", "<fim-pad>", "<file_sep>", "<|file_separator|>"}

// UseInfill makes a model's fill-in-the-middle tokens control tokens. Tokenizers such as Qwen's would otherwise find
// them in any text. [New] does this for the known families. Call it before any other use.
func (v *Vocab) UseInfill(t sdk.InfillTokens) {
	if t.Prefix == "" {
		return
	}
	v.infill = t
	marks, ends := []string{t.Prefix, t.Suffix, t.Middle}, append([]string{t.Repo, t.File}, middleEnds...)
	for i := range v.tokens {
		id, token := int32(i), &v.tokens[i]
		isEnd := slices.Contains(ends, token.Piece)
		if token.Piece == "" || !isEnd && !slices.Contains(marks, token.Piece) {
			continue
		}
		if !token.Control {
			token.Control, v.control[token.Piece], v.promoted = true, id, append(v.promoted, id)
		}
		if isEnd && !token.End {
			token.End, v.ends = true, append(v.ends, id)
		}
	}
	v.encode = v.withoutPromoted(v.encode)
}

// withoutPromoted wraps an encoder so that text never yields a promoted control token. It encodes that token's text in
// two parts.
func (v *Vocab) withoutPromoted(encode func(string) []int32) func(string) []int32 {
	if len(v.promoted) == 0 {
		return encode
	}
	return func(text string) []int32 {
		found := encode(text)
		ids := make([]int32, 0, len(found))
		for _, id := range found {
			if !slices.Contains(v.promoted, id) {
				ids = append(ids, id)
				continue
			}
			spelling := v.tokens[id].Piece
			_, last := utf8.DecodeLastRuneInString(spelling)
			ids = append(append(ids, encode(spelling[:len(spelling)-last])...), encode(spelling[len(spelling)-last:])...)
		}
		return ids
	}
}

// AfterCursor returns the token that follows the cursor in a fill-in-the-middle prompt. None does if the suffix comes first.
func (v *Vocab) AfterCursor() (id int32, ok bool) {
	return v.control[v.infill.Suffix], v.infill.Suffix != "" && !v.infill.SuffixFirst
}
