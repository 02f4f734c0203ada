package report

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/tacho/tacho/sdk"
)

// Failure says why a request failed. The history stores it, so it has only the server's own words and counts, and never
// an error's message, which may repeat what the client sent. Only admins may read what follows its first line.
type Failure string

// For returns the sentence that a key may read.
func (f Failure) For(admin bool) Failure {
	sentence, detail, found := strings.Cut(string(f), "\n")
	if admin && found {
		sentence += ": " + detail
	}
	return Failure(sentence)
}

// Fault is a failure whose detail only admins may read. Neither part may hold any of a client's text.
func Fault(sentence, detail string) Failure {
	const most = 400 // Each request to a broken model stores it again.
	if detail = strings.Join(strings.Fields(detail), " "); len(detail) > most {
		// A child's output has the cause at its end.
		detail = strings.ToValidUTF8(detail[:most/2]+" … "+detail[len(detail)-most/2:], "")
	}
	return Failure(strings.TrimSuffix(sentence+"\n"+detail, "\n"))
}

// failureError is an error that supplies its own [Failure].
type failureError interface {
	error
	Failure() Failure
}

func failureOf(r Record) Failure {
	if r.Err == nil {
		return ""
	}
	if d, ok := errors.AsType[failureError](r.Err); ok {
		return d.Failure()
	}
	if refusal, ok := errors.AsType[*Refusal](r.Err); ok && faults[refusal.Cause.Kind] == "" {
		return Failure(refusal.sentence(r.Model))
	}
	e := sdk.AsError(r.Err)
	switch {
	case errors.Is(r.Err, context.Canceled):
		return Failure(cmp.Or(PhraseIn(e.Message), "the client closed the connection"))
	case e.Kind == sdk.ContextLength:
		return overflow(e)
	case e.Kind == sdk.Crashed:
		return Fault(faults[e.Kind], "the log has its exit status and last output")
	case faults[e.Kind] != "":
		return Fault(faults[e.Kind], PhraseIn(e.Message))
	}
	if param := knownParam(e.Param); param != "" {
		return Failure(param + ": " + whyRefused(e, r.Model))
	}
	return Failure(whyRefused(e, r.Model))
}

// whyRefused gives the reason in an error that any key may read.
func whyRefused(err error, model string) string {
	if d, ok := errors.AsType[failureError](err); ok {
		return string(d.Failure().For(false))
	}
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal.sentence(model)
	}
	e, typed := errors.AsType[*sdk.Error](err)
	switch phrase := PhraseIn(err.Error()); {
	case phrase != "":
		return phrase
	case !typed:
		return "…"
	case e.Kind == sdk.Unsupported:
		return "the engine does not support it"
	}
	return "the engine refused it as invalid"
}

var faults = map[sdk.ErrorKind]string{
	sdk.Overloaded:  "the model's engine or upstream is overloaded",
	sdk.Unavailable: "the model's engine or upstream is not available",
	sdk.Crashed:     "the engine's process ended unexpectedly",
	sdk.Internal:    "the server, its engine or its upstream failed on this request",
}

// overflow leaves out the counts that an upstream did not give.
func overflow(e *sdk.Error) Failure {
	prompt, limit, atLeast := e.PromptTokens, e.ContextTokens, ""
	switch {
	case limit <= 0:
		return "the prompt does not fit in the model's context"
	case prompt <= 0:
		return Failure(fmt.Sprintf("the prompt is over the limit of %s tokens", grouped(limit)))
	case !strings.HasSuffix(e.Message, sdk.ContextLengthError(prompt, limit).Message):
		atLeast = "at least " // One that stopped counting early has words of its own.
	}
	return Failure(fmt.Sprintf("the prompt has %s%s tokens, and the limit is %s", atLeast, grouped(prompt), grouped(limit)))
}

// grouped writes 4096 as 4,096.
func grouped(n int) string {
	digits := strconv.Itoa(n)
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}
