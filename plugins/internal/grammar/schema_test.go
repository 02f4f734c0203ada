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
		if text, ok := r.wander(random, 300); ok {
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
		`{"properties":{"a":{"type":"array","uniqueItems":true}}}`:       `"uniqueItems" at #/properties/a`,
		`{"type":"array","contains":{"const":1}}`:                        `"contains" at #`,
		`{"if":{"type":"string"},"then":{"minLength":1}}`:                `"if"`,
		`{"type":"object","dependentRequired":{"a":["b"]}}`:              `"dependentRequired"`,
		`{"type":"string","format":"colour"}`:                            `"format" at # cannot be enforced: "colour" is not a known format`,
		`{"pattern":"(a)\\1"}`:                                           `"pattern"`,
		`{"pattern":"a(?=b)"}`:                                           `"pattern"`,
		`{"pattern":"^(?!a)b|c"}`:                                        `"pattern"`,
		`{"multipleOf":12345}`:                                           `"multipleOf"`,
		`{"type":"object","minProperties":2}`:                            `"minProperties"`,
		`{"oneOf":[{"type":"integer"},{"type":"number"}]}`:               `"oneOf"`,
		`{"type":"string","not":{"const":"a"}}`:                          `"not"`,
		`{"propertyNames":{"anyOf":[{"const":"a"},{"minLength":3}]}}`:    `"propertyNames"`,
		`{"enum":[{"a":[1,1]}],"properties":{"a":{"uniqueItems":true}}}`: `"uniqueItems"`,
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
		`{"$ref":"other.json#/a"}`:              "never fetched",
		`{"$ref":"#"}`:                          "refers to itself",
		`{"$ref":"#/$defs/a","$defs":{"a":{"anyOf":[{"type":"null"},{"$ref":"#/$defs/a"}]}}}`: "at #/$defs/a: it refers to itself",
		`false`:                               "at #: no value can meet it",
		`{"enum":[]}`:                         "no value",
		`{"type":"integer","enum":["a",1.5]}`: "no value",
		`{"type":"integer","minimum":1.2,"maximum":1.8}`:                                         "no value",
		`{"pattern":"^a{3}$","maxLength":2}`:                                                     "no value",
		`{"required":["a"],"additionalProperties":false}`:                                        "no value",
		`{"properties":{"a":{"$ref":"#"}},"required":["a"]}`:                                     "no value",
		`{"properties":{"a":{"minItems":1,"items":{"minimum":2,"maximum":1}}},"required":["a"]}`: "at #/properties/a/items: no value",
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
