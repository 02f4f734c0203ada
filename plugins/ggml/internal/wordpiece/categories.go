package wordpiece

import (
	"unicode"

	"golang.org/x/text/unicode/rangetable"
)

// Hugging Face's tokenizers take their categories from Unicode 8, and decompose by Unicode 9. So newer characters
// are in no category here, and the few that have moved since are named.
var unicode8, unicode9 = rangetable.Assigned("8.0.0"), rangetable.Assigned("9.0.0")

func isControl(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Co) && unicode.Is(unicode8, r)
}

func isPunctuation(r rune) bool {
	return r == 0x166D || r == 0x111C9 || unicode.IsPunct(r) && unicode.Is(unicode8, r)
}

func isAccent(r rune) bool {
	switch r {
	case 0x1734, 0x1171E:
		return true
	case 0x1885, 0x1886, 0xA9BD, 0x111C9:
		return false
	}
	return unicode.Is(unicode.Mn, r) && unicode.Is(unicode8, r)
}
