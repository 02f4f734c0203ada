//go:build full

package integration

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// toyFamily returns the folder that python/toy_models.py writes. It trains the family once for each version of the scripts.
func toyFamily(t *testing.T, family string) string {
	converter := inRepository(".cache", "converter")
	if _, err := os.Stat(converter); err != nil {
		t.Skip("this needs llama.cpp's converter, which `make converter` installs")
	}
	var version string
	for _, file := range []string{"toy_language.py", "toy_heads.py", "toy_models.py", "requirements-converter.txt"} {
		version += readFile(t, filepath.Join("python", file))
	}
	folder := inRepository(".cache", "toys", fmt.Sprintf("%.8x", sha256.Sum256([]byte(version))), family)
	if _, err := os.Stat(folder); err != nil {
		python, partial := filepath.Join(virtualEnv(t, "converter", "requirements-converter.txt"), "python"), folder+".partial"
		require.NoError(t, os.RemoveAll(partial))
		succeed(t, exec.CommandContext(t.Context(), python, "-B", filepath.Join("python", "toy_models.py"), converter, family, partial))
		require.NoError(t, os.Rename(partial, folder))
	}
	return folder
}

// toyLag is how far back the word lies that gives a word its first letter. python/toy_language.py has the rule.
const toyLag = 24

type toyTexts struct{ *rand.Rand }

func newToyTexts() toyTexts { return toyTexts{rand.New(rand.NewPCG(1, 2))} }

// random returns a prompt on whose reply a head is wrong once in eight words.
func (r toyTexts) random(words int) string { return r.beginningWith("bdfghjklmnprstvz", words) }

// plain returns a prompt on whose reply a head is right for the first 2 × toyLag words.
func (r toyTexts) plain(words int) string { return r.beginningWith("fghjklmnprst", words) }

func (r toyTexts) beginningWith(first string, words int) string {
	var text strings.Builder
	for range words {
		text.Write([]byte{' ', first[r.IntN(len(first))], "aeiou"[r.IntN(5)], "lmn"[r.IntN(3)]})
	}
	return text.String()
}

// toyChat allows as many draft tokens in a row as the heads were trained for.
func toyChat(prompt string, words int) object {
	return object{"messages": user(prompt), "max_tokens": words, "max_draft": 3, "temperature": 0, "explain": true}
}

// draftCounts adds up replies' draft counts.
type draftCounts struct{ drafted, accepted, fromHead, generated int }

func (g *draftCounts) add(t *testing.T, replies ...apiReply) {
	for _, a := range replies {
		count := func(path string) int { return int(a.last(path).Int()) }
		g.drafted += count("timings.draft_n")
		g.accepted += count("timings.draft_n_accepted")
		g.fromHead += count("explain.draft_accepted_from.mtp") + count("explain.draft_accepted_from.model")
		g.generated += a.count(t, "timings.predicted_n")
	}
}

func (g draftCounts) share() float64 { return float64(g.accepted) / float64(g.drafted) }

func (g draftCounts) String() string {
	return fmt.Sprintf("accepted %d of %d draft tokens (%.1f%%), %.2f for each token generated", g.accepted, g.drafted, 100*g.share(), float64(g.accepted)/float64(g.generated))
}
