package eval

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestReadText(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.txt")
	read := func(content string) (string, error) {
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		return ReadText(path)
	}
	text, err := read("\uFEFFcafé\r\nnoir\r\n")
	require.NoError(t, err)
	require.Equal(t, "café\nnoir\n", text)
	for content, message := range map[string]string{
		"":                                  " is empty",
		"\uFEFF\r\n":                        " is empty",
		"\xff\xfea\x00":                     " is UTF-16",
		"a\x00b\x00":                        ":1: this is not UTF-8",
		"fine\ncaf\xe9\n":                   ":2: this is not UTF-8",
		strings.Repeat("a", maxTextBytes+1): " is larger than 16 MiB",
	} {
		_, err := read(content)
		require.ErrorContains(t, err, path+message)
	}
}
