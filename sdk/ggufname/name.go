// Package ggufname tells by names and sizes which GGUF file is the model, its projector or its MTP head. The server
// does that in a repository's listing and the ggml engine in a folder, and both must choose the same file. Start at
// [List].
//
// It is not public API, and may change in any release. It is outside internal/ only because both of them use it.
package ggufname

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	typePattern  = regexp.MustCompile(`(?:^|_)([IT]?Q\d(?:_[A-Z\d]{1,3})*|(?:BF|FP?)(?:16|32)|(?:MX|NV)FP4(?:_MOE)?)(?:_|$)`)
	splitPattern = regexp.MustCompile(`^(.*)-\d{5}(-of-(\d{5})\.gguf)$`)
	digits       = regexp.MustCompile(`\d+`)
	shortFloats  = strings.NewReplacer("FP16", "F16", "FP32", "F32")
	separators   = strings.NewReplacer(".", "-", "/", "-")
)

// Is reports whether a name is that of a GGUF file.
func Is(name string) bool { return strings.EqualFold(path.Ext(name), ".gguf") }

// Parts names every part of the file that a name belongs to, in order.
func Parts(name string) []string {
	m := splitPattern.FindStringSubmatch(name)
	if m == nil {
		return []string{name}
	}
	count, _ := strconv.Atoi(m[3]) // five digits
	parts := make([]string, max(count, 1))
	for i := range parts {
		parts[i] = fmt.Sprintf("%s-%05d%s", m[1], i+1, m[2])
	}
	return parts
}

// First is the first of a name's [Parts].
func First(name string) string {
	if m := splitPattern.FindStringSubmatch(name); m != nil {
		return m[1] + "-00001" + m[2]
	}
	return name
}

// Type returns the last weight type that a path spells, or "". FP16 and FP32 are spelled as ggml does.
func Type(name string) string {
	words := strings.FieldsFunc(strings.ToUpper(name), func(r rune) bool { return strings.ContainsRune("-./", r) })
	for i, word := range slices.Backward(words) {
		m := typePattern.FindStringSubmatch(word)
		switch {
		case m == nil:
		case i > 0 && words[i-1] == "UD": // a publisher's own mix, which may sit beside the plain type
			return "UD-" + m[1]
		default:
			return shortFloats.Replace(m[1])
		}
	}
	return ""
}

// bits is the number in a type's name, or 0.
func bits(weightType string) int {
	n, _ := strconv.Atoi(digits.FindString(weightType))
	return n
}

// Stem is a path without its part number and extension.
func Stem(name string) string {
	if m := splitPattern.FindStringSubmatch(name); m != nil {
		return m[1]
	}
	return strings.TrimSuffix(name, path.Ext(name))
}

// spelled is a path's [Stem] in upper case, with a dash for each separator.
func spelled(name string) string { return dashed(Stem(name)) }

func dashed(text string) string { return separators.Replace(strings.ToUpper(text)) }

// words cuts a name at everything but letters and digits.
func words(name string) []string {
	return strings.FieldsFunc(strings.ToUpper(name), func(r rune) bool { return strings.ContainsRune("-._/ ", r) })
}
