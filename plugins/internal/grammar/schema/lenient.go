package schema

import (
	"github.com/tacho/tacho/plugins/internal/grammar/expr"
	"github.com/tacho/tacho/plugins/internal/grammar/nfa"
)

// Strings in a tool call may be malformed JSON that core/parse repairs: a backslash that begins no escape stands for
// itself, and so may a quote that cannot be the string's end. These modes track what follows either. They must agree
// with how core/parse repairs a string.
const (
	ordinary = iota
	afterBackslash
	afterQuote
	afterQuoteAndSpace
	// afterQuoteAndParenthesis is where a call in Python's syntax could end.
	afterQuoteAndParenthesis
	// afterU is followed by a mode for each of three hexadecimal digits. A fourth would make an escape.
	afterU
)

var (
	beginsNoEscape = runesOf(`"'/\bfnrtu`).Not()
	whiteSpace     = runesOf(" \t\r\n")
	// special has the characters that, in each mode, would end the string or lead to another mode.
	special = map[int]expr.Runes{
		afterQuote:               runesOf(",:}]<`) \t\r\n"),
		afterQuoteAndSpace:       runesOf(",:}]<`) \t\r\n\"'"),
		afterQuoteAndParenthesis: runesOf(",]< \t\r\n"),
	}
)

func runesOf(text string) expr.Runes {
	var ranges []rune
	for _, c := range text {
		ranges = append(ranges, c, c)
	}
	return expr.NewRunes(ranges...)
}

// lenientString matches the inside of a string in a tool call. bareQuotes allows quotes without their backslashes.
func (n *notation) lenientString(q quoting, texts nfa.Automaton, most int, bareQuotes bool) *expr.Expr {
	modes := func(mode int, link func(expr.Runes, int)) (ends bool) {
		switch mode {
		case afterBackslash:
			link(beginsNoEscape, ordinary)
			link(runesOf("u"), afterU)
			return false
		case ordinary:
			link(expr.AllRunes, ordinary)
		case afterQuote, afterQuoteAndSpace:
			link(expr.AllRunes, ordinary)
			link(whiteSpace, afterQuoteAndSpace)
			link(runesOf(")"), afterQuoteAndParenthesis)
		case afterQuoteAndParenthesis:
			link(expr.AllRunes, ordinary)
			link(whiteSpace, mode)
		default:
			if link(hexDigits.Not(), ordinary); mode < afterU+3 {
				link(hexDigits, mode+1)
			}
		}
		if link(runesOf(`\`), afterBackslash); bareQuotes && mode != afterQuoteAndSpace {
			link(runesOf(q.mark), afterQuote)
		}
		return mode != afterQuoteAndSpace
	}
	return texts.ExprWith(n.b, modes, most, func(set expr.Runes, from, to int) *expr.Expr {
		switch {
		case from == afterBackslash || to != ordinary:
			return n.b.Char(set)
		case special[from] != nil:
			return n.b.Choice(n.b.Char(set.And(special[from].Not()).And(runesOf(q.mark+`\`).Not())), n.escape(set))
		}
		return n.char(q, set)
	})
}
