package grammar

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/grammar/expr"
	"github.com/tacho/tacho/sdk"
)

var grammars = []struct {
	source    string
	good, bad []string
}{
	{`root ::= "yes" | "no" |`, []string{"yes", "no", ""}, []string{"y", "yesno"}},
	{
		"# a list\r\nroot ::= item+ # of items\nitem ::=\n  \"- \" ( # inside\n [^\\r\\n#] |\n \"#!\" )+\n \"\\n\"\n",
		[]string{"- é\n- #!\n"}, []string{"- \n", "- #\n", "- \xff\n"},
	},
	{`root ::= "\x41\u00e9\U0001F600\t\"\\\[\]" [\]a\-c-] .`, []string{"Aé😀\t\"\\[]-日", "Aé😀\t\"\\[]]\n"}, []string{"Aé😀\t\"\\[]bx"}},
	{`root ::= "a"{2} "b"{1,} ("c" "d"){ 0, 2 } "e"{0}`, []string{"aab", "aabbbcdcd"}, []string{"ab", "aa", "aabcdcdcd", "aabe"}},
	{`root ::= ("a"?){3,4} (""|"b"*)* "c"`, []string{"c", "aaaabbc"}, []string{"aaaaac"}},
	{`root ::= "(" root ")" root | ""`, []string{"(()())()"}, []string{"(()", ")("}},
	{`root ::= "a" never | "b" never* never ::= "x" never | []`, []string{"b"}, []string{"a", "bx"}},
	{`root ::= "a" root "b" | "a" root "c" | ""`, []string{strings.Repeat("a", 300) + strings.Repeat("bc", 150)}, []string{"aab"}},
	{`root ::= "a" root root | ""`, []string{strings.Repeat("a", 200)}, []string{"b"}},
	{`root ::= (("a" | "aa")+)+ "b"`, []string{strings.Repeat("a", 5000) + "b"}, []string{"aaa"}},
	{`root ::= ([a-z]{1,20} " "?){1,300}`, []string{strings.Repeat("abcdefghij", 600), strings.Repeat("ab ", 300)}, []string{strings.Repeat("ab ", 301)}},
	{`root ::= (("a"{0,100000}){0,100000} "b"){1,100000}`, []string{"aaaaaaaabb"}, []string{""}},
}

func TestGBNF(t *testing.T) {
	for _, c := range grammars {
		r := begin(t, bnf(c.source), sdk.Reasoning{})
		r.check(c.good, c.bad)
		for seed := range uint64(5) {
			r.randomWalk(rand.New(rand.NewPCG(seed, 0)), 30)
		}
	}
}

func TestInvalidGrammarsAreRefusedWithTheirPlace(t *testing.T) {
	for source, want := range map[string]string{
		``:                              "no rule named root",
		`root = "a"`:                    "line 1, column 1: expected a rule",
		"root ::= a\na ::= \"é\" b":     `line 2, column 11: rule "b" is not defined`,
		`root ::= "a`:                   `expected "`,
		`root ::= [a-`:                  "expected ]",
		`root ::= ("a"`:                 "expected )",
		`root ::= "a")`:                 "column 13",
		`root ::= *`:                    `unexpected "*"`,
		`root ::= "\q"`:                 `unknown escape \q`,
		`root ::= "\ud800"`:             "a character's code",
		`root ::= "a"{3,2}`:             "from 3 down to 2",
		`root ::= "a"{100001}`:          "limit of 100000",
		`root ::= <thunk>`:              "column 10: <thunk> is not one token",
		`root ::= <[9999]>`:             "<[9999]> is not a token id below",
		`root ::= <[-1]>`:               "<[-1]> is not a token id below",
		`root ::= !"a"`:                 "expected a token",
		`root ::= <think`:               "expected a token",
		`root ::= "a" root`:             "no text can meet",
		`root ::= root "a" | "b"`:       `rule "root" is left-recursive`,
		`root ::= x x ::= "a"? x | "b"`: `rule "x" is left-recursive`,
	} {
		err := refusal(t, bnf(source))
		require.ErrorContains(t, err, want, source)
		require.Equal(t, sdk.Invalid, sdk.AsError(err).Kind)
	}
}

func TestTokensInAGrammar(t *testing.T) {
	none := sdk.Reasoning{}
	ab, _ := small.longest("ab")
	r := begin(t, bnf(fmt.Sprintf(`root ::= <[%d]> "." | <[120]>+ | "ab!"`, ab)), none)
	r.check([]string{"ab.", "xx", "ab!"}, []string{"ab", "y", "x."})
	r, _ = r.token('a')
	r, _ = r.token('b')
	r.check([]string{"!"}, []string{"."})

	const thought = `root ::= <think> !</think>* </think> [0-9] <end>`
	for _, reasoning := range []sdk.Reasoning{none, mayThink} {
		begin(t, bnf(thought), reasoning).check(
			[]string{"<think></think>1", "<think>é <other> the\xff</think>2"}, []string{"1", "<think>", "<think></think></think>1"})
	}
	begin(t, bnf(`root ::= !<[120]> <other>?`), thinks).check(
		[]string{"a</think>\n\nab", "</think>b<other>", "</think><call>"}, []string{"</think>x", "</think>\n", "</think>bb"})
	begin(t, bnf(`root ::= <[120]>`), none).check([]string{"x"}, []string{code('x')})
}

