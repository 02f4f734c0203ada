package draft

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/sdk"
)

// writer takes a reply through the model-free drafter, with a character for each token. An image's cell is ■, and the
// end ¶.
type writer struct {
	Drafter
	*Request
}

func tokensIn(text string) (tokens []int32) {
	for _, c := range text {
		if c == '■' {
			c = -1
		}
		tokens = append(tokens, c)
	}
	return tokens
}

func newWriter(d Drafter, prompt string, sources Sources) writer {
	return newWriterIn(d, "", prompt, sources)
}

func newWriterIn(d Drafter, scope, prompt string, sources Sources) writer {
	target := &kvcache.Request{Scope: kvcache.Scope{Client: scope}}
	target.Tokens = tokensIn(prompt)
	target.PromptLen, sources.Ends = len(target.Tokens), []int32{'¶'}
	return writer{d, NewRequest(Reply{Target: target, Room: func() int { return 1000 }, MaxDraft: MaxDraftTokens, Sources: sources})}
}

var everything = Sources{NGram: true, Reuse: true}

func (w writer) draftTokens() []draftToken {
	round := &Round{requests: []*Request{w.Request}, drafts: make([][]draftToken, 1)}
	w.Draft(round)
	return round.drafts[0]
}

func (w writer) draft() string { return string(tokensOf(w.draftTokens())) }

// write verifies every draft token, and returns the tokens at which a draft was rejected or there was none.
func (w writer) write(text string) (missed string) {
	for rest := tokensIn(text); len(rest) > 0; {
		n, draft := 0, tokensOf(w.draftTokens())
		for n < min(len(draft), len(rest)-1) && draft[n] == rest[n] {
			n++
		}
		if len(draft) == 0 || n < len(draft) && draft[n] != rest[n] {
			missed += string(rest[n])
		}
		w.reply.Target.Tokens = append(w.reply.Target.Tokens, rest[:n+1]...)
		w.Learn(w.Request, rest[:n+1])
		rest = rest[n+1:]
	}
	return missed
}

func (w writer) finish(text string) {
	w.write(text)
	w.Release(w.Request)
}

func TestLookup(t *testing.T) {
	for text, want := range map[string]string{
		"abcde|f":                    "",
		"the cat; a cut; th|e":       " ca",
		"xab1 ab2 xa|b":              "1 a",
		"ab1 ab2 a|b":                "2 ",
		"ab1 ab1 ab2 a|b":            "1 ",
		"hahahaha|h":                 "ahaha",
		"aaaaa.-aaaaaa|a":            "aaa",
		"long enough to be sure. |l": "o",
	} {
		prompt, reply, _ := strings.Cut(text, "|")
		w := newWriter(ModelFree(), prompt, everything)
		w.write(reply)
		got := w.draft()
		require.True(t, strings.HasPrefix(got, want) && (got == "") == (want == ""), "%q gave %q", text, got)
	}
}

func TestADraftStopsBeforeAnImageOrAnEnd(t *testing.T) {
	for _, stop := range []string{"■■", "¶"} {
		w := newWriter(ModelFree(), "0123456789"+stop+"x 0123456", everything)
		w.write("7")
		require.Equal(t, "89", w.draft())
	}
}

func TestAPredictionNeedsNoNGrams(t *testing.T) {
	d := ModelFree()
	newWriter(d, "say:", everything).finish("howdy")
	w := newWriter(d, "how do you say:", Sources{Prediction: tokensIn("hello"), Reuse: true})
	w.write("h")
	require.Equal(t, "ello", w.draft())
	require.Equal(t, sdk.DraftPrediction, w.draftTokens()[0].source)
	w.write("ow")
	require.NotContains(t, w.draft(), " ", "the prompt is not searched")
	require.NotContains(t, w.draft(), "d", "nor are earlier replies")
}

func TestCopyResumesAfterAChange(t *testing.T) {
	w := newWriter(ModelFree(), "total = old(1); other(2) |", everything)
	w.write("total = NEW(")
	require.Contains(t, w.draft(), "1)", "not the later 2)")
}

func TestANewNameDoesNotLeadACopyAstray(t *testing.T) {
	w := newWriter(ModelFree(), "abcdefgh(X,ijklmnop(Z,qrstuvw|", everything)
	w.write("abcdefgh(NEW,ijklmnop(NEW,")
	require.Contains(t, w.draft(), "qr")
}

func TestUnlikelyDraftsStayOutOfALargeStep(t *testing.T) {
	w := newWriter(ModelFree(), "abc ", everything)
	w.write("a")
	require.NotEmpty(t, w.draft())
	round := &Round{requests: slices.Repeat([]*Request{w.Request}, 8), drafts: make([][]draftToken, 8)}
	w.Draft(round)
	require.Empty(t, round.drafts[0])
}

func TestAnEditIsExpectedAgain(t *testing.T) {
	const file = "abcdefghXijklmnopXqrstuvwX0123456X789"
	for _, name := range []string{"Y", "YZ"} {
		w := newWriter(ModelFree(), file+"|", everything)
		first, later, _ := strings.Cut(strings.ReplaceAll(file, "X", name), "mno")
		require.Contains(t, w.write(first), name)
		require.Empty(t, w.write("mno"+later), name)
	}

	w := newWriter(ModelFree(), file+"|", everything)
	w.write("abcdefghYijkl")
	require.Equal(t, "X", w.write("mnopXqr"))
	require.Empty(t, w.write("stuvwX0123456X789"), "an edit that was not repeated is dropped")
}

