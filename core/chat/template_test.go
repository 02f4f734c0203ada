package chat

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

func TestReadTemplateDecodes(t *testing.T) {
	const source = "{% for m in messages %}\r\né\r{{ m.content }}\r\n{% endfor %}.\r\n"
	for _, enc := range []encoding.Encoding{
		unicode.UTF8,
		unicode.UTF8BOM,
		unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		data, err := enc.NewEncoder().Bytes([]byte(source))
		require.NoError(t, err)
		path := filepath.Join(t.TempDir(), "chat.jinja")
		require.NoError(t, os.WriteFile(path, data, 0o600))

		tmpl, err := ReadTemplate(path)
		require.NoError(t, err)
		require.Equal(t, newlines.Replace(source), tmpl.Source())
		prompt, err := promptOf(tmpl, said("a\r\nb"), NewControlTokens(testVocab))
		require.NoError(t, err)
		require.Equal(t, "é\na\r\nb\n.", show(prompt))
	}
	latin1 := filepath.Join(t.TempDir(), "chat.jinja")
	require.NoError(t, os.WriteFile(latin1, []byte("a\ncaf\xe9"), 0o600))
	_, err := ReadTemplate(latin1)
	require.ErrorContains(t, err, "chat.jinja: line 2 is not UTF-8")
}

func TestReadTemplateNamesTheFile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "chat.jinja")
	for _, unreadable := range []string{path, dir} {
		_, err := ReadTemplate(unreadable)
		require.ErrorContains(t, err, unreadable)
	}
	for source, want := range map[string]string{
		" \n":                                   "empty",
		"{% for x in y %}\n{% nonesuch %}":      "line 2",
		"{{ x":                                  "unclosed",
		"{% endmacro %}":                        "endmacro",
		"{{" + strings.Repeat("(", 9999) + "}}": "nested",
		strings.Repeat("x", 2*maxSource):        "larger than 256 KiB",
	} {
		require.NoError(t, os.WriteFile(path, []byte(source), 0o600))
		_, err := ReadTemplate(path)
		require.ErrorContains(t, err, path)
		require.ErrorContains(t, err, want)
	}
}
