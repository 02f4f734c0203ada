package hub

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestParseSource(t *testing.T) {
	base := t.TempDir()
	t.Setenv("HOME", "/home/user")
	for _, dir := range []string{"models/small", "odd:name"} {
		require.NoError(t, os.MkdirAll(filepath.Join(base, dir), 0o755))
	}
	for text, want := range map[string]Source{
		"org/repo":                {Repo: "org/repo"},
		"org/Repo-1.5B:q4_k_m":    {Repo: "org/Repo-1.5B", Type: "Q4_K_M"},
		"org/repo@4.0bpw":         {Repo: "org/repo", Revision: "4.0bpw"},
		"org/repo@refs/pr/1:Q8_0": {Repo: "org/repo", Revision: "refs/pr/1", Type: "Q8_0"},
		"org/repo:UD-Q4_K_XL@dev": {Repo: "org/repo", Revision: "dev", Type: "UD-Q4_K_XL"},
		"models/small":            {Path: base + "/models/small"},
		"models/small:f16":        {Path: base + "/models/small", Type: "F16"},
		"models/small/:f16":       {Path: base + "/models/small", Type: "F16"},
		"odd:name":                {Path: base + "/odd:name"},
		"./missing:Q4_0":          {Path: base + "/missing", Type: "Q4_0"},
		"models/missing.gguf":     {Path: base + "/models/missing.gguf"},
		"missing":                 {Path: base + "/missing"},
		"a/b/c":                   {Path: base + "/a/b/c"},
		"../x":                    {Path: filepath.Dir(base) + "/x"},
		"/srv/m":                  {Path: "/srv/m"},
		"~/m":                     {Path: "/home/user/m"},
	} {
		got, err := ParseSource(text, base)
		require.NoError(t, err, text)
		require.Equal(t, want, got, text)
		again, err := ParseSource(got.String(), base)
		require.NoError(t, err, text)
		require.Equal(t, want, again, text)
	}
	for _, text := range []string{"", "org/repo:", "org/repo@", "org/repo:A:B", "org/repo@a@b", "org/repo@../../../../x/y"} {
		_, err := ParseSource(text, filepath.Join(base, "a/b/c/d"))
		require.Error(t, err, text)
	}
}