func TestEarlierRepliesVote(t *testing.T) {
	d := ModelFree()
	next := func(replies ...string) string {
		for i, reply := range replies {
			newWriter(d, fmt.Sprint("task ", i, ">"), everything).finish(reply)
		}
		w := newWriter(d, "another>", everything)
		w.write("[")
		require.Equal(t, sdk.DraftHistory, w.draftTokens()[0].source)
		return w.draft()[:1]
	}
	require.Equal(t, "w", next("[read]¶", "[write]¶"), "the latest")
	require.Equal(t, "r", next("[read]¶", "[read]¶", "[list]¶"), "the most frequent")
}

func TestOnlyRepliesAreKept(t *testing.T) {
	d := ModelFree()
	newWriter(d, "A■■ secret>", everything).finish("ok¶")
	require.Equal(t, tokensIn("■ secret>ok¶"), d.(*modelFree).scopes[0].value.history.tokens, "a separator, and the context as far as the image")
	w := newWriter(d, ">", everything)
	w.write(" sec")
	require.Empty(t, w.draft())
}

func randomText(seed uint64, n int) string {
	random, text := rand.New(rand.NewPCG(seed, 0)), make([]rune, n)
	for i := range text {
		text[i] = 0x4E00 + random.Int32N(2000)
	}
	return string(text)
}

// fill gives a scope a reply that had no drafts.
func fill(d Drafter, scope, reply string) {
	w := newWriterIn(d, scope, ">", Sources{NGram: true})
	w.reply.Target.Tokens = append(w.reply.Target.Tokens, tokensIn(reply)...)
	w.Release(w.Request)
}

func hasReply(d Drafter, scope, reply string) bool {
	w, tokens := newWriterIn(d, scope, "?", everything), []rune(reply)
	w.write(string(tokens[len(tokens)-30 : len(tokens)-10]))
	return w.draft() == string(tokens[len(tokens)-10:])
}

func TestAScopeKeepsItsLatestReplies(t *testing.T) {
	d := ModelFree()
	fill(d, "quiet", randomText(1000, 50))
	for seed := range uint64(40) {
		fill(d, "busy", randomText(seed, 3000))
		require.True(t, hasReply(d, "busy", randomText(seed-min(seed, 5), 3000)), seed)
	}
	require.False(t, hasReply(d, "busy", randomText(20, 3000)))
	fill(d, "busy", randomText(99, 3*scopeTokens))
	require.True(t, hasReply(d, "busy", randomText(99, 3*scopeTokens)), "the end of a reply that is too long")
	require.True(t, hasReply(d, "quiet", randomText(1000, 50)), "another scope's text takes no room")
}

func TestMemoryIsFixedHoweverManyScopes(t *testing.T) {
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	d, long, before := ModelFree(), randomText(1, scopeTokens/3), heap()
	for n := range 2 * maxScopes {
		fill(d, strings.Repeat("long name", 10_000)+fmt.Sprint(n), long)
		if n == 0 {
			fill(d, "idle", long)
			fill(d, "active", long)
		}
		require.True(t, hasReply(d, "active", long))
	}
	require.Less(t, heap()-before, 48<<20)
	require.False(t, hasReply(d, "idle", long))
}

// Small alphabets, copies with changes, images, steps without drafts and preemption take lookup to the ends of every
// corpus.
func TestAnyReplyGetsOnlyRealTokens(t *testing.T) {
	d, drafted, alphabet := ModelFree(), 0, []rune("abcdefghijklmnopqrst")
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		letters := alphabet[:1+seed%20]
		text := func(from []rune) (text []rune) {
			for range 1 + random.IntN(80) {
				text = append(text, from[random.IntN(len(from))])
			}
			return text
		}
		copied, sources := text(letters), everything
		prompt := slices.Concat(text(append(slices.Clip(letters), '■')), copied)
		if seed%2 == 0 {
			copied = text(letters)
			sources.Prediction = copied
		}
		w := newWriter(d, string(prompt), sources)
		target := w.reply.Target
		for at := 0; at < 200; {
			var draft []int32
			if random.IntN(10) > 0 {
				draft = tokensOf(w.draftTokens())
			}
			require.Subset(t, alphabet, draft)
			drafted += len(draft)
			before, checked := len(target.Tokens), random.IntN(len(draft)+1)
			for i, holds := 0, true; holds; i, at = i+1, at+1 {
				token := copied[at%len(copied)]
				if random.IntN(12) == 0 {
					token, at = letters[0], max(at+random.IntN(4)-1, 0)
				}
				target.Tokens, holds = append(target.Tokens, token), i < checked && draft[i] == token
			}
			if w.Learn(w.Request, target.Tokens[before:]); random.IntN(30) == 0 {
				w.Release(w.Request)
			}
		}
		w.Release(w.Request)
	}
	require.Positive(t, drafted)
}

// BenchmarkFullHistory drafts where every context has been seen thousands of times.
func BenchmarkFullHistory(b *testing.B) {
	random, text := rand.New(rand.NewPCG(1, 1)), make([]byte, 4*scopeTokens)
	for i := range text {
		text[i] = "aaaaaaab"[random.IntN(8)]
	}
	d := ModelFree()
	fill(d, "", string(text[:scopeTokens/2]))
	fill(d, "", string(text[scopeTokens:scopeTokens*3/2-100]))
	w := newWriter(d, string(text), everything)
	w.write("aaaa")
	for b.Loop() {
		w.draftTokens()
	}
}
