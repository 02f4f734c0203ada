package grammar

import (
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
)

// large is the test model's vocabulary, grown to Qwen's size with pairs of its tokens and of Chinese characters.
func large(b testing.TB) []Token {
	file, err := os.ReadFile(os.Getenv("TACHO_TEST_MODEL") + "/tokenizer.json")
	if err != nil {
		b.Skip("TACHO_TEST_MODEL must name the folder of HuggingFaceTB/SmolLM2-135M-Instruct")
	}
	// Byte-level BPE spells the bytes that do not print as the characters from 256 on.
	var hidden []byte
	for c := range 256 {
		if c <= ' ' || c >= 0x7F && c <= 0xA0 || c == 0xAD {
			hidden = append(hidden, byte(c))
		}
	}
	tokens := []Token{{Piece: "<end>", Control: true, End: true}}
	for name := range gjson.GetBytes(file, "model.vocab").ForEach {
		var spelling []byte
		for _, c := range name.Str {
			if c >= 256 {
				c = rune(hidden[c-256])
			}
			spelling = append(spelling, byte(c))
		}
		tokens = append(tokens, Token{Piece: string(spelling)})
	}
	for random := rand.New(rand.NewPCG(1, 1)); len(tokens) < 152_000; {
		tokens = append(tokens,
			Token{Piece: tokens[1+random.IntN(20_000)].Piece + strings.TrimSpace(tokens[100+random.IntN(2000)].Piece)},
			Token{Piece: string([]rune{0x4E00 + random.Int32N(3000), 0x4E00 + random.Int32N(3000)})})
	}
	return tokens
}

// usual returns a typical schema: the test case that pydantic generated.
func usual(b *testing.B) schemaCase {
	cases := schemaCases(b)
	i := slices.IndexFunc(cases, func(c schemaCase) bool {
		return gjson.Get(c.source, "properties.name.maxLength").Exists() && len(gjson.Get(c.source, "$defs").Map()) == 3
	})
	require.GreaterOrEqual(b, i, 0)
	return cases[i]
}

func BenchmarkCompile(b *testing.B) {
	lax := manyTools(500)
	for i := range lax.Rules {
		lax.Rules[i].Strict, lax.Rules[i].Arguments = false, true
	}
	for name, c := range map[string]sdk.Constraint{
		"usual":                 jsonSchema(usual(b).source),
		"formats":               jsonSchema(`{"prefixItems":[{"format":"email"},{"format":"uri"},{"format":"date-time"},{"format":"uuid"}]}`),
		"500 tools":             manyTools(500),
		"500 tools, not strict": lax,
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				g, err := compile(b.Context(), c, sdk.Reasoning{}, small)
				require.NoError(b, err)
				b.ReportMetric(float64(g.work), "steps")
			}
		})
	}
}

func BenchmarkVocabulary(b *testing.B) {
	tokens := large(b)
	for b.Loop() {
		NewVocabulary(tokens)
	}
}

// BenchmarkMask times a mask in a state that the matcher has never seen.
func BenchmarkMask(b *testing.B) {
	vocab := NewVocabulary(large(b))
	wide := `{"properties":{` + numbered(500, `"property_%[1]d":{"type":"string"}`, ",") + `}}`
	for name, c := range map[string]struct {
		sdk.Constraint
		after string
	}{
		"an argument":                  {arguments(usual(b).source, false), `{"name": "Jo`},
		"a key among 500 in any order": {arguments(wide, false), `{"property_7": "", "`},
		"a key among 500 and others":   {sdk.Constraint{Kind: sdk.JSONSchema, Source: wide}, `{"property_7": "", "`},
		"a free string":                {jsonSchema(`{"type":"object"}`), `{"a": "b`},
		"a bounded string":             {jsonSchema(usual(b).source), `{"name": "Jo`},
		"a key":                        {jsonSchema(usual(b).source), `{"name": "Jo", "`},
		"a pattern":                    {jsonSchema(`{"pattern":"^[a-zA-Z ]*$"}`), `"a`},
		"an email":                     {jsonSchema(`{"format":"email"}`), `"a`},
	} {
		b.Run(name, func(b *testing.B) {
			m, at, err := New(b.Context(), c.Constraint, sdk.Reasoning{}, vocab)
			require.NoError(b, err)
			r, ok := reply{m, b, at}.write(c.after)
			require.True(b, ok)
			for b.Loop() {
				m.sweep(r.at.state)
				m.fuel = maxFuel
				m.Mask(r.at)
			}
			b.ReportMetric(float64(maxFuel-m.fuel), "fuel")
		})
	}
}

func BenchmarkApply(b *testing.B) {
	vocab := NewVocabulary(large(b))
	logits, masked := make([]float32, len(vocab.tokens)), make([]float32, len(vocab.tokens))
	for b.Loop() {
		vocab.plain[longestPlain].Apply(masked, logits)
	}
}
