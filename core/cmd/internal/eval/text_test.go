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
	text, err = read("\xff\xfe\xe9\x00\r\x00\n\x00")
	require.NoError(t, err)
	require.Equal(t, "é\n", text)
	for content, message := range map[string]string{
		"":                                  " is empty",
		"\uFEFF\r\n":                        " is empty",
		"a\x00b\x00":                        ": line 1 is not UTF-8",
		"fine\ncaf\xe9\n":                   ": line 2 is not UTF-8",
		strings.Repeat("a", maxTextBytes+1): ": it is larger than 16 MiB",
	} {
		_, err := read(content)
		require.ErrorContains(t, err, path+message)
	}
}
