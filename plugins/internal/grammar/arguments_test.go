package grammar

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

func arguments(source string, strict bool) sdk.Constraint {
	return bnf("root ::= a", sdk.SchemaRule{Name: "a", Schema: []byte(source), Strict: strict, Arguments: true})
}

func TestArguments(t *testing.T) {
	for source, c := range map[string]struct{ good, bad []string }{
		`{"properties":{"h":{"type":"integer"},"hm":{"type":"integer"},"m":{"properties":{"a":{},"é/":{}}}},"required":["h"],"additionalProperties":false}`: {
			[]string{`{"h":1}`, `{"m":{"\u00E9\/":1,"a":2},"hm":45,"h":9}`, "{\r\n\r\n  'h' : 1 ,\r\n}"},
			[]string{`{}`, `{"hm":1}`, `{"h":1,"h":1}`, `{"h":1,"x":1}`, `{"h":1,,}`, `{"h':1}`, `{"h":1` + strings.Repeat(" ", 101) + `}`},
		},
		`{"type":"object"}`: {
			[]string{`{'a':[True,False,None,],"b":{},}`, "{\"a\":\"1\n\t2\"}", `{"a\d":"\d\'C:\users\u12"}`, `{'a':'say "hi" \' \"'}`},
			[]string{`{,}`, `{"a":[,]}`, `{"a":"\"}`, `{"a":"\ud83d"}`, `{a:1}`},
		},
		`{"type":"string","minLength":2,"maxLength":3}`: {[]string{`"\d"`, `"\u1"`, `"\'\'\u0041"`}, []string{`"\'"`, `"\d\d"`, `"\u12"`, `"\u1234"`}},
		`{"pattern":"^[a-z\\\\]+$"}`:                    {[]string{`"a\d"`, `'\\'`}, []string{`"a\n"`, `"\'"`, `"\uabcd"`}},
		`{"enum":["é/😀","it's",true,1,1e-7,{"a":1,"b":[2]}]}`: {
			[]string{`"\u00e9\/\ud83d\uDE00"`, `'it\'s'`, `"it's"`, `True`, `1`, `0.0000001`, `1e-07`, `{"b":[2,],'a':1}`},
			[]string{`"\u00e8/😀"`, `False`, `{"a":1}`},
		},
		`{"type":"integer"}`: {[]string{`-12345678901234567890123`}, []string{`5.5`, `1e-1`, strings.Repeat("1", 81)}},
		`{"type":"number","exclusiveMinimum":2.5e-9,"maximum":350}`: {
			[]string{`1e-7`, `2.6E-09`, `3.5e+2`, `0.1234567890123456789012`}, []string{`2.5e-9`, `9e-10`, `3.51e2`, `1e3`, `-1e-7`, `0`},
		},
		`{"properties":{"a":{},"b":{},"c":{},"d":false},"required":["c"],"minProperties":2,"maxProperties":2,"additionalProperties":false}`: {
			[]string{`{"c":1,"a":1}`, `{"b":1,"c":1,}`}, []string{`{"c":1}`, `{"a":1,"b":1}`, `{"a":1,"b":1,"c":1}`, `{"c":1,"d":1}`},
		},
	} {
		for _, strict := range []bool{true, false} {
			r := begin(t, arguments(source, strict), sdk.Reasoning{})
			r.check(c.good, c.bad)
			for seed := range uint64(10) {
				r.randomWalk(rand.New(rand.NewPCG(seed, 0)), 100)
			}
		}
	}
}

func TestOnlyAStrictCallLosesUndeclaredKeys(t *testing.T) {
	const source = `{"properties":{"a":{"type":"null"}}}`
	begin(t, arguments(source, false), sdk.Reasoning{}).check([]string{`{"ab":1,"a":null,"c":2}`}, []string{`{"a":1}`, `{"a":null,"a":null}`})
	begin(t, arguments(source, true), sdk.Reasoning{}).check([]string{`{"a":null}`}, []string{`{"ab":1}`})
}

func TestOnlyAStrictCallTakesItsTypeFromProperties(t *testing.T) {
	const source = `{"type":"array","items":{"properties":{"a":{"type":"null"}}}}`
	texts := []string{`[null]`, `["a"]`, `[[]]`}
	begin(t, arguments(source, false), sdk.Reasoning{}).check(texts, []string{`[{"a":1}]`})
	begin(t, arguments(source, true), sdk.Reasoning{}).check([]string{`[{}]`}, texts)
}

func TestOnlyAStrictCallEscapesEveryQuote(t *testing.T) {
	const source = `{"additionalProperties":{"type":"string"}}`
	texts := []string{`{'a':'it's'}`, `{"a":"<a href="x" alt="">","b":""}`, `{"a":"print("hi")\n"}`, `{"a":"f("x")"}`, `{"a":"say "hi""}`}
	begin(t, arguments(source, false), sdk.Reasoning{}).check(texts, []string{`{"a":"x" "b":"y"}`, `{"a":"x"<"}`, `{"a"b":"c"}`, `{"a":"x") ]"}`})
	begin(t, arguments(source, true), sdk.Reasoning{}).check(nil, texts)
}

func TestOnlyAStrictCallWritesIntegersAsDigits(t *testing.T) {
	const source = `{"prefixItems":[{"type":"integer","minimum":2},{"const":1}]}`
	texts := []string{`[5.0]`, `[1e6]`, `[2,1.0]`}
	begin(t, arguments(source, false), sdk.Reasoning{}).check(texts, []string{`[1.0]`, `[2.5]`, `[1e0]`})
	begin(t, arguments(source, true), sdk.Reasoning{}).check([]string{`[2,1]`}, texts)
}

