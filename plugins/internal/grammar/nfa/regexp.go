package nfa

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode"

	"github.com/tacho/tacho/plugins/internal/grammar/expr"
)

const maxRegexpBytes = 32 << 10

// Regexp is the set of texts that a regular expression, in Go's syntax, matches whole.
func Regexp(b *expr.Builder, source string) (Automaton, error) {
	re, err := parse(b, source)
	if err != nil {
		return nil, err
	}
	return compile(b, re)
}

var (
	ignoresCase = regexp.MustCompile(`\(\?[a-zA-Z]*i`)
	wideRange   = regexp.MustCompile(`-(\\x\{|[^\x00-\x{7FF}])`)
)

func parse(b *expr.Builder, source string) (*syntax.Regexp, error) {
	if len(source) > maxRegexpBytes {
		return nil, fmt.Errorf("it has %d bytes, and the limit is %d", len(source), maxRegexpBytes)
	}
	// The parser cannot be interrupted. It copies a table for each \p, and folds a range's case a character at a time.
	b.Spend(len(source) + 1000*(strings.Count(source, `\p`)+strings.Count(source, `\P`)))
	if ignoresCase.MatchString(source) {
		b.Spend(50_000 * len(wideRange.FindAllStringIndex(source, -1)))
	}
	re, err := syntax.Parse(source, syntax.Perl)
	if e, ok := errors.AsType[*syntax.Error](err); ok {
		return nil, &syntax.Error{Code: e.Code, Expr: fmt.Sprintf("%.60s", e.Expr)}
	}
	return re, err
}

// size is about the number of instructions that an expression unrolls to.
func size(re *syntax.Regexp) int {
	n := 1
	if re.Op == syntax.OpLiteral {
		n = len(re.Rune)
	}
	for _, sub := range re.Sub {
		n += size(sub)
	}
	return n * max(re.Min, re.Max, 1)
}

// neighbour is a class of characters that assertions such as \b tell apart, with one example.
type neighbour struct {
	set     expr.Runes
	example rune
}

const edgeOfText = -1

func neighbours(program *syntax.Prog) []neighbour {
	for _, inst := range program.Inst {
		if inst.Op == syntax.InstEmptyWidth && syntax.EmptyOp(inst.Arg)&^(syntax.EmptyBeginText|syntax.EmptyEndText) != 0 {
			word := expr.Runes{'0', '9', 'A', 'Z', '_', '_', 'a', 'z'}
			newline := expr.Runes{'\n', '\n'}
			return []neighbour{{word, 'a'}, {newline, '\n'}, {word.Not().And(newline.Not()), ' '}}
		}
	}
	return []neighbour{{expr.AllRunes, ' '}}
}

func compile(b *expr.Builder, re *syntax.Regexp) (Automaton, error) {
	b.Spend(8 * size(re))
	program, err := syntax.Compile(re.Simplify())
	if err != nil {
		return nil, err
	}
	type place struct {
		pc       uint32
		previous rune
	}
	// reach visits the instructions that follow a place with no character between, given the next character.
	seen, round := make([]int, len(program.Inst)), 0
	reach := func(from place, next rune, visit func(*syntax.Inst)) {
		round++
		for stack := []uint32{from.pc}; len(stack) > 0; {
			pc := stack[len(stack)-1]
			if stack = stack[:len(stack)-1]; seen[pc] == round {
				continue
			}
			b.Spend(1)
			seen[pc] = round
			switch inst := &program.Inst[pc]; inst.Op {
			case syntax.InstFail:
			case syntax.InstAlt, syntax.InstAltMatch:
				stack = append(stack, inst.Out, inst.Arg)
			case syntax.InstCapture, syntax.InstNop:
				stack = append(stack, inst.Out)
			case syntax.InstEmptyWidth:
				if inst.MatchEmptyWidth(from.previous, next) {
					stack = append(stack, inst.Out)
				}
			default:
				visit(inst)
			}
		}
	}
	kinds := neighbours(program)
	return build(b, place{uint32(program.Start), edgeOfText}, func(from place, link func(expr.Runes, place)) (ends bool) {
		for _, next := range kinds {
			reach(from, next.example, func(inst *syntax.Inst) { link(runesOf(inst).And(next.set), place{inst.Out, next.example}) })
		}
		reach(from, edgeOfText, func(inst *syntax.Inst) { ends = ends || inst.Op == syntax.InstMatch })
		return ends
	}), nil
}

func runesOf(inst *syntax.Inst) expr.Runes {
	if len(inst.Rune) != 1 {
		return inst.Rune
	}
	first := inst.Rune[0]
	bounds := []rune{first, first}
	if syntax.Flags(inst.Arg)&syntax.FoldCase != 0 {
		for r := unicode.SimpleFold(first); r != first; r = unicode.SimpleFold(r) {
			bounds = append(bounds, r, r)
		}
	}
	return expr.NewRunes(bounds...)
}
