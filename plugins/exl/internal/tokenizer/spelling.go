package tokenizer

import (
	"encoding/hex"
	"strings"

	"github.com/tacho/tacho/plugins/internal/format/bpe"
	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// spell returns a token's bytes. The library's decoder drops NUL and garbles added tokens outside ASCII.
func spell(t hf.Token, byteLevel bool) string {
	switch {
	case t.Special, t.Added && byteLevel:
		return t.Text
	case byteLevel:
		return fromByteLevel(t.Text)
	}
	if len(t.Text) == len("<0x00>") && strings.HasPrefix(t.Text, "<0x") && strings.HasSuffix(t.Text, ">") {
		if b, err := hex.DecodeString(t.Text[3:5]); err == nil {
			return string(b)
		}
	}
	return strings.ReplaceAll(t.Text, bpe.SpaceMark, " ")
}

// alphabet maps the characters of a byte-level vocabulary to bytes. A byte that is visible in Latin-1
// stands for itself, and the others take the characters from U+0100 on.
var alphabet = func() map[rune]byte {
	bytes, next := map[rune]byte{}, rune(0x100)
	for b := range rune(256) {
		if b > ' ' && b < 0x7f || b > 0xa0 && b != 0xad {
			bytes[b] = byte(b)
		} else {
			bytes[next] = byte(b)
			next++
		}
	}
	return bytes
}()

// fromByteLevel takes a text with characters from outside the alphabet as it is, like Hugging Face.
func fromByteLevel(text string) string {
	bytes := make([]byte, 0, len(text))
	for _, r := range text {
		b, ok := alphabet[r]
		if !ok {
			return text
		}
		bytes = append(bytes, b)
	}
	return string(bytes)
}