func TestManyKeysInAnyOrder(t *testing.T) {
	const keys = 1000
	r := begin(t, arguments(`{"properties":{`+numbered(keys, `"property_%[1]d":{"type":"null"}`, ",")+`},"required":["property_7"]}`, true), sdk.Reasoning{})
	r, _ = r.write("{")
	for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(keys) {
		member, ok := fmt.Sprintf(`"property_%d":null,`, i), false
		r, ok = r.write(member)
		require.True(t, ok, member)
		_, again := r.write(member)
		require.False(t, again, member)
	}
	require.False(t, r.Mask(r.at).has('"'))
	require.True(t, r.accepts("}"))
}

func TestAQuoteInPlaceOfJSONs(t *testing.T) {
	c := arguments(`{"properties":{"port":{"maxLength":5},"a:b":{"enum":["x\"","<|a|>"]},"my tags":{"items":{"type":"string"}}},"required":["port"]}`, false)
	c.Rules[0].Quote, c.Controls = "<|a|>", []string{"<|a|>"}
	r := begin(t, c, sdk.Reasoning{})
	r.check(
		[]string{`{n:{k:1},port:<|a|>B"\<|a|>,my tags:[<|a|><|<|a|>]}`, `{<|a|>a:b<|a|>:<|a|>x"<|a|>, <|a|>port<|a|> : <|a|><|a|>,}`},
		[]string{`{port:"B"}`, `{"port":<|a|>B<|a|>}`, `{port:<|a|>Bremen<|a|>}`, `{port:<|a|><|a|><|a|>}`, `{port:<|a|><|a|>,port :<|a|><|a|>}`, `{n:1}`})
	for seed := range uint64(20) {
		r.randomWalk(rand.New(rand.NewPCG(seed, 0)), 100, "<|a|>", "port")
	}
}

func TestArgumentsFallBackUnlessStrict(t *testing.T) {
	for name, keywords := range map[string]string{
		"malformed":     `"properties":{"a":{"type":"str"}}`,
		"cut short":     `"properties":{`,
		"unsatisfiable": `"required":["b"],"additionalProperties":false`,
		"endless":       `"required":["b"],"properties":{"b":{"$ref":"#"}}`,
		"too deep":      strings.Repeat(`"items":{`, 300) + strings.Repeat("}", 300),
		"too large":     `"title":"` + strings.Repeat("a", maxSourceBytes) + `"`,
		"too costly":    `"allOf":[` + numbered(40, `{"anyOf":[{"required":["a%[1]d"]},{"required":["b%[1]d"]}]}`, ",") + `]`,
	} {
		t.Run(name, func(t *testing.T) {
			source := `{"type":"object",` + keywords + `}`
			begin(t, arguments(source, false), sdk.Reasoning{}).check([]string{`{"a":1,}`}, []string{`1`, `{"a":}`})
			require.Error(t, refusal(t, arguments(source, true)))
		})
	}
	begin(t, arguments(`false`, false), sdk.Reasoning{}).check([]string{`1`, `{}`}, []string{`x`})
	bare := arguments(`{"type":"string","enum":[]}`, false)
	bare.Rules[0].Until = "</p>"
	begin(t, bare, sdk.Reasoning{}).check([]string{`a "b"</p>`}, []string{`a</p></p>`})
}

func TestToolsPastTheBudgetFallBack(t *testing.T) {
	const tools = 4000
	c := manyTools(tools)
	for i := range tools - 1 {
		c.Rules[i].Strict, c.Rules[i].Arguments = false, true
	}
	call := func(tool int, arguments string) string {
		return fmt.Sprintf(`{"name": "tool_%d", "arguments": %s}`, tool, arguments)
	}
	begin(t, c, sdk.Reasoning{}).check(
		[]string{call(0, `{"path":""}`), call(tools-2, `{}`), call(tools-1, `{"path":""}`)},
		[]string{call(0, `{}`), call(tools-2, `1`), call(tools-1, `{}`)})
}

func TestACostlyPatternIsSkippedUnlessStrict(t *testing.T) {
	for _, pattern := range []string{`^(\\w+\\s?){1,1000}$`, `^(?!.*a.{40}$)`, `a.{30}$`} {
		source := `{"properties":{"a":{"type":"string","pattern":"` + pattern + `"},"b":{"pattern":"^x"}}}`
		for _, c := range []sdk.Constraint{arguments(source, false), {Kind: sdk.JSONSchema, Source: source}} {
			begin(t, c, sdk.Reasoning{}).check([]string{`{"a":"` + strings.Repeat("a", 3000) + `!"}`}, []string{`{"a":1}`, `{"b":"y"}`})
		}
	}
}

func TestManyCostlyPatternsSpareTheRestOfTheSchema(t *testing.T) {
	source := `{"properties":{` + numbered(40, `"a%[1]d":{"type":"string","pattern":"%[1]da.{30}$"}`, ",") + `},"required":["a0"]}`
	for _, c := range []sdk.Constraint{arguments(source, false), {Kind: sdk.JSONSchema, Source: source}} {
		begin(t, c, sdk.Reasoning{}).check([]string{`{"a0":"","a39":""}`}, []string{`{}`, `{"a0":"","a39":1}`})
	}
}

func TestToolsThatShareACostlyPatternKeepTheirSchemas(t *testing.T) {
	c := bnf("root ::= t29")
	for i := range 30 {
		c.Rules = append(c.Rules, sdk.SchemaRule{Name: fmt.Sprint("t", i), Arguments: true, Schema: []byte(`{"type":"string","pattern":"a.{30}$"}`)})
	}
	begin(t, c, sdk.Reasoning{}).check([]string{`"b"`}, []string{`1`})
}
