package schema

import (
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"github.com/tacho/tacho/plugins/internal/grammar/expr"
	"github.com/tacho/tacho/plugins/internal/grammar/nfa"
)

// In a tool call, or without strict, a number may be written in any form, since cutting 1e-7 short would turn it into
// 1.

const (
	// freeDigits admits a 256-bit integer.
	freeDigits = 80
	// maxExponent keeps a number within a float64.
	maxExponent = 307
)

// decimalIntegers says that an integer may be written as 5.0, which a typed client could fail to read.
func (s style) decimalIntegers() bool { return s.arguments && !s.strict }

// spellings returns the usual ways to write one of the schema's numbers.
func (d *document) spellings(v *value) []string {
	x := d.number(v)
	whole, decimals := decimal(x)
	if decimals != "" {
		exponent, mantissa := scientific(new(big.Rat).Abs(x))
		first, rest := decimal(mantissa.Mul(mantissa, big.NewRat(int64(x.Sign()), 1)))
		short, plain := strings.TrimSuffix(first+"."+rest, "."), whole+"."+decimals
		if exponent >= 0 {
			return []string{v.text, plain, plain + "0"}
		}
		return []string{v.text, plain, plain + "0", fmt.Sprintf("%se%d", short, exponent), fmt.Sprintf("%se%03d", short, exponent)}
	}
	if d.decimalIntegers() {
		return []string{v.text, whole, whole + ".0"}
	}
	return []string{v.text, whole}
}

// scientific returns a number above 0 as a power of ten and a mantissa from 1 up to 10.
func scientific(x *big.Rat) (exponent int, mantissa *big.Rat) {
	whole, decimals := decimal(x)
	if exponent = len(whole) - 1; whole == "0" {
		exponent = len(strings.TrimLeft(decimals, "0")) - len(decimals) - 1
	}
	scale, _ := new(big.Rat).SetString("1e" + strconv.Itoa(-exponent))
	return exponent, scale.Mul(scale, x)
}

// freeMagnitudes matches the numbers in a range that begins at 0 or above, written with no sign.
func (n *notation) freeMagnitudes(lower, upper bound, steps []*big.Rat, of kinds) *expr.Expr {
	if !upper.admits(lower.Rat, below) {
		return n.b.Choice()
	}
	var point string
	switch {
	case of == number:
		point = `(\.\d+)?`
	case of == fraction:
		point = notWhole
	case n.decimalIntegers():
		point = `(\.0+)?`
	}
	plain := n.between(`(0|[1-9]\d*)`+point, lower, upper, steps)
	if of == integer && n.strict || of == fraction || steps != nil || upper.Rat != nil && upper.Sign() == 0 {
		return plain
	}

	// Only at the first and the last exponent does the range say anything of the mantissa.
	first, last := -maxExponent, maxExponent
	var least, most bound
	if lower.Sign() > 0 {
		first, least.Rat = scientific(lower.Rat)
	}
	if of == integer && first < 0 {
		first, least.Rat = 0, nil
	}
	if upper.Rat != nil {
		last, most.Rat = scientific(upper.Rat)
	}
	least.exclusive, most.exclusive = lower.exclusive, upper.exclusive
	part := func(least, most bound, first, last int) *expr.Expr {
		return n.b.Sequence(n.between(`[1-9]`+point, least, most, nil), n.exponents(first, last))
	}
	if first >= last {
		return n.b.Choice(plain, part(least, most, first, last))
	}
	return n.b.Choice(plain, part(least, bound{}, first, first), part(bound{}, bound{}, first+1, last-1), part(bound{}, most, last, last))
}

// exponents matches an e and a whole number of a range.
func (n *notation) exponents(first, last int) *expr.Expr {
	b := n.b
	unsigned := func(least, most int) *expr.Expr {
		if most < least {
			return b.Choice()
		}
		numbers := n.between(`0|[1-9]\d*`, bound{Rat: big.NewRat(int64(least), 1)}, bound{Rat: big.NewRat(int64(most), 1)}, nil)
		return b.Sequence(b.Optional(b.Literal("0")), numbers)
	}
	return n.once(fmt.Sprint("exponents ", first, last), func() *expr.Expr {
		return b.Sequence(b.AnyOf("eE"), b.Choice(
			b.Sequence(b.Optional(b.Literal("+")), unsigned(max(first, 0), last)),
			b.Sequence(b.Literal("-"), unsigned(max(-last, 1), -first))))
	})
}

// between matches the numerals of a form that lie in a range, and that the steps divide.
func (n *notation) between(form string, lower, upper bound, steps []*big.Rat) *expr.Expr {
	key := fmt.Sprint("between ", form, lower.Rat, lower.exclusive, upper.Rat, upper.exclusive, steps)
	return n.once(key, func() *expr.Expr {
		texts, longest := n.regexp(form), freeDigits
		for i, limit := range []bound{lower, upper} {
			if limit.Rat != nil {
				whole, decimals := decimal(limit.Rat)
				texts, longest = texts.And(n.b, n.compared(limit, []int{above, below}[i])), max(longest, len(whole)+len(decimals)+2)
			}
		}
		for _, step := range steps {
			texts = texts.And(n.b, n.multiples(step))
		}
		return texts.Expr(n.b, longest, n.b.Char)
	})
}

// regexp returns the set of one of the package's own expressions.
func (c *Compiler) regexp(source string) nfa.Automaton {
	if c.regexps[source] == nil {
		c.regexps[source], _ = nfa.Regexp(c.b, source)
	}
	return c.regexps[source]
}
