package vocab

import (
	"strings"
	"unicode"

	"github.com/tacho/tacho/sdk"
)

// encodeText encodes a text part, as it would be in the middle of the whole prompt's text.
func (v *Vocab) encodeText(prompt sdk.Prompt, i int) []int32 {
	neighbour := func(i int) Token {
		if i < 0 || i >= len(prompt) || prompt[i].Control == "" {
			return Token{}
		}
		return v.tokens[v.control[prompt[i].Control]]
	}
	text, first := prompt[i].Text, i == 0 || prompt[i-1].AddedBOS
	if !first && neighbour(i-1).TrimRight {
		text = strings.TrimLeftFunc(text, unicode.IsSpace)
	}
	if neighbour(i + 1).TrimLeft {
		text = strings.TrimRightFunc(text, unicode.IsSpace)
	}
	if first && v.EncodeFirst != nil {
		return v.EncodeFirst(text)
	}
	return v.encode(text)
}
