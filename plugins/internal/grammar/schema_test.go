package grammar

import (
	"encoding/json/jsontext"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

// schemaCase is a paragraph of testdata/schemas.txt, whose head explains it.
type schemaCase struct {
	source                  string
	good, bad, narrowedAway []string
	ownDialect              bool
}

func schemaCases(t testing.TB) (cases []schemaCase) {
	file, err := os.ReadFile("testdata/schemas.txt")
	require.NoError(t, err)
	for paragraph := range strings.SplitSeq(strings.TrimSpace(string(file)), "\n\n") {
		var c schemaCase
		for line := range strings.SplitSeq(paragraph, "\n") {
			texts := strings.Split(strings.ReplaceAll(line[min(2, len(line)):], "⏎", "\n"), " ¦ ")
			switch line[0] {
			case '#':
			case '!':
				c.ownDialect = true
			case '+':
				c.good = append(c.good, texts...)
			case '-':
				c.bad = append(c.bad, texts...)
			case '~':
				c.narrowedAway = append(c.narrowedAway, texts...)
			default:
				c.source += line
			}
		}
		if c.source != "" {
			cases = append(cases, c)
		}
	}
	return cases
}

// checkWalks validates random replies, and returns how many of them ended.
func checkWalks(t *testing.T, r reply, source string, random *rand.Rand, walks int) (ended int) {
	validate, err := validator(source)
	require.NoError(t, err, source)
	for range walks {
		if text, ok := r.randomWalk(random, 300); ok {
			require.True(t, jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true)), "%s\n%q", source, text)
			require.NoError(t, validate(text), "%s\n%s", source, text)
			ended++
		}
	}
	return ended
}

func TestSchemas(t *testing.T) {
	for i, c := range schemaCases(t) {
		t.Run(c.source[:min(len(c.source), 60)], func(t *testing.T) {
			t.Parallel()
			r := begin(t, jsonSchema(c.source), sdk.Reasoning{})
			r.check(c.good, append(c.bad, c.narrowedAway...))
			if c.ownDialect {
				return
			}
			validate, err := validator(c.source)
			require.NoError(t, err)
			for _, text := range append(c.good, c.narrowedAway...) {
				require.NoError(t, validate(text), text)
			}
			for _, text := range c.bad {
				require.Error(t, validate(text), text)
			}
			require.Positive(t, checkWalks(t, r, c.source, rand.New(rand.NewPCG(1, uint64(i))), 40))
		})
	}
}

func TestUnenforceableKeywordsAreRefusedOnlyWhenStrict(t *testing.T) {
	for source, want := range map[string]string{
		`{"properties":{"a":{"type":"array","uniqueItems":true}}}`:           `"uniqueItems" at #/properties/a`,
		`{"type":"array","contains":{"const":1},"maxItems":5000}`:            `"contains" at #`,
		`{"if":{"format":"date"},"then":{"minLength":1}}`:                    `"if"`,
		`{"dependentRequired":{` + numbered(8, `"a%[1]d":["b"]`, ",") + `}}`: `"dependentRequired" at # cannot be enforced: it makes too many cases`,
		`{"$ref":"other.json#/a"}`:                                           "never fetched",
		`{"type":"string","format":"colour"}`:                                `"format" at # cannot be enforced: "colour" is not a known format`,
		`{"pattern":"(a)\\1"}`:                                               `"pattern"`,
		`{"pattern":"a(?=b)"}`:                                               `"pattern"`,
		`{"pattern":"^(?!a)b|c"}`:                                            `"pattern"`,
		`{"enum":["a@b",1],"not":{"type":"string","format":"email"}}`:        `"format" at #/not cannot be enforced: validators disagree on the constant "a@b"`,
		`{"multipleOf":12345}`:                                               `"multipleOf"`,
		`{"type":"object","minProperties":2}`:                                `"minProperties"`,
		`{"oneOf":[{"multipleOf":2},{"multipleOf":3}]}`:                      `"oneOf"`,
		`{"type":"array","not":{"const":[1]}}`:                               `"not"`,
		`{"propertyNames":{"anyOf":[{"const":"a"},{"minLength":3}]}}`:        `"propertyNames"`,
		`{"enum":[{"a":[1,1]}],"properties":{"a":{"unevaluatedItems":{}}}}`:  `"unevaluatedItems"`,
	} {
		c := jsonSchema(source)
		err := refusal(t, c)
		require.ErrorContains(t, err, want, source)
		require.Equal(t, sdk.Unsupported, sdk.AsError(err).Kind)
		c.Strict = false
		require.NoError(t, refusal(t, c), source)
	}
}

