package infer

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOffsets(t *testing.T) {
	for name, c := range map[string]struct {
		text, pieces string
		want         []int
	}{
		"characters, not bytes":  {"déjà vu", "dé|jà| vu", []int{0, 2, 4}},
		"half a character":       {"a🐈b", "a|\xf0\x9f|\x90\x88|b", []int{0, 1, 2, 2}},
		"a stray byte":           {"a\x90b", "a|\x90|b", []int{0, 1, 2}},
		"an added BOS and space": {"to to", "| to| to", []int{0, 0, 2}},
		"dropped white space":    {"<s>\n\nHi", "<s>|Hi", []int{0, 5}},
		"a normalized character": {"cafe\u0301 noir", "caf|é| noir", []int{0, 3, 5}},
	} {
		require.Equal(t, c.want, offsets(c.text, bytes.Split([]byte(c.pieces), []byte("|"))), name)
	}
}
