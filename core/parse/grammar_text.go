package parse

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// anySpace stands for any run of white space, in a text that is to be avoided.
const anySpace = "\x00"

// textWithout writes a rule for any text that holds none of the avoided ones. GBNF cannot say "not", so it is an
// automaton. A state is what remains of each avoided text that may have begun.
func (g *grammar) textWithout(rule string, avoided ...string) {
	states, names := [][]string{nil}, map[string]string{"": rule}
	for ; len(states) > 0; states = states[1:] {
		live := slices.Concat(states[0], avoided)
		var choices []string
		listed := nextRunes(live)
		for _, c := range listed {
			next := advance(live, c)
			if slices.Contains(next, "") {
				continue
			}
			key := strings.Join(next, "\x01")
			if names[key] == "" {
				names[key], states = fmt.Sprint(rule, "-", len(names)), append(states, next)
			}
			choices = append(choices, quote(string(c))+" "+names[key])
		}
		g.define(names[strings.Join(states[0], "\x01")], either(append(choices, "[^"+classOf(listed)+"] "+rule)...)+"?")
	}
}

func nextRunes(texts []string) (runes []rune) {
	for _, text := range texts {
		rest, spaced := strings.CutPrefix(text, anySpace)
		if spaced {
			runes = append(runes, []rune(blanks)...)
		}
		c, _ := utf8.DecodeRuneInString(rest)
		runes = append(runes, c)
	}
	slices.Sort(runes)
	return slices.Compact(runes)
}

func advance(texts []string, c rune) (next []string) {
	for _, text := range texts {
		rest, spaced := strings.CutPrefix(text, anySpace)
		if rest, found := strings.CutPrefix(rest, string(c)); found {
			next = append(next, rest)
		} else if spaced && strings.ContainsRune(blanks, c) {
			next = append(next, text)
		}
	}
	slices.Sort(next)
	return slices.Compact(next)
}

// notInWords returns the characters that an undeclared key may not contain.
func (g *grammar) notInWords() []rune {
	return append([]rune(`<>"=/(),]`+blanks), nextRunes(g.format.tags.middle[:1])...)
}

// wordBesides returns the name of a rule for any word except the given ones, which must be sorted. Equal suffixes share
// a rule, across tools too.
func (g *grammar) wordBesides(words []string) string {
	key := strings.Join(words, "\x00")
	if name, found := g.words[key]; found {
		return name
	}
	name := fmt.Sprint("word-", len(g.words))
	g.words[key] = name
	var choices []string
	if words[0] != "" {
		choices = append(choices, `""`)
	}
	listed := g.notInWords()
	for _, c := range nextRunes(slices.DeleteFunc(slices.Clone(words), blank)) {
		if slices.Contains(listed, c) {
			continue
		}
		var rests []string
		for _, word := range words {
			if rest, found := strings.CutPrefix(word, string(c)); found {
				rests = append(rests, rest)
			}
		}
		listed, choices = append(listed, c), append(choices, quote(string(c))+" "+g.wordBesides(rests))
	}
	choices = append(choices, "[^"+classOf(listed)+"] word")
	g.define(name, either(choices...))
	return name
}
