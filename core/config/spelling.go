package config

import (
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"golang.org/x/text/unicode/norm"
)

// spellings undoes HCL's Unicode normalization (NFC) for one expression. On Linux the two forms of an accented letter
// name different files, and macOS writes names in the form that HCL would change.
type spellings struct{ pairs []string }

func spellingsOf(source []byte) *spellings {
	s := &spellings{}
	tokens, _ := hclsyntax.LexExpression(source, "", hcl.InitialPos) // It has been parsed, so this cannot fail.
	for _, token := range tokens {
		s.note(string(token.Bytes))
	}
	return s
}

func (s *spellings) note(text string) {
	if joined := norm.NFC.String(text); joined != text {
		s.pairs = append(s.pairs, joined, text)
	}
}

// restore puts the original spellings back in a value, which is typed as encoding/json would type it.
func (s *spellings) restore(value any) any {
	switch v := value.(type) {
	case string:
		return strings.NewReplacer(s.pairs...).Replace(v)
	case []any:
		for i := range v {
			v[i] = s.restore(v[i])
		}
	case map[string]any:
		for key := range v {
			v[key] = s.restore(v[key])
		}
	}
	return value
}
