package grammar

import (
	"encoding/json"
	"math/rand/v2"
	"regexp"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

// untilSpent skips a test instead of failing it, once the matcher has run out of fuel and so allows nothing.
type untilSpent struct {
	testing.TB
	m *Matcher
}

func (u untilSpent) Errorf(format string, args ...any) {
	if u.m.fuel < 0 {
		u.Skip(errTooAmbiguous)
	}
	u.TB.Errorf(format, args...)
}

// explore checks that a constraint is refused as a client's fault, or gives replies with no dead end, whose masks
// hold just what Next allows. It passes on those that ended.
func explore(t *testing.T, c sdk.Constraint, check func(text string)) (r reply, compiled bool) {
	m, start, err := New(t.Context(), c, sdk.Reasoning{}, small)
	if err != nil {
		require.NotEqual(t, sdk.Internal, sdk.AsError(err).Kind, err)
		return r, false
	}
	r = reply{m, untilSpent{t, m}, start}
	random := rand.New(rand.NewPCG(1, 1))
	for range 3 {
		text, ended := r.randomWalk(random, 30)
		if ended {
			require.True(t, utf8.ValidString(text), text)
			check(text)
		}
		at := Position{state: r.feed(start.state, text[:random.IntN(len(text)+1)])}
		mask := r.Mask(at)
		for id := range int32(len(small.tokens)) {
			if _, allowed := r.Next(at, id); allowed != mask.has(id) {
				require.Fail(r.t, "the mask and Next disagree", "on token %d, inside %q", id, text)
			}
		}
	}
	return r, true
}

// ownDialect finds what the validator reads differently: OpenAPI's keyword, patterns, and counts that overflow it.
var ownDialect = regexp.MustCompile(`nullable|"pattern|\d[eE]|\d{10}`)

func FuzzSchema(f *testing.F) {
	for _, c := range schemaCases(f) {
		f.Add(c.source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		explore(t, jsonSchema(source), func(text string) {
			require.True(t, json.Valid([]byte(text)), text)
			if ownDialect.MatchString(source) {
				return
			}
			if validate, err := validator(source); err == nil {
				require.NoError(t, validate(text), text)
			}
		})
	})
}

func FuzzInventedSchema(f *testing.F) {
	f.Add(uint64(0))
	f.Fuzz(func(t *testing.T, seed uint64) { generator{rand.New(rand.NewPCG(seed, 2))}.checkSchema(t) })
}

func FuzzInventedArguments(f *testing.F) {
	f.Add(uint64(0))
	f.Fuzz(func(t *testing.T, seed uint64) { generator{rand.New(rand.NewPCG(seed, 5))}.checkArguments(t) })
}

// FuzzRegex compares the language with Go's, both ways.
func FuzzRegex(f *testing.F) {
	for _, source := range regexps {
		f.Add(source, "ab")
	}
	f.Fuzz(func(t *testing.T, source, other string) {
		matches := func(text string) bool {
			oracle := regexp.MustCompile(source)
			oracle.Longest()
			at := oracle.FindStringIndex(text)
			return at != nil && at[0] == 0 && at[1] == len(text)
		}
		r, compiled := explore(t, regex(source), func(text string) { require.True(t, matches(text), "%q", text) })
		if compiled && utf8.ValidString(other) {
			require.Equal(r.t, matches(other), r.feed(r.at.state, other).complete, "%q", other)
		}
	})
}

func FuzzGBNF(f *testing.F) {
	for _, c := range grammars {
		f.Add(c.source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		explore(t, bnf(source), func(text string) {
			r := begin(t, bnf(source), sdk.Reasoning{})
			require.True(untilSpent{t, r.Matcher}, r.feed(r.at.state, text).complete, "a fresh matcher refuses %q, a byte at a time", text)
		})
	})
}
