package bounded

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

// maxBrackets protects the parser, which recurses on each level.
const maxBrackets = 100

// maxFreeText is the longest literal text that is not charged as output. The limit on steps bounds the shorter ones.
const maxFreeText = 128

var (
	tagOpen      = regexp.MustCompile(`\{[{%#]`)
	rawEnd       = regexp.MustCompile(`\{%[-+\s]*endraw[-+\s]*%\}`)
	keywordName  = regexp.MustCompile(`^\s*([\pL_]*)([^(]*)`)
	recursiveFor = regexp.MustCompile(`\brecursive\b`)
)

// instrument rewrites a template so that each loop pass, macro call, assignment and output charges a [budget]. It
// leaves syntax errors for the library's parser to report.
func instrument(source string) (string, error) {
	var (
		out    strings.Builder
		macros []string
	)
	for {
		at := tagOpen.FindStringIndex(source)
		if at == nil {
			return out.String() + source, nil
		}
		out.WriteString(chargeText(source[:at[0]]))
		source = source[at[0]:]
		t, err := scanTag(source)
		if err != nil {
			return "", err
		}
		if t.close == "" {
			return out.String() + source, nil
		}
		source = source[len(t.open)+len(t.body)+len(t.close):]

		if t.open[1] != '#' {
			t.body = redirectBuiltins(t.body)
		}
		verbatim := 0
		switch t.open[1] {
		case '{':
			t.body = " __print((" + t.body + ")) "
		case '%':
			words := keywordName.FindStringSubmatch(t.body)
			switch keyword := words[1]; {
			case keyword == "call", keyword == "for" && recursiveFor.MatchString(t.body):
				t.body += " %}{% if __enter() %}{% endif "
			case keyword == "for":
				t.body += " %}{% if __step() %}{% endif "
			case keyword == "set":
				if target, value, ok := strings.Cut(t.body, "="); ok {
					t.body = target + "= __keep((" + value + ")) "
				}
			case keyword == "macro":
				macros = append(macros, strings.TrimSpace(words[2]))
			case keyword == "endmacro" && len(macros) > 0:
				// Wrapping the macro, rather than its body, also catches recursion in a default argument.
				t.body += fmt.Sprintf(" %%}{%% set %[1]s = __guard(%[1]s) ", macros[len(macros)-1])
				macros = macros[:len(macros)-1]
			case strings.TrimSpace(t.body) == "raw":
				if end := rawEnd.FindStringIndex(source); end != nil {
					verbatim = end[1]
				}
			}
		}
		out.WriteString(t.open + t.body + t.close + source[:verbatim])
		source = source[verbatim:]
	}
}

// chargeText makes a long literal text count as output. The call goes after the text's leading white space,
// which the tag before it may trim.
func chargeText(text string) string {
	start := strings.IndexFunc(text, func(r rune) bool { return r > ' ' && !unicode.IsSpace(r) })
	if len(text) <= maxFreeText || start < 0 {
		return text
	}
	return fmt.Sprintf("%s{{ __text(%d) }}%s", text[:start], len(text), text[start:])
}

// tag is an expression, statement or comment. Its delimiters include their whitespace control.
type tag struct{ open, body, close string }

// scanTag reads the tag that s begins with. It returns the zero tag if the tag is not closed.
func scanTag(s string) (tag, error) {
	closer := map[byte]string{'{': "}}", '%': "%}", '#': "#}"}[s[1]]
	start := 2
	if len(s) > start && isTrimFlag(s[start]) {
		start++
	}
	depth := 0
	var quote byte
	for i := start; i < len(s); i++ {
		switch c := s[i]; {
		case quote != 0 && c == '\\':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case depth == 0 && strings.HasPrefix(s[i:], closer):
			end := i
			if end > start && isTrimFlag(s[end-1]) {
				end--
			}
			return tag{s[:start], s[start:end], s[end : i+2]}, nil
		case s[1] == '#':
		case c == '\'' || c == '"':
			quote = c
		case c == '(' || c == '[' || c == '{':
			depth++
			if depth > maxBrackets {
				return tag{}, fmt.Errorf("brackets are nested more than %d levels deep", maxBrackets)
			}
		case c == ')' || c == ']' || c == '}':
			depth--
		}
	}
	return tag{}, nil
}

func isTrimFlag(c byte) bool { return c == '-' || c == '+' }
