package compat

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "add what is new to the baselines in testdata")

// changes is how an interface differs from its baseline.
type changes struct{ broken, added []string }

// settle fails at a break, even if it is asked to record. It also fails at additions until they are recorded,
// since nothing else would keep them from being dropped again.
func (c changes) settle(baseline, current string, record bool) error {
	switch {
	case len(c.broken) > 0:
		return fmt.Errorf("this breaks what %s promises:\n  %s", baseline, strings.Join(c.broken, "\n  "))
	case len(c.added) == 0:
		return nil
	case record:
		return os.WriteFile(baseline, []byte(current), 0o666)
	}
	return fmt.Errorf("these additions break nothing. To keep them for good, run `go test ./integration/compat -update`:\n  %s",
		strings.Join(c.added, "\n  "))
}

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

// edit replaces the first place where the text has from.
func edit(t *testing.T, text, from, to string) string {
	require.True(t, strings.Contains(text, from), "there is no %q to edit", from)
	return strings.Replace(text, from, to, 1)
}

func TestABaselineOnlyGrows(t *testing.T) {
	baseline := filepath.Join(t.TempDir(), "baseline")
	require.NoError(t, os.WriteFile(baseline, []byte("a"), 0o600))
	require.ErrorContains(t, changes{broken: []string{"a"}, added: []string{"b"}}.settle(baseline, "b", true), "this breaks")
	require.ErrorContains(t, changes{added: []string{"b"}}.settle(baseline, "a b", false), "-update")
	require.Equal(t, "a", read(t, baseline))
	require.NoError(t, changes{added: []string{"b"}}.settle(baseline, "a b", true))
	require.Equal(t, "a b", read(t, baseline))
}
