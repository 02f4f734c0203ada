package bpe

import (
	"strings"

	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// Spell returns a token's bytes. Ollama's decoder is not used, since it drops NUL and garbles added tokens outside ASCII.
func (p *Pipeline) Spell(t hf.Token) string {
	switch {
	case t.Special, t.Added && p.ByteLevel:
		return t.Text
	case p.ByteLevel:
		return fromByteLevel(t.Text)
	case t.Normalized: // Such a token is matched with the space that the normalizer puts before it.
		t.Text = p.normalize(t.Text)
	}
	if b, ok := t.Byte(); ok {
		return string([]byte{b})
	}
	return strings.ReplaceAll(t.Text, hf.SpaceMark, " ")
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

// fromByteLevel decodes a byte-level token. As in Hugging Face's tokenizers, one with characters outside the alphabet
// is returned unchanged.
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
