package infer

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// templateError is a chat that the template with that source could not render.
type templateError struct {
	cause  *sdk.Error
	source string
}

func (e templateError) Error() string { return e.cause.Error() }
func (e templateError) Unwrap() error { return e.cause }

// raised matches the string literal with which a template begins an error message of its own.
var raised = regexp.MustCompile(`raise_exception\(\s*(?:"([^"\\\n]{1,200})|'([^'\\\n]{1,200}))`)

// Failure quotes only what stands in the template itself, since the rest of a message may be the client's.
func (e templateError) Failure() report.Failure {
	var words string
	for _, match := range raised.FindAllStringSubmatch(e.source, -1) {
		if literal := match[1] + match[2]; len(literal) > len(words) && strings.HasPrefix(e.cause.Message, literal) {
			words = literal
		}
	}
	switch words {
	case "":
		return report.Failure(cmp.Or(report.PhraseIn(e.cause.Message), "the chat template failed on these messages"))
	case e.cause.Message:
	default:
		words = strings.TrimRight(words, ": ") + "…"
	}
	return report.Failure("the chat template refused these messages: " + strings.ToValidUTF8(words, ""))
}
