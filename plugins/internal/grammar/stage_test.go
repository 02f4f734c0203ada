package grammar

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

var (
	mayThink = sdk.Reasoning{Open: "<think>", Close: "</think>"}
	thinks   = sdk.Reasoning{Open: "<think>", Close: "</think>", Begun: true}
	calls    = sdk.Constraint{Kind: sdk.GBNF, Source: `root ::= ("<call>" | "call:" ) "{}"`, Controls: []string{"<call>"}, Triggers: []string{"<call>", "call:"}}
)

func TestControlTokensNeedPermission(t *testing.T) {
	c := regex(`.*`)
	c.Controls = []string{"<call>", "not a token"}
	r := begin(t, c, sdk.Reasoning{})
	r.check([]string{"a<call>b"}, []string{"a<other>"})
	_, ok := r.token(small.controls["<|b|>"] + 1)
	require.False(t, ok, "a token with no spelling makes no progress")

	c = regex(`a<stop>`)
	for _, listed := range []bool{false, true} {
		r, _ = begin(t, c, sdk.Reasoning{}).write("a")
		_, ok = r.token(small.controls["<stop>"])
		require.Equal(t, listed, ok, "a language may spell its end")
		require.False(t, r.accepts(""))
		c.Controls = []string{"<stop>"}
	}
}

func TestTriggers(t *testing.T) {
	begin(t, calls, sdk.Reasoning{}).check(
		[]string{"", "any <other> text \xff", "cal", "so <call>{}", "calcall:{}"},
		[]string{"<call>", "call:{}x", "ccall:x", "<call><other>"})

	r, _ := begin(t, calls, sdk.Reasoning{}).write("<call")
	require.True(t, r.accepts(">{}"), "the trigger ends inside the token >{")
	_, ok := r.write(">x")
	require.False(t, ok)

	begin(t, calls, mayThink).check(
		[]string{"<think>call:x</think>free call:{}", "\n<think><call>", "<thin"},
		[]string{"<think></think>call:x", "a<think>call:x"})

	stray := calls
	stray.Triggers = []string{"<other>"}
	require.ErrorContains(t, refusal(t, stray), `its trigger "<other>"`)
}

var (
	repeating = sdk.Constraint{
		Kind: sdk.GBNF, Source: `root ::= ("<call>" | "call:") "{" [a-z ]* "}" "\n"? "</call>"?`,
		Controls: []string{"<call>"}, Triggers: []string{"<call>", "call:"}, Repeats: true,
	}
	repeatingOften = sdk.Constraint{Kind: sdk.Regex, Source: `[a-m][0-9](.[a-m][0-9]!)*`, Triggers: strings.Split("abcdefghijklm", ""), Repeats: true}
)

func TestFreeTextFollowsALanguageThatRepeats(t *testing.T) {
	begin(t, repeating, mayThink).check(
		[]string{
			"so <call>{a}", "<call>{}\n</call>", "<call>{}\nDone.", "<call>{}\n. <other>", "<call>{}</call>x",
			"<call>{}\n</call><call>{a}</call> and call:{}, so", "call:{}call:{}", "<think></think>\ncall:{} x",
		},
		[]string{"<call>{", "<call>{}\n</ca", "<call>{}\ncall:x", "<call>{} call:", "<call>{}</call>call:{1}", "<call>{}</call:x", "<call>{<other>}"})

	section := repeating
	section.Source = `root ::= ("<call>" | "call:") "{}" (",{}")*`
	begin(t, section, sdk.Reasoning{}).check(
		[]string{"<call>{},{}<call>{}\ncall:{}\ncal", "call:{}<other>"}, []string{"<call>{},x", "<call>{},{", "<call>{},<other>"})
}

func TestASpentBudgetClosesAsAPromptWould(t *testing.T) {
	// This tokenizer knows no token of two line breaks, and adds a space before a letter.
	vocab := NewVocabulary(small.tokens)
	vocab.Encode = func(text string) (ids []int32) {
		if text[0] >= 'a' {
			text = " " + text
		}
		for _, c := range []byte(text) {
			ids = append(ids, int32(c))
		}
		return ids
	}
	for _, c := range []struct {
		constraint                          sdk.Constraint
		before, close, after, written, want string
	}{
		{sdk.Constraint{}, "\n", "</think>", "\n\n", "xy", "\n|</think>|\n|\n"},
		{sdk.Constraint{}, "\n", "</think>", "\n\n", "x\n\n", "</think>|\n|\n"},
		{sdk.Constraint{}, "\n\n", "</think>", "", "x\n", "\n|</think>"},
		{sdk.Constraint{}, "\n", "</think>", " ", "\nx", "\n|</think>| "},
		{sdk.Constraint{}, "\n", "[/]", "\n", "x[", "/|]|\n"},
		{sdk.Constraint{}, "", "<|b|>final<|a|>", "", "xy", "<|b|>|final|<|a|>"},
		{regex(` ?a`), "\n", "</think>", "\n ", "xy", "\n|</think>|\n"},
	} {
		reasoning := sdk.Reasoning{Close: c.close, Begun: true, Budget: sdk.Some(2), BeforeClose: c.before, AfterClose: c.after}
		m, start, err := New(t.Context(), c.constraint, reasoning, vocab)
		require.NoError(t, err)
		r, _ := reply{m, t, start}.write(c.written)
		var got []string
		for id, forced := r.Forced(r.at); forced && len(got) < 10; id, forced = r.Forced(r.at) {
			r, _ = r.token(id)
			got = append(got, small.tokens[id].Piece)
		}
		require.Equal(t, c.want, strings.Join(got, "|"), "%+v", c)
		require.True(t, r.accepts("a"))
	}
}

