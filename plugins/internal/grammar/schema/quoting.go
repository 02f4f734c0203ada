package schema

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/tacho/tacho/plugins/internal/grammar/expr"
	"github.com/tacho/tacho/plugins/internal/grammar/nfa"
)

// quoting is a way to write a string: between two delimiters, with JSON's escapes or without any.
type quoting struct {
	mark    string
	escapes bool
}

// holds reports whether the text can be written.
func (q quoting) holds(text string) bool {
	return q.escapes || strings.Index(text+q.mark, q.mark) == len(text)
}

// quoted matches the texts of at most that many characters, as strings.
func (n *notation) quoted(texts nfa.Automaton, most int, bareQuotes bool) *expr.Expr {
	return n.inQuotes(func(q quoting) *expr.Expr {
		switch {
		case !q.escapes:
			return texts.And(n.b, nfa.Before(n.b, q.mark)).Expr(n.b, most, n.b.Char)
		case !n.arguments:
			return texts.Expr(n.b, most, func(set expr.Runes) *expr.Expr { return n.char(q, set) })
		}
		return n.lenientString(q, texts, most, bareQuotes)
	})
}

// quotedConstants matches any of the texts, as a string.
func (n *notation) quotedConstants(texts []string) *expr.Expr {
	return n.inQuotes(func(q quoting) *expr.Expr {
		held := slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return !q.holds(text) })
		return n.b.Spelled(held, func(text string) *expr.Expr { return n.spell(q, text) })
	})
}

func (n *notation) inQuotes(content func(quoting) *expr.Expr) *expr.Expr {
	var choices []*expr.Expr
	for _, q := range n.quotings {
		choices = append(choices, n.b.Sequence(n.b.Literal(q.mark), content(q), n.b.Literal(q.mark)))
	}
	return n.b.Choice(choices...)
}

// spell matches a piece of a string.
func (n *notation) spell(q quoting, text string) *expr.Expr {
	var parts []*expr.Expr
	for q.escapes {
		i := strings.IndexFunc(text, oftenEscaped.Has)
		if i < 0 {
			break
		}
		c, size := utf8.DecodeRuneInString(text[i:])
		parts, text = append(parts, n.b.Literal(text[:i]), n.char(q, expr.Runes{c, c})), text[i+size:]
	}
	return n.b.Sequence(append(parts, n.b.Literal(text))...)
}

var (
	controls = expr.Runes{0, 0x1F}
	// oftenEscaped holds the characters that some usual encoder escapes.
	oftenEscaped = expr.NewRunes(0, 0x1F, '"', '"', '&', '\'', '/', '/', '<', '<', '>', '>', '\\', '\\', 0x7F, utf8.MaxRune)
	hexDigits    = expr.Runes{'0', '9', 'A', 'F', 'a', 'f'}
)

// char matches a character of the set inside a string. If the set has all characters, every escape is allowed.
// Otherwise only those in oftenEscaped may be escaped, or a model that is denied the text it wants would write digits
// as escapes.
func (n *notation) char(q quoting, set expr.Runes) *expr.Expr {
	return n.once("char "+q.mark+string(set), func() *expr.Expr {
		mark, escaped := rune(q.mark[0]), set
		plain := set.And(expr.NewRunes(mark, mark, '\\', '\\').Not())
		if !n.arguments {
			plain = plain.And(controls.Not())
		}
		if !slices.Equal(set, expr.AllRunes) {
			escaped = set.And(oftenEscaped)
		}
		return n.b.Choice(n.b.Char(plain), n.escape(escaped))
	})
}

// escape matches the escapes of a set's characters. It admits surrogates only in pairs.
func (n *notation) escape(set expr.Runes) *expr.Expr {
	return n.once("escape "+string(set), func() *expr.Expr {
		b, letters := n.b, ""
		for i, c := range "\"\\/\b\f\n\r\t'" {
			if set.Has(c) && (c != '\'' || n.arguments) {
				letters += `"\/bfnrt'`[i : i+1]
			}
		}
		codes := []*expr.Expr{n.hex(set.And(expr.Runes{0, 0xFFFF}), 4)}
		for r := range slices.Chunk(set.And(expr.Runes{0x10000, utf8.MaxRune}), 2) {
			// A range is cut where its pairs stop sharing their second halves.
			for lo, hi := r[0], rune(0); lo <= r[1]; lo = hi + 1 {
				if hi = min(lo|0x3FF, r[1]); lo&0x3FF == 0 {
					hi = max(hi, (r[1]+1)&^0x3FF-1)
				}
				firstLo, secondLo := utf16.EncodeRune(lo)
				firstHi, secondHi := utf16.EncodeRune(hi)
				codes = append(codes, b.Sequence(n.hex(expr.Runes{firstLo, firstHi}, 4), b.Literal(`\u`), n.hex(expr.Runes{secondLo, secondHi}, 4)))
			}
		}
		escapes := b.Sequence(b.Literal("u"), b.Choice(codes...))
		if letters != "" {
			escapes = b.Choice(escapes, b.AnyOf(letters))
		}
		return b.Sequence(b.Literal(`\`), escapes)
	})
}

// hex matches the numbers of a set in that many hexadecimal digits.
func (n *notation) hex(set expr.Runes, width int) *expr.Expr {
	if width == 0 {
		return n.b.Literal("")
	}
	return n.once(fmt.Sprint("hex ", width, set), func() *expr.Expr {
		var rests []*expr.Expr
		leading, unit := map[*expr.Expr]string{}, rune(1)<<(4*(width-1))
		for digit := range rune(16) {
			part := set.And(expr.Runes{digit * unit, (digit+1)*unit - 1})
			if len(part) == 0 {
				continue
			}
			for i := range part {
				part[i] -= digit * unit
			}
			rest := n.hex(part, width-1)
			if leading[rest] == "" {
				rests = append(rests, rest)
			}
			leading[rest] += fmt.Sprintf("%x%[1]X", digit)
		}
		for i, rest := range rests {
			rests[i] = n.b.Sequence(n.b.AnyOf(leading[rest]), rest)
		}
		return n.b.Choice(rests...)
	})
}
