package grammar

import (
	"encoding/json"
	"math/rand/v2"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

type object = map[string]any

// generator draws schemas and values from small sets, so that they often match and conflict.
type generator struct{ *rand.Rand }

func (v generator) oneOf(choices ...any) any { return choices[v.IntN(len(choices))] }
func (v generator) name() string             { return v.oneOf("a", "b", "ab", "é\"").(string) }
func (v generator) number() any              { return v.oneOf(-100, -2.5, -1, 0, 0.05, 1, 2, 9.99, 10, 12, 250) }

func (v generator) list(most int, item func() any) []any {
	items := make([]any, 1+v.IntN(most))
	for i := range items {
		items[i] = item()
	}
	return items
}

func (v generator) scalar() any {
	return v.oneOf(nil, true, v.number(), v.number(), v.name(), v.oneOf("", "abc", "b1", "a\n"))
}

func (v generator) value() any {
	return v.oneOf(v.scalar(), v.scalar(), v.list(3, v.scalar), object{v.name(): v.scalar()}, object{v.name(): v.scalar(), v.name(): v.list(2, v.scalar)})
}

// schema has keywords of any kind together. Only one inside an array or an object may refer to the root.
func (v generator) schema(depth int, nested bool) any {
	if nested && v.IntN(12) == 0 {
		return v.oneOf(true, false, object{"$ref": "#"})
	}
	s := object{}
	same, inner := func() any { return v.schema(depth-1, nested) }, func() any { return v.schema(depth-1, true) }
	keywords := []func(){
		func() {
			s["type"] = v.oneOf("integer", "number", []any{"string", "null"}, []any{"integer", "array", "object"})
		},
		func() { s[v.oneOf("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum").(string)] = v.number() },
		func() { s["multipleOf"] = v.oneOf(2, 3, 0.5) },
		func() {
			s[v.oneOf("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties").(string)] = v.IntN(4)
		},
		func() { s["pattern"] = v.oneOf("^a", "b$", `^[ab]*$`, `\d`, `^(ab)+$`) },
		func() { s["enum"] = []any{v.value(), v.value(), v.value()} },
		func() { s["const"] = v.scalar() },
		func() { s["dependentRequired"] = object{v.name(): []any{v.name()}} },
		func() { s["uniqueItems"], s["items"] = true, object{"enum": []any{v.value(), v.scalar(), v.scalar()}} },
		func() { s["required"] = []any{v.name()} },
		func() { s["propertyNames"] = v.oneOf(object{"maxLength": 1}, object{"pattern": "^a"}) },
	}
	if depth > 0 {
		keywords = append(keywords,
			func() { s["items"] = inner() },
			func() { s["prefixItems"] = v.list(2, inner) },
			func() { s["properties"] = object{v.name(): inner(), v.name(): inner()} },
			func() { s["properties"], s["required"] = object{"a": inner()}, []any{"a"} },
			func() { s["additionalProperties"] = v.oneOf(false, inner()) },
			func() { s["patternProperties"] = object{v.oneOf("^a", "b").(string): inner()} },
			func() { s["anyOf"] = v.list(3, same) },
			func() { s["allOf"] = v.list(2, same) },
			func() { s["oneOf"] = v.list(3, same) },
			func() { s["not"] = same() },
			func() { s["if"], s[v.oneOf("then", "else").(string)], s["then"] = same(), same(), same() },
			func() { s["dependentSchemas"] = object{v.name(): same()} },
			func() { s["contains"], s[v.oneOf("minContains", "maxContains", "x").(string)] = inner(), v.IntN(3) },
			func() { s[v.oneOf("unevaluatedItems", "unevaluatedProperties").(string)] = v.oneOf(false, inner()) },
		)
	}
	if v.IntN(2) == 0 {
		s["type"] = v.oneOf("integer", "number", "string", "array", "object", "object")
	}
	for range 1 + v.IntN(4) {
		keywords[v.IntN(len(keywords))]()
	}
	return s
}

func marshal(t *testing.T, value any) string {
	data, err := json.Marshal(value)
	require.NoError(t, err)
	return string(data)
}

// checkSchema invents a schema, and returns how many replies and how many valid scalars it could check.
func (v generator) checkSchema(t *testing.T) (compiled bool, ended, valid int) {
	source := marshal(t, v.schema(3, false))
	m, start, err := New(t.Context(), jsonSchema(source), sdk.Reasoning{}, small)
	if err != nil {
		require.Regexp(t, "no value can meet|cannot be enforced|too complex", err.Error(), source)
		return false, 0, 0
	}
	r := reply{m, t, start}
	ended = checkWalks(t, r, source, v.Rand, 8)

	// A scalar has one way to be written, so where its type is named the language must be exact.
	validate, _ := validator(source)
	for range 10 {
		value := marshal(t, v.scalar())
		accepted := r.accepts(value)
		if validate(value) != nil {
			require.False(t, accepted, "%s accepted %s", source, value)
		} else if regexp.MustCompile(`"type":[^{}]*}$`).MatchString(source) {
			require.True(t, accepted, "%s refused %s", source, value)
			valid++
		}
	}
	return true, ended, valid
}

// checkArguments invents a schema and values. A strict call must take no invalid one, and any other every valid one.
// It returns how many were invalid, and how many of those the call that is not strict refused.
func (v generator) checkArguments(t *testing.T) (invalid, refused int) {
	source := marshal(t, v.schema(3, false))
	validate, err := validator(source)
	require.NoError(t, err)
	lax := begin(t, arguments(source, false), sdk.Reasoning{})
	lax.randomWalk(v.Rand, 30)
	strict, start, err := New(t.Context(), arguments(source, true), sdk.Reasoning{}, small)
	for range 60 {
		if value := marshal(t, v.oneOf(v.value(), v.value(), []any{v.value()}, object{})); validate(value) == nil {
			require.True(t, lax.accepts(value), "%s refused %s", source, value)
		} else {
			require.False(t, err == nil && reply{strict, t, start}.accepts(value), "%s accepted %s", source, value)
			if invalid++; !lax.accepts(value) {
				refused++
			}
		}
	}
	return invalid, refused
}

func TestRandomArguments(t *testing.T) {
	var invalid, refused int
	for seed := range uint64(150) {
		i, r := generator{rand.New(rand.NewPCG(seed, 4))}.checkArguments(t)
		invalid, refused = invalid+i, refused+r
	}
	require.Greater(t, refused, invalid/2)
}

func TestRandomSchemas(t *testing.T) {
	const schemas = 300
	var compiled, ended, valid int
	for seed := range uint64(schemas) {
		if ok, replies, scalars := (generator{rand.New(rand.NewPCG(seed, 0))}).checkSchema(t); ok {
			compiled, ended, valid = compiled+1, ended+replies, valid+scalars
		}
	}
	require.Greater(t, compiled, schemas/2)
	require.Greater(t, ended, 6*compiled)
	require.Greater(t, valid, schemas/3)
}

// repetition is the same language in GBNF and as a regular expression. It is often ambiguous.
func (v generator) repetition(depth int) (gbnf, re string) {
	if depth == 0 {
		text := v.oneOf("a", "a", "b", "ab", "").(string)
		return `"` + text + `"`, text
	}
	gbnf, re = v.repetition(depth - 1)
	otherGBNF, otherRE := v.repetition(v.IntN(depth))
	between, counts := v.oneOf("|", "").(string), v.oneOf("", "?", "*", "{2}", "{0,2}", "{1,3}", "{2,3}", "{2,}").(string)
	return "(" + gbnf + between + otherGBNF + ")" + counts, "(" + re + between + otherRE + ")" + counts
}

func TestRandomGrammarsAgreeWithGo(t *testing.T) {
	for seed := range uint64(150) {
		v := generator{rand.New(rand.NewPCG(seed, 1))}
		source, re := v.repetition(3)
		r, oracle := begin(t, bnf("root ::= "+source), sdk.Reasoning{}), regexp.MustCompile("^"+re+"$")
		for range 20 {
			for text := ""; len(text) < 12; text += v.oneOf("a", "a", "a", "b").(string) {
				if oracle.MatchString(text) != r.accepts(text) {
					require.Fail(t, "they disagree", "%s on %q", source, text)
				}
			}
		}
	}
}