func TestSchemaRules(t *testing.T) {
	rule := func(name, source, until string) sdk.SchemaRule {
		return sdk.SchemaRule{Name: name, Schema: []byte(source), Until: until, Strict: true}
	}
	begin(t, bnf(`root ::= "f" one | "g" two | "s" bare | "e" listed | "p" digits "."`,
		rule("one", `{"$ref":"#/$defs/x","$defs":{"x":{"const":1}}}`, ""),
		rule("two", `{"$ref":"#/$defs/x","$defs":{"x":{"const":2}}}`, ""),
		rule("bare", ``, "]]>"),
		rule("listed", `{"anyOf":[{"enum":["a\"b","x;y",3]},{"type":"null"}]}`, ";"),
		rule("digits", `{"pattern":"^\\d+$","maxLength":3}`, "11"),
	), sdk.Reasoning{}).check(
		[]string{"f1", "g2", "s]]>", "s\"a\"\n\\ ]]]>", `ea"b;`, "p12311."},
		[]string{"f2", "sa", "sa]]>b]]>", "s\xff]]>", "ex;y;", "e3;", "enull;", "p123411.", "p2111.", "p11."})

	require.ErrorContains(t, refusal(t, bnf(`root ::= a`, rule("a", `{"type":1}`, ""))), "the schema of a is invalid at #/type")
	require.ErrorContains(t, refusal(t, bnf(`root ::= a a ::= "x"`, rule("a", `{}`, ""))), "already defined")
}

var regexps = []string{
	`(yes|no)`, `a*b+c?`, `\d{3}-\d{2,4}`, `(?i)straße|k`, `[^a]{2}`, `^ab$|^$`, `(a|b)*a(a|b){24}`, `(?m)a$\n^b`, `\w+\b.\B.`, `\p{Han}+é`, `(?s).{0,3}`, `(a*)*b`,
}

func TestRegexAgreesWithGo(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, source := range regexps {
		r, oracle, ended := begin(t, regex(source), sdk.Reasoning{}), regexp.MustCompile(`\A(?:`+source+`)\z`), 0
		for range 100 {
			text, ok := r.randomWalk(random, 60)
			if ok {
				ended++
				require.True(t, utf8.ValidString(text) && oracle.MatchString(text), "%s wrote %q", source, text)
			}
			runes := []rune(text + " ")
			runes[random.IntN(len(runes))] = []rune("ab1 \né")[random.IntN(6)]
			changed := string(runes[:len(runes)-random.IntN(2)])
			require.Equal(t, oracle.MatchString(changed), r.accepts(changed), "%s on %q", source, changed)
		}
		require.Positive(t, ended, source)
	}
	require.ErrorContains(t, refusal(t, regex(`a(`)), "missing closing )")
	require.ErrorContains(t, refusal(t, regex(`a^b`)), "no text can meet")
}

func TestCharactersAreEncodedExactly(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	edges := []rune{1, 0x80, 0x800, 0x1000, 0xD000, 0xD800, 0xE000, 0x10000, 0x40000, 0x100000, 0x10FFC0}
	near := func() rune {
		return max(edges[random.IntN(len(edges))]+[]rune{-65, -64, -1, 0, 0, 1, 63}[random.IntN(7)], 0)
	}
	for range 200 {
		a, b, c := near(), near(), near()
		bounds := []rune{min(a, b), max(a, b), c, c, 'a', 'a'}
		set, source := expr.NewRunes(bounds...), "root ::= ["
		for i := 0; i < len(bounds); i += 2 {
			source += fmt.Sprintf(`\U%08x-\U%08x`, bounds[i], bounds[i+1])
		}
		r := begin(t, bnf(source+"]"), sdk.Reasoning{})
		for range 60 {
			if x := near(); utf8.ValidRune(x) {
				want := x >= bounds[0] && x <= bounds[1] || x == c || x == 'a'
				require.Equal(t, [3]bool{want, want, !want}, [3]bool{r.accepts(string(x)), set.Has(x), set.Not().Has(x)}, "%s %x", source, x)
			}
		}
		text, _ := r.randomWalk(random, 5)
		require.True(t, utf8.ValidString(text), "%s %q", source, text)
	}
}
