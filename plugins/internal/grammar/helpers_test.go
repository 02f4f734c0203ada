package grammar

import (
	"math/bits"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

// The small vocabulary is every byte, then an end, then some control tokens and pieces that cross boundaries.
const end = 256

var small = func() *Vocabulary {
	var tokens []Token
	for c := range 256 {
		tokens = append(tokens, Token{Piece: string([]byte{byte(c)})})
	}
	tokens = append(tokens, Token{Piece: "<end>", Control: true, End: true}, Token{Piece: "<stop>", Control: true, End: true})
	for _, spelling := range []string{"<think>", "</think>", "<call>", "<other>", "<|a|>", "<|b|>", ""} {
		tokens = append(tokens, Token{Piece: spelling, Control: spelling != ""})
	}
	for _, spelling := range []string{
		`{"`, `":`, `": "`, `","`, `"}`, `"]`, `},`, `[]`, `{}`, `""`, "true", "null", "a", "ab", "abc", "b\"", "\n\n", "\n  ", " -", "10", ".5", "00",
		`\"`, `\u`, `\ud83d`, `\ude00`, "é", "日本", "\xe6\x97", "\xa5\"", "😀", ">{", ">x", "final", " the", strings.Repeat("=", 40),
	} {
		tokens = append(tokens, Token{Piece: spelling})
	}
	return NewVocabulary(tokens)
}()

func jsonSchema(source string) sdk.Constraint {
	return sdk.Constraint{Kind: sdk.JSONSchema, Source: source, Strict: true}
}
func regex(source string) sdk.Constraint { return sdk.Constraint{Kind: sdk.Regex, Source: source} }

func bnf(source string, rules ...sdk.SchemaRule) sdk.Constraint {
	return sdk.Constraint{Kind: sdk.GBNF, Source: source, Rules: rules}
}

// reply is a matcher and a position in its reply.
type reply struct {
	*Matcher
	t  testing.TB
	at Position
}

func begin(t testing.TB, c sdk.Constraint, r sdk.Reasoning) reply {
	t.Helper()
	m, start, err := New(t.Context(), c, r, small)
	require.NoError(t, err, "%.500s", c.Source)
	return reply{m, t, start}
}

func refusal(t testing.TB, c sdk.Constraint) error {
	_, _, err := New(t.Context(), c, sdk.Reasoning{}, small)
	return err
}

func (r reply) token(id int32) (reply, bool) {
	next, ok := r.Next(r.at, id)
	if ok {
		r.at = next
	}
	if err := r.Commit(r.at); err != nil {
		require.NoError(r.t, err)
	}
	return r, ok
}

// write takes the longest tokens, control tokens among them.
func (r reply) write(text string) (reply, bool) {
	var ok bool
	for text != "" {
		id, _ := r.vocab.longest(text[:min(len(text), 40)])
		if r, ok = r.token(id); !ok {
			return r, false
		}
		text = text[len(r.vocab.tokens[id].Piece):]
	}
	return r, true
}

func (r reply) accepts(text string) bool {
	r, ok := r.write(text)
	if ok {
		_, ok = r.token(end)
	}
	return ok
}

func (r reply) check(good, bad []string) {
	r.t.Helper()
	for _, text := range good {
		require.True(r.t, r.accepts(text), "refused %.200q", text)
	}
	for _, text := range bad {
		require.False(r.t, r.accepts(text), "accepted %.200q", text)
	}
}

func (k Mask) ids() (ids []int32) {
	for i, word := range k {
		for ; word != 0; word &= word - 1 {
			ids = append(ids, int32(64*i+bits.TrailingZeros64(word)))
		}
	}
	return ids
}

// randomWalk takes random tokens from the masks, favouring those that close something, and reports whether the reply
// ended. Between those it tries the words.
func (r reply) randomWalk(random *rand.Rand, steps int, words ...string) (text string, ended bool) {
	for range steps {
		if len(words) > 0 {
			word := words[random.IntN(len(words))]
			if after, ok := r.write(word); ok {
				r, text = after, text+word
			}
		}
		ids := r.Mask(r.at).ids()
		if len(ids) == 0 {
			require.Fail(r.t, "a dead end", "after %q", text)
		}
		id := ids[random.IntN(len(ids))]
		if closer := int32(`"]},@`[random.IntN(5)]); random.IntN(2) == 0 {
			if _, ok := r.Next(r.at, closer); ok {
				id = closer
			}
		}
		if r.vocab.tokens[id].End {
			return text, true
		}
		var ok bool
		if r, ok = r.token(id); !ok {
			require.Fail(r.t, "the mask has a token that is not allowed", "%d after %q", id, text)
		}
		text += r.vocab.tokens[id].Piece
	}
	return text, false
}

// validator is an independent JSON Schema validator. It loads no remote references.
func validator(source string) (func(text string) error, error) {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(source))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	compiler.AssertFormat()
	if err := compiler.AddResource("mem:///schema", document); err != nil {
		return nil, err
	}
	compiled, err := compiler.Compile("mem:///schema")
	return func(text string) error {
		instance, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
		if err != nil {
			return err
		}
		return compiled.Validate(instance)
	}, err
}
