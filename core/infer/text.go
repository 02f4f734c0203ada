package infer

import (
	"golang.org/x/text/encoding/unicode"

	"github.com/tacho/tacho/sdk"
)

// textDecoder keeps half a character until the rest arrives. If the reply ends first, that half is never shown.
type textDecoder struct{ partial []byte }

func (d *textDecoder) decode(data []byte) string {
	d.partial = append(d.partial, data...)
	// Each invalid byte may become a three-byte U+FFFD.
	text := make([]byte, 3*len(d.partial))
	written, read, _ := unicode.UTF8.NewDecoder().Transform(text, d.partial, false)
	d.partial = d.partial[read:]
	return string(text[:written])
}

// splitTokens divides a delta's bytes among its tokens. rest has the bytes that belong to no token.
func splitTokens(delta sdk.Delta) (tokens []Token, rest []byte) {
	rest = delta.Bytes
	for _, t := range delta.Tokens {
		n := min(max(t.Len, 0), len(rest))
		tokens, rest = append(tokens, Token{t, rest[:n]}), rest[n:]
	}
	return tokens, rest
}
