package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/tacho/tacho/sdk"
)

// Own marks a string as the server's own, so that the history may keep it. Nothing that a client wrote may be one.
type Own string

// Refusal is an error in the server's own words. The history stores its format with its counts, its Param and its [Own]
// arguments. Every other argument is left out, so a new refusal cannot leak a client's text by mistake.
type Refusal struct {
	Cause  *sdk.Error
	format string
	args   []any
}

// Refuse returns a refusal. Neither the param nor the format may come from a client.
func Refuse(kind sdk.ErrorKind, param, format string, args ...any) *Refusal {
	return &Refusal{&sdk.Error{Kind: kind, Param: param, Message: fmt.Sprintf(format, args...)}, format, args}
}

func (r *Refusal) Error() string { return r.Cause.Error() }
func (r *Refusal) Unwrap() error { return r.Cause }

// redacted prints as "…" under any verb, in place of an argument.
type redacted struct{}

func (redacted) Format(w fmt.State, _ rune) { _, _ = io.WriteString(w, "…") }

// needlessRedactions removes the redactions without which a sentence reads as well.
var needlessRedactions = strings.NewReplacer(", not …", "", ": …", "", "the … engine", "the engine")

// sentence is the message for the history of a request to that model.
func (r *Refusal) sentence(model string) string {
	args := slices.Clone(r.args)
	for i, arg := range args {
		switch arg := arg.(type) {
		case int, Own:
		case string:
			if arg == "" || arg != model && arg != r.Cause.Param {
				args[i] = redacted{}
			}
		case error:
			args[i] = whyRefused(arg, model)
		default:
			args[i] = redacted{}
		}
	}
	return needlessRedactions.Replace(fmt.Sprintf(r.format, args...))
}
