package compat

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "add what is new to the baselines in testdata")

const repository = "../.."

// changes is how an interface differs from its baseline.
type changes struct {
	broken []breakage
	added  []string
}

// breakage is an incompatible change to what is called name, such as "Request.CacheScope".
type breakage struct{ name, message string }

// changelog is the text of CHANGELOG.md.
type changelog string

// readChangelog takes a missing file for one that records nothing.
func readChangelog() changelog {
	text, _ := os.ReadFile(filepath.Join(repository, "CHANGELOG.md"))
	return changelog(text)
}

// records reports whether the name is in backticks under a heading that begins with "Breaking".
func (c changelog) records(name string) bool {
	mention, breaking := regexp.MustCompile("`((sdk|backendtest|tacho\\.v1)\\.)?"+regexp.QuoteMeta(name)+"`"), false
	for line := range strings.Lines(string(c)) {
		if strings.HasPrefix(line, "#") {
			breaking = strings.HasPrefix(strings.TrimLeft(line, "# "), "Breaking")
		} else if breaking && mention.MatchString(line) {
			return true
		}
	}
	return false
}

// settle fails at a break that the changelog does not record, even if it is asked to rewrite the baseline. It also
// fails at additions until they are in the baseline, since nothing else would keep them from being dropped again.
func (c changes) settle(log changelog, baseline, current string, rewrite bool) error {
	var unrecorded []string
	for _, b := range c.broken {
		if !log.records(b.name) {
			unrecorded = append(unrecorded, fmt.Sprintf("`%s`: %s", b.name, b.message))
		}
	}
	switch {
	case len(unrecorded) > 0:
		return fmt.Errorf("this breaks what %s promises. If users gain by it, give each name and its upgrade step under \"Breaking\" in CHANGELOG.md:\n  %s",
			baseline, strings.Join(unrecorded, "\n  "))
	case len(c.added) == 0:
		return nil
	case rewrite:
		return os.WriteFile(baseline, []byte(current), 0o666)
	}
	return fmt.Errorf("these additions break nothing. To keep them for good, run `go test ./integration/compat -update`:\n  %s",
		strings.Join(c.added, "\n  "))
}

// requireBreaks checks that the changes break that name, and pass once all that they break is recorded.
// With no name, it checks that they only add.
func (c changes) requireBreaks(t *testing.T, name string) {
	t.Helper()
	baseline := filepath.Join(t.TempDir(), "baseline")
	if name == "" {
		require.ErrorContains(t, c.settle("", baseline, "", false), "these additions break nothing")
		return
	}
	others := changelog("### Breaking\n")
	for _, b := range c.broken {
		if b.name != name {
			others += changelog("- `" + b.name + "` has changed.\n")
		}
	}
	require.ErrorContains(t, c.settle(others, baseline, "", true), "`"+name+"`: ")
	require.NoError(t, c.settle(others+changelog("- `"+name+"` has changed.\n"), baseline, "", true))
}

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

// edit replaces the first occurrence of from in the text.
func edit(t *testing.T, text, from, to string) string {
	require.True(t, strings.Contains(text, from), "there is no %q to edit", from)
	return strings.Replace(text, from, to, 1)
}

func TestABaselineLosesOnlyWhatIsRecorded(t *testing.T) {
	baseline := filepath.Join(t.TempDir(), "baseline")
	require.NoError(t, os.WriteFile(baseline, []byte("old"), 0o600))
	dropped := changes{broken: []breakage{{"Usage.Cached", "removed"}}}
	renamed := changes{broken: dropped.broken, added: []string{"Usage.Reused: added"}}
	for _, vague := range []changelog{
		"",
		"### Breaking\n- `Usage` has changed.",
		"### Breaking\n- `Usage.CachedTokens` and `OldUsage.Cached` are gone.",
		"### Breaking\n- Something.\n### Fixed\n- `Usage.Cached` is exact.",
	} {
		require.ErrorContains(t, renamed.settle(vague, baseline, "new", true), "this breaks", vague)
	}
	const recorded = "## Unreleased\n### Breaking changes\n- `sdk.Usage.Cached` is gone: read `Usage.Reused`."
	require.NoError(t, dropped.settle(recorded, baseline, "new", false))
	require.ErrorContains(t, renamed.settle(recorded, baseline, "new", false), "-update")
	require.Equal(t, "old", read(t, baseline))
	require.NoError(t, renamed.settle(recorded, baseline, "new", true))
	require.Equal(t, "new", read(t, baseline))
}
