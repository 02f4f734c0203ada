package schema

import (
	"cmp"
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"github.com/tacho/tacho/plugins/internal/grammar/expr"
	"github.com/tacho/tacho/plugins/internal/grammar/nfa"
)

const (
	// Any integer of wholeDigits fits an int64. A float64 tells apart any numbers of exactDigits, so that
	// reading one cannot round it onto an exclusive bound.
	wholeDigits, exactDigits = 18, 15
	// maxModulus bounds the digits of a multipleOf, read without its point.
	maxModulus = 1000

	digits = "0123456789"
	// notWhole ends a numeral that is no integer.
	notWhole = `\.0*[1-9]\d*`
)

// bound is one end of a range of numbers. It has no Rat if that end is open.
type bound struct {
	*big.Rat
	exclusive bool
}

// The sides of a bound.
const below, above = -1, 1

func (b bound) admits(x *big.Rat, side int) bool {
	return b.Rat == nil || x.Cmp(b.Rat) == side || x.Cmp(b.Rat) == 0 && !b.exclusive
}

func (b bound) tighter(other bound, side int) bound {
	if other.Rat != nil && b.admits(other.Rat, side) {
		return other
	}
	return b
}

func (b bound) negated() bound {
	if b.Rat != nil {
		b.Rat = new(big.Rat).Neg(b.Rat)
	}
	return b
}

func (c conjunction) bounds() (lower, upper bound) {
	for _, n := range c {
		lower, upper = lower.tighter(n.lower, above), upper.tighter(n.upper, below)
	}
	return lower, upper
}

// decimal returns the digits before and after the point.
func decimal(x *big.Rat) (whole, decimals string) {
	places, _ := x.FloatPrec()
	whole, decimals, _ = strings.Cut(x.FloatString(places), ".")
	return whole, decimals
}

// modulus returns a step as m / 10^places, if that is small enough to enforce.
func modulus(step *big.Rat) (m, places int, ok bool) {
	whole, decimals := decimal(step)
	m, err := strconv.Atoi(whole + decimals)
	return m, len(decimals), err == nil && m <= maxModulus && len(decimals) < exactDigits
}

func (d *document) numbers(c conjunction, of kinds) *expr.Expr {
	lower, upper := c.bounds()
	var steps []*big.Rat
	for _, n := range c {
		if n.multipleOf != nil {
			steps = append(steps, n.multipleOf)
		}
	}
	b := d.b
	key := fmt.Sprint("number ", of, lower.Rat, lower.exclusive, upper.Rat, upper.exclusive, steps)
	return d.once(key, func() *expr.Expr {
		if lower.Rat == nil && upper.Rat == nil && steps == nil && (of == number || of == integer && d.strict) {
			return d.anyNumber(of == number)
		}
		magnitudes := d.magnitudes
		if d.arguments || !d.strict {
			magnitudes = d.freeMagnitudes
		}
		positive := magnitudes(lower.tighter(bound{new(big.Rat), false}, above), upper, steps, of)
		// Without -0.0, a model that wrote it would have to go on to another number.
		negativeZero := !d.strict && of == number && (lower.Rat == nil || lower.Sign() < 0)
		negative := magnitudes(upper.negated().tighter(bound{new(big.Rat), !negativeZero}, above), lower.negated(), steps, of)
		return b.Choice(positive, b.Sequence(b.Literal("-"), negative))
	})
}

// anyNumber matches any number, with a limit on digits so that a model cannot write them for ever. In a strict reply,
// the number fits an int64 or a float64.
func (n *notation) anyNumber(fractions bool) *expr.Expr {
	b, digit, longest, exponent := n.b, n.b.AnyOf(digits), wholeDigits, 2
	if n.arguments || !n.strict {
		longest, exponent = freeDigits, 3
	}
	whole := b.Sequence(b.Optional(b.Literal("-")), b.Choice(b.Literal("0"), b.Sequence(b.AnyOf(digits[1:]), b.Repeat(digit, 0, longest-1))))
	if !fractions {
		return whole
	}
	return b.Sequence(whole,
		b.Optional(b.Sequence(b.Literal("."), b.Repeat(digit, 1, longest))),
		b.Optional(b.Sequence(b.AnyOf("eE"), b.Optional(b.AnyOf("+-")), b.Repeat(digit, 1, exponent))))
}