func TestInvalidSchemasAreRefusedWithTheirPlace(t *testing.T) {
	for source, want := range map[string]string{
		`{"type":`:                              "unexpected EOF",
		`{} {}`:                                 "more after its end",
		`[]`:                                    "at #: a schema must be an object or a boolean",
		`{"properties":{"a/b":{"type":"str"}}}`: `at #/properties/a~1b/type: "str" is not a type`,
		`{"required":"a"}`:                      "at #/required: it must be an array",
		`{"minLength":-1}`:                      "at #/minLength: it must be a whole number",
		`{"minItems":1e9}`:                      "limit of 100000",
		`{"maximum":1e999999999999999999999}`:   "limited to 400",
		`{"multipleOf":0}`:                      "above 0",
		`{"anyOf":[]}`:                          "at least one",
		`{"pattern":"(a"}`:                      "at #/pattern: error parsing regexp: missing closing )",
		`{"$ref":"#/$defs/a"}`:                  `at #/$ref: "#/$defs/a" leads nowhere`,
		`{"$ref":"#"}`:                          "refers to itself",
		`{"$ref":"#/$defs/a","$defs":{"a":{"anyOf":[{"type":"null"},{"$ref":"#/$defs/a"}]}}}`: "at #/$defs/a: it refers to itself",
		`false`:                               "at #: no value can meet it",
		`{"enum":[]}`:                         "no value",
		`{"type":"integer","enum":["a",1.5]}`: "no value",
		`{"type":"integer","minimum":1.2,"maximum":1.8}`:                                                                        "no value",
		`{"type":"string","pattern":"^a{3}$","maxLength":2}`:                                                                    "no value",
		`{"type":"object","required":["a"],"additionalProperties":false}`:                                                       "no value",
		`{"properties":{"a":{"$ref":"#"}},"required":["a"]}`:                                                                    "no value",
		`{"properties":{"a":{"minItems":1,"type":"array","items":{"type":"number","minimum":2,"maximum":1}}},"required":["a"]}`: "at #/properties/a/items: no value",
	} {
		c := jsonSchema(source)
		c.Strict = false
		err := refusal(t, c)
		require.ErrorContains(t, err, want, source)
		require.Equal(t, sdk.Invalid, sdk.AsError(err).Kind)
		require.Equal(t, sdk.ParamConstraint, sdk.AsError(err).Param)
	}
}

func TestStringsAreWellFormed(t *testing.T) {
	begin(t, jsonSchema(`{"type":"string"}`), sdk.Reasoning{}).check(
		[]string{`"\ud83d\ude00"`, "\"\u07ff\u0800\ud7ff\ue000\U0010ffff\x7f\""},
		[]string{`"\ud83d"`, `"\ude00"`, `"\ud83d\u0041"`, "\"\xe6\x97\"", "\"\xc0\x80\"", "\"\xed\xa0\x80\"", "\"\xf4\x90\x80\x80\"", "\"\xff\""})
}

