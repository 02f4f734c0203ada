package config

import (
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"golang.org/x/text/unicode/norm"
)

// spellings undoes HCL's habit of joining letters and their accents (NFC), for one expression. To Linux
// the two forms name different files, and macOS makes names of the form that HCL would change.
type spellings struct{ pairs []string }

func spellingsOf(source []byte) *spellings {
	s := &spellings{}
	tokens, _ := hclsyntax.LexExpression(source, "", hcl.InitialPos) // It has been parsed.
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

// restore takes a value that is typed as encoding/json would.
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