func TestThinkingIsFree(t *testing.T) {
	c := jsonSchema(`{"type":"boolean"}`)
	begin(t, c, thinks).check(
		[]string{"hm <other> </</think>true", "</think>\n\ntrue"},
		[]string{"true", "hm", "</think>", "</think>x", "</think>\n\n\ntrue", "</think> true", "</think><think></think>true"})
	begin(t, c, mayThink).check(
		[]string{"true", "<think>hm</think>\nfalse"},
		[]string{"<think>hm", "<think>true", "<thi", "hm</think>true", "\n<think></think>true"})
	begin(t, regex(`<t.*`), mayThink).check([]string{"<t", "<this", "<think>\n</think><t"}, []string{"<think>"})
	begin(t, c, sdk.Reasoning{Open: "<|a|>hm<|b|>", Close: "<|b|>final<|a|>"}).check(
		[]string{"<|a|>hm<|b|>x<|b|><|b|>final<|a|>true"},
		[]string{"<|b|>", "<|a|>x", "<|a|>hm<|a|>", "<|a|>hm<|b|>x<|b|>true"})
}

func TestTheGapAfterThinkingIsNoPartOfTheLanguage(t *testing.T) {
	begin(t, regex(`\n?\sa`), thinks).check(
		[]string{"</think> a", "</think>\n a", "</think>\n\n\na", "</think>\n\n\n a"},
		[]string{"</think>\na", "</think>\n\na", "</think>  a"})
}

func TestASpentBudgetForcesTheClose(t *testing.T) {
	for _, c := range []struct {
		close, written string
		budget         int
		want           []string
	}{
		{"</think>", "<think>", 0, []string{"</think>"}},
		{"</think>", "<think>xy", 2, []string{"</think>"}},
		{"</think>", "<think>xy", 3, nil},
		{"</think>", "<think>x<", 2, []string{"</think>"}},
		{"</think>", "<think>x</think>y", 2, nil},
		{"</think>", "xyz", 0, nil},
		{"<|b|>final<|a|>", "<think>x", 1, []string{"<|b|>", "final", "<|a|>"}},
		{"<|b|>final<|a|>", "<think><|b|>fina", 5, []string{"l", "<|a|>"}},
		{"aa", "<think>a", 1, []string{"a"}},
	} {
		r, _ := begin(t, sdk.Constraint{}, sdk.Reasoning{Open: "<think>", Close: c.close, Budget: sdk.Some(c.budget)}).write(c.written)
		var got []string
		for id, forced := r.Forced(r.at); forced && len(got) < 10; id, forced = r.Forced(r.at) {
			r, _ = r.token(id)
			got = append(got, small.tokens[id].Piece)
		}
		require.Equal(t, c.want, got, "%+v", c)
	}
}

func TestAMaskIsTheTokensThatAreAllowed(t *testing.T) {
	replies := []reply{
		begin(t, calls, mayThink), begin(t, repeating, mayThink), begin(t, repeatingOften, sdk.Reasoning{}), begin(t, regex(`a+`), thinks), begin(t, regex(`a+`), mayThink),
		begin(t, jsonSchema(`{"maxLength":45}`), sdk.Reasoning{}), begin(t, regex(`(?s).{0,3}|[^é]*`), sdk.Reasoning{}),
	}
	for _, c := range schemaCases(t) {
		replies = append(replies, begin(t, jsonSchema(c.source), sdk.Reasoning{}))
	}
	for _, source := range []string{`root ::= <think> !</think>{0,5} </think> "a"`, `root ::= ("ab" | <[97]> <other> | <[255]> "x"){9}`} {
		replies = append(replies, begin(t, bnf(source), sdk.Reasoning{}), begin(t, bnf(source), mayThink))
	}
	for _, c := range grammars {
		replies = append(replies, begin(t, bnf(c.source), sdk.Reasoning{}))
	}
	random := rand.New(rand.NewPCG(5, 6))
	logits, masked := make([]float32, len(small.tokens)), make([]float32, len(small.tokens))
	for i, r := range replies {
		for step := 0; step < 60 && r.at.state != r.done; step++ {
			mask := r.Mask(r.at)
			mask.Apply(masked, logits)
			for id := range int32(len(logits)) {
				if _, allowed := r.Next(r.at, id); allowed != mask.has(id) || allowed != (masked[id] == 0) {
					require.Fail(t, "they disagree", "reply %d, step %d, token %q", i, step, small.tokens[id].Piece)
				}
			}
			ids := mask.ids()
			r, _ = r.token(ids[random.IntN(len(ids))])
		}
	}
}

func TestALongReplyStaysWithinItsMemory(t *testing.T) {
	const length = 60_000
	r := begin(t, jsonSchema(`{"type":"array","items":{"type":"string","maxLength":60000},"maxItems":1}`), sdk.Reasoning{})
	early, _ := r.write(`["`)
	r, ok := early.write(strings.Repeat("x", length))
	require.True(t, ok)
	require.Greater(t, r.made*stateBytes, maxCacheBytes/2)
	require.Less(t, len(r.tasks), r.made/2, "there was a sweep")
	r.check([]string{`"]`}, []string{`x"]`, `",""]`})
	early.check([]string{`x"]`}, nil)
}