// magnitudes matches the numbers in a range that begins at 0 or above, written with no sign or exponent.
func (c *Compiler) magnitudes(lower, upper bound, steps []*big.Rat, of kinds) *expr.Expr {
	if !upper.admits(lower.Rat, below) {
		return c.b.Choice()
	}
	texts := c.compared(lower, above)
	// A range that is far out, or narrow, needs more digits than usual.
	whole, decimals := decimal(lower.Rat)
	longest, places := max(wholeDigits, len(whole)+1), len(decimals)
	if upper.Rat != nil {
		texts = texts.And(c.b, c.compared(upper, below))
		topWhole, topDecimals := decimal(upper.Rat)
		longest, places = max(longest, min(len(topWhole), wholeDigits+2)), max(places, len(topDecimals))
	}
	precise := 0
	if of == fraction {
		texts = texts.And(c.b, c.regexp(`\d+`+notWhole))
	}
	if of != integer {
		precise = max(exactDigits, len(whole)+places+1)
	}
	texts = texts.And(c.b, c.numerals(longest, precise))
	for _, step := range steps {
		texts = texts.And(c.b, c.multiples(step))
	}
	return texts.Expr(c.b, expr.Unbounded, c.b.Char)
}

// numerals holds the well-formed numerals, of up to longest digits without a point and precise digits with one.
func (c *Compiler) numerals(longest, precise int) nfa.Automaton {
	type read struct {
		digits                     int
		zero, point, awaitsDecimal bool
	}
	return nfa.Machine(c.b, digits+".", read{}, func(r read, char rune) (read, bool) {
		switch {
		case char == '.':
			return read{digits: r.digits, point: true, awaitsDecimal: true}, r.digits > 0 && !r.point
		case r.point:
			return read{digits: r.digits + 1, point: true}, r.digits < precise
		}
		return read{digits: r.digits + 1, zero: r.digits == 0 && char == '0'}, !r.zero && r.digits < longest
	}, func(r read) bool { return r.digits > 0 && !r.awaitsDecimal })
}

// compared holds the numerals on one side of a bound.
func (c *Compiler) compared(limit bound, side int) nfa.Automaton {
	whole, decimals := decimal(limit.Rat)
	// at counts the digits read on this side of the point, and order compares them with the bound's.
	type read struct {
		at, order int
		point     bool
	}
	atPoint := func(r read) read {
		if r.point {
			return r
		}
		return read{order: cmp.Or(cmp.Compare(r.at, len(whole)), r.order), point: true}
	}
	return nfa.Machine(c.b, digits+".", read{}, func(r read, char rune) (read, bool) {
		switch {
		case char == '.':
			return atPoint(r), !r.point
		case !r.point && r.at >= len(whole):
			return read{at: len(whole) + 1}, true
		case !r.point:
			return read{at: r.at + 1, order: cmp.Or(r.order, cmp.Compare(char, rune(whole[r.at])))}, true
		case r.order == 0 && r.at < len(decimals):
			return read{r.at + 1, cmp.Compare(char, rune(decimals[r.at])), true}, true
		case r.order == 0 && char == '0':
			return r, true
		}
		return read{order: cmp.Or(r.order, above), point: true}, true
	}, func(r read) bool {
		if r = atPoint(r); r.order == 0 && r.at < len(decimals) {
			r.order = below
		}
		return r.order == side || r.order == 0 && !limit.exclusive
	})
}

// multiples holds the numerals that a step divides.
func (c *Compiler) multiples(step *big.Rat) nfa.Automaton {
	m, places, _ := modulus(step)
	type read struct {
		remainder, decimals int
		point               bool
	}
	return nfa.Machine(c.b, digits+".", read{}, func(r read, char rune) (read, bool) {
		switch {
		case char == '.':
			return read{remainder: r.remainder, point: true}, !r.point
		case r.point && r.decimals == places:
			return r, char == '0'
		case r.point:
			r.decimals++
		}
		r.remainder = (10*r.remainder + int(char-'0')) % m
		return r, true
	}, func(r read) bool {
		for range places - r.decimals {
			r.remainder = 10 * r.remainder % m
		}
		return r.remainder == 0
	})
}
