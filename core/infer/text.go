package infer

import (
	"golang.org/x/text/encoding/unicode"

	"github.com/tacho/tacho/sdk"
)

// textDecoder turns deltas into what a reader should see. It drops control tokens, and keeps half a
// character until the rest arrives; if the reply ends first, that half is never shown.
type textDecoder struct{ partial []byte }

func (d *textDecoder) decode(delta sdk.Delta) (string, []Token) {
	var tokens []Token
	rest := delta.Bytes
	for _, t := range delta.Tokens {
		n := min(max(t.Len, 0), len(rest))
		tokens = append(tokens, Token{t, rest[:n]})
		if !t.Control {
			d.partial = append(d.partial, rest[:n]...)
		}
		rest = rest[n:]
	}
	d.partial = append(d.partial, rest...)
	// Each invalid byte may become a three-byte U+FFFD.
	text := make([]byte, 3*len(d.partial))
	written, read, _ := unicode.UTF8.NewDecoder().Transform(text, d.partial, false)
	d.partial = d.partial[read:]
	return string(text[:written]), tokens
}
