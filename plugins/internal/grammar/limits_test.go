package grammar

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/grammar/expr"
	"github.com/tacho/tacho/sdk"
)

// numbered joins n texts, in which %[1]d is the index and %[2]d the next.
func numbered(n int, format, separator string) string {
	texts := make([]string, n)
	for i := range texts {
		texts[i] = fmt.Sprintf(format+"%.0[3]s", i, i+1, "")
	}
	return strings.Join(texts, separator)
}

func TestLimits(t *testing.T) {
	nested := func(open, inner, shut string) string {
		return strings.Repeat(open, 18_000) + inner + strings.Repeat(shut, 18_000)
	}
	for name, c := range map[string]struct {
		sdk.Constraint
		want string
	}{
		"size":              {bnf(strings.Repeat(" ", maxSourceBytes+1)), "the limit is 2097152"},
		"nested groups":     {bnf("root ::= " + nested("(", `"a"`, ")")), "nested past the limit of 200"},
		"nested schemas":    {jsonSchema(nested(`{"items":`, "{}", "}")), "nested past the limit of 200"},
		"a long regex":      {regex(nested("(", "a", ")")), "the limit is 32768"},
		"a nested regex":    {regex(strings.Repeat("(", 2000) + strings.Repeat(")", 2000)), "nests too deeply"},
		"nested counts":     {regex(`((a{1000}){1000}){1000}`), "invalid repeat count"},
		"many counts":       {regex(strings.Repeat(`a{1000}`, 2000)), "too complex"},
		"folded ranges":     {regex(`(?i)` + strings.Repeat(`[B-\x{1E942}]`, 2000)), "too complex"},
		"a huge complement": {jsonSchema(`{"pattern":"^(?!.*a.{40}$)"}`), "too complex"},
		"open classes":      {jsonSchema(`{"pattern":"` + strings.Repeat("[", 10_000) + `"}`), "missing closing ]"},
		"long keys": {
			jsonSchema(`{"required":["` + strings.Repeat("k", 1<<20) + `"],"anyOf":[` + strings.Repeat("{},", 10_000) + `{}]}`), "too complex",
		},
		"products of choices": {jsonSchema(`{"allOf":[` + numbered(40, `{"anyOf":[{"required":["a%[1]d"]},{"required":["b%[1]d"]}]}`, ",") + `]}`), "too complex"},
	} {
		t.Run(name, func(t *testing.T) {
			err := refusal(t, c.Constraint)
			require.ErrorContains(t, err, c.want)
			require.Less(t, len(err.Error()), 300)
		})
	}
}

// Work that the budget misses shows as memory, which does not depend on the machine's speed.
func TestTheBudgetCountsRepeatedWork(t *testing.T) {
	long := strings.Repeat("k", 300_000)
	for name, source := range map[string]string{
		"a long prefix":  `{"unevaluatedItems":false,"prefixItems":[` + numbered(50_000, "true", ",") + `],"allOf":[` + numbered(5000, "{}", ",") + `]}`,
		"a long address": `{"$id":"a?` + long + `","allOf":[` + numbered(10_000, `{"$ref":"#/d"}`, ",") + `],"d":{}}`,
		"a long format":  `{"type":"string","format":"` + long + `","anyOf":[` + numbered(10_000, "{}", ",") + `]}`,
		"a deep constant": `{"const":` + strings.Repeat("[", 190) + `"` + long + `"` + strings.Repeat("]", 190) +
			`,"anyOf":[` + numbered(1000, "{}", ",") + `]}`,
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		require.NoError(t, refusal(t, sdk.Constraint{Kind: sdk.JSONSchema, Source: source}), name)
		runtime.ReadMemStats(&after)
		require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<30), name)
	}
}

func TestCompilingEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, _, err := New(ctx, jsonSchema(`{"pattern":"^(?!.*a.{40}$)"}`), sdk.Reasoning{}, small)
	require.ErrorIs(t, err, context.Canceled)
}

// manyTools is a call of any of n tools, each with its own schema.
func manyTools(n int) sdk.Constraint {
	c := bnf("root ::= " + numbered(n, `"{\"name\": \"tool_%[1]d\", \"arguments\": " args-%[1]d "}"`, " | "))
	for i := range n {
		c.Rules = append(c.Rules, sdk.SchemaRule{Name: fmt.Sprint("args-", i), Strict: true, Schema: fmt.Appendf(nil,
			`{"type":"object","properties":{"path":{"type":"string","description":"%s"},"limit":{"type":"integer","minimum":0,"maximum":%d},
			"mode":{"enum":["read","write"]},"since":{"type":"string","format":"date-time"},"tags":{"type":"array","items":{"type":"string"}},
			"env":{"type":"object","additionalProperties":{"type":"string"}}},"required":["path"],"additionalProperties":false}`,
			strings.Repeat("Says what it is for. ", 20), i)})
	}
	return c
}