func TestWithoutStrictValidValuesPass(t *testing.T) {
	format := func(name string) string { return `{"type":"string","format":"` + name + `"}` }
	for source, c := range map[string]struct{ good, bad []string }{
		format("email"): {
			[]string{`"a!#$%&*/=?^{|}~@localhost"`, `"\"a b\"@[192.0.2.1]"`, `"a@xn--bcher-kva.xn--p1ai"`}, []string{`"a..b@c"`, `"a"`},
		},
		format("hostname"):  {[]string{`"r3---sn.xn--p1ai."`, `"` + strings.Repeat("a", 63) + `"`}, []string{`"a-"`}},
		format("uri"):       {[]string{`"ldap://me:pw@[2001:db8::7]:65535?a"`, `"file:/a"`, `"about:"`}, []string{`"a b:"`, `"/a"`}},
		format("date-time"): {[]string{`"0000-02-29t15:59:60.0123456789012-08:00"`, `"2024-01-01T00:00:00z"`}, []string{`"2023-02-29T00:00:00Z"`}},
		format("duration"):  {[]string{`"P1Y3DT1H0.5S"`, `"pt1234567890s"`}, []string{`"P"`, `"PT1D"`}},

		`{"type":"object","properties":{}}`:        {[]string{`{"colour":"teal"}`}, []string{`[]`}},
		`{"patternProperties":{"^n":{"const":1}}}`: {[]string{`{"n":1,"x":2}`, `null`}, []string{`{"n":2}`}},
		`{"properties":{"a":{},"b":{},"c":{}},"required":["b"]}`: {
			[]string{`{"a":1,"b":1,"x":1,"c":1,"y":1}`}, []string{`{"b":1,"a":1}`, `{"x":1,"b":1}`, `1`},
		},
		`{"properties":{"a":{"properties":{"b":{}}},"c":{}}}`: {
			[]string{`{}`, `{"c":1,"x":1}`, `{"a":{"x":1}}`, `{"$schema":"","a":{}}`}, []string{`{"x":1}`, `{"x":1,"c":1}`},
		},
		`{"properties":{"a":{}},"maxProperties":2}`:           {[]string{`{"a":1,"x":1}`}, []string{`{"x":1}`}},
		`{"properties":{"a":{}},"additionalProperties":true}`: {[]string{`{"x":1,"a":1}`}, nil},

		`{"patternProperties":{"(?<=a)b":{}},"additionalProperties":false}`:                                                              {[]string{`{"ab":1}`}, nil},
		`{"enum":["ab",1],"not":{"type":"string","pattern":"(?<=b)a"}}`:                                                                  {[]string{`"ab"`}, []string{`2`}},
		`{"type":"string","pattern":"^a\\sb$"}`:                                                                                          {[]string{"\"a\u00a0b\"", `"a\u00a0b"`}, []string{`"ab"`}},
		`{"type":"number","minimum":0,"maximum":1}`:                                                                                      {[]string{`5e-4`, `0.30000000000000004`}, []string{`5e0`}},
		`{"$schema":"http://json-schema.org/draft-04/schema#","$ref":"#a","maximum":1,"definitions":{"a":{"id":"#a","type":"integer"}}}`: {[]string{`2`}, []string{`null`}},
		`{"type":"integer"}`:             {[]string{`12345678901234567890`, `1e6`}, []string{`1.5`, `1.0`, `1e-1`}},
		`{"type":"number","minimum":-1}`: {[]string{`-0.0`}, []string{`-1.1`}},
		`{"type":"string","pattern":"^\\ud83d\\ude00[\\uD83D\\uDE01-\\uD83D\\uDE03]$"}`:                                        {[]string{`"😀😂"`}, []string{`"😀😀"`}},
		`{"type":"string","format":"hostname","pattern":"^(?=.{1,250}$)[a-z]{1,60}(\\.[a-z]{1,60})*$"}`:                        {[]string{`"a.b"`}, []string{`"a b"`}},
		`{"type":"object","allOf":[` + numbered(40, `{"anyOf":[{"required":["a%[1]d"]},{"required":["b%[1]d"]}]}`, ",") + `]}`: {[]string{`{}`}, []string{`1`}},
	} {
		t.Run(source[:min(len(source), 60)], func(t *testing.T) {
			begin(t, sdk.Constraint{Kind: sdk.JSONSchema, Source: source}, sdk.Reasoning{}).check(c.good, c.bad)
		})
	}
}
