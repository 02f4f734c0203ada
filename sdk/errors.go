package sdk

import (
	"errors"
	"fmt"
)

// ErrorKind is the closed set of failures. Each API maps it to its own status and error type.
type ErrorKind int

// The kinds of failure.
const (
	// Internal is a fault of the engine, and the kind of any error that is not an [*Error].
	Internal ErrorKind = iota
	// Invalid is a request, or a model, that is wrong as it stands.
	Invalid
	// ContextLength is a prompt that does not fit. Use [ContextLengthError].
	ContextLength
	// Unsupported is a valid request, or model, that this engine cannot serve.
	Unsupported
	// Overloaded means that the queue is full. The request may be sent again.
	Overloaded
	// Unavailable means that the model cannot serve now. The request may be sent again.
	Unavailable
	// Crashed means that the engine's process was lost. Engines do not return it.
	Crashed
)

// Error is a failure whose kind survives the process boundary. Its message reaches the client, though a key
// that is not an admin sees only those of Invalid, ContextLength and Unsupported.
type Error struct {
	Kind    ErrorKind
	Message string
	// Param names the request key at fault, if there is one.
	Param string
	// PromptTokens and ContextTokens go with ContextLength.
	PromptTokens, ContextTokens int
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an [*Error] of that kind.
func Errorf(kind ErrorKind, format string, args ...any) *Error {
	return &Error{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// ContextLengthError refuses a prompt that is too long. Clients recognise its wording, and shorten the prompt.
func ContextLengthError(prompt, context int) *Error {
	e := Errorf(ContextLength,
		"prompt is too long: %d tokens > %d maximum. This model's maximum context length is %d tokens.",
		prompt, context, context)
	e.PromptTokens, e.ContextTokens = prompt, context
	return e
}

// AsError gives a non-nil err its kind: that of the [*Error] it wraps, or Internal.
// The message is err's whole text.
func AsError(err error) *Error {
	var typed Error
	if e, ok := errors.AsType[*Error](err); ok {
		typed = *e
	}
	typed.Message = err.Error()
	return &typed
}