func TestLargeConstraintsWork(t *testing.T) {
	for name, c := range map[string]struct {
		sdk.Constraint
		good, bad string
	}{
		"500 tools": {
			manyTools(500),
			`{"name": "tool_499", "arguments": {"path": "a", "limit": 499}}`, `{"name": "tool_49", "arguments": {"path": "a", "limit": 499}}`,
		},
		"a long enum":     {jsonSchema(`{"enum":[` + numbered(20_000, `"v%[1]d"`, ",") + `]}`), `"v19999"`, `"v20000"`},
		"many properties": {jsonSchema(`{"properties":{` + numbered(2000, `"p%[1]d":{"type":"null"}`, ",") + `}}`), `{"p7":null,"p1999":null}`, `{"p7":null,"p6":null}`},
		"many branches":   {jsonSchema(`{"oneOf":[` + numbered(100, `{"properties":{"op":{"const":%[1]d}},"required":["op"]}`, ",") + `]}`), `{"op":99}`, `{"op":100}`},
		"more branches, not strict": {
			sdk.Constraint{Kind: sdk.JSONSchema, Source: `{"oneOf":[` + numbered(400, `{"properties":{"op":{"const":%[1]d}},"required":["op"]}`, ",") + `]}`},
			`{"op":399}`, `{"op":400}`,
		},
		"doubling rules": {bnf(`root ::= r0 r100 ::= "a"? ` + numbered(100, `r%[1]d ::= r%[2]d r%[2]d`, "\n")), "aaaa", "b"},
		"doubling refs": {
			jsonSchema(`{"$ref":"#/d/0","d":[` + numbered(100, `{"allOf":[{"$ref":"#/d/%[2]d"},{"$ref":"#/d/%[2]d"}]}`, ",") + `,{"const":1}]}`), "1", "2",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := begin(t, c.Constraint, sdk.Reasoning{})
			for at, i := r, 0; i < len(c.good); i++ {
				require.True(t, at.Mask(at.at).has(int32(c.good[i])))
				at, _ = at.token(int32(c.good[i]))
			}
			r.check([]string{c.good}, []string{c.bad})
		})
	}
}

func TestReferencesToOneSchemaShareItsLanguage(t *testing.T) {
	const kinds = 30
	for _, keyword := range []string{"anyOf", "oneOf"} {
		union := `{"` + keyword + `":[{"type":"null"},` + numbered(kinds, `{"$ref":"#/d/%[1]d"}`, ",") + `]}`
		source := `{"$ref":"#/d/0","d":[` +
			numbered(kinds, `{"type":"object","properties":{"of":`+union+`,"op":{"const":%[1]d}},"required":["of","op"]}`, ",") + `]}`
		nested := func(op string) []string {
			return []string{strings.Repeat(`{"of":`, 50) + `null,"op":` + op + "}" + strings.Repeat(`,"op":0}`, 49)}
		}
		for _, c := range []sdk.Constraint{{Kind: sdk.JSONSchema, Source: source}, arguments(source, false)} {
			begin(t, c, sdk.Reasoning{}).check(nested("29"), nested("30"))
		}
	}
}

func TestTheLatestGrammarsAreKept(t *testing.T) {
	var ca cache
	root := func(c sdk.Constraint) *expr.Expr {
		g, err := ca.compile(t.Context(), c, sdk.Reasoning{}, small)
		require.NoError(t, err)
		return g.root
	}
	used, unused := root(regex("a")), root(regex("b"))
	for i := range maxCachedGrammars {
		root(regex(strconv.Itoa(i)))
		require.Same(t, used, root(regex("a")))
	}
	require.NotSame(t, unused, root(regex("b")))

	ca.keep(entry{grammar: grammar{work: maxCachedWork}})
	require.Len(t, ca.entries, 1)
	costly := regex("[" + strings.Repeat(`\p{Ogham}`, maxCachedWork/1000) + "]")
	require.Same(t, root(costly), root(costly))

	// With every compile slot taken, only a cached grammar can be returned.
	for range cap(compiling) {
		compiling <- struct{}{}
	}
	root(costly)
	soon, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, waited := ca.compile(soon, regex("c"), sdk.Reasoning{}, small)
	for range cap(compiling) {
		<-compiling
	}
	require.ErrorIs(t, waited, context.DeadlineExceeded)

	lax := bnf("root ::= a", sdk.SchemaRule{Name: "a", Schema: []byte(`{"uniqueItems":true}`)})
	root(lax)
	lax.Rules[0].Strict = true
	_, err := ca.compile(t.Context(), lax, sdk.Reasoning{}, small)
	require.ErrorContains(t, err, "uniqueItems")
}

func TestAReplyThatIsTooMuchWorkFails(t *testing.T) {
	r := begin(t, bnf(`root ::= "a" root root root | ""`), sdk.Reasoning{})
	var err error
	for i := 0; i < 100_000 && err == nil; i++ {
		r.at, _ = r.Next(r.at, 'a')
		err = r.Commit(r.at)
	}
	require.ErrorIs(t, err, errTooAmbiguous)
}
