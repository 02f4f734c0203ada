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

// Refusal is an error in the server's words. The history keeps its format with its counts, its Param and what is [Own].
// It leaves out every other argument, so a new refusal cannot leak by mistake.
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

// gap stands for an argument, under any verb.
type gap struct{}

func (gap) Format(w fmt.State, _ rune) { _, _ = io.WriteString(w, "…") }

// needlessGaps are those without which a sentence reads as well.
var needlessGaps = strings.NewReplacer(", not …", "", ": …", "", "the … engine", "the engine")

// sentence is the message for the history of a request to that model.
func (r *Refusal) sentence(model string) string {
	args := slices.Clone(r.args)
	for i, arg := range args {
		switch arg := arg.(type) {
		case int, Own:
		case string:
			if arg == "" || arg != model && arg != r.Cause.Param {
				args[i] = gap{}
			}
		case error:
			args[i] = whyRefused(arg, model)
		default:
			args[i] = gap{}
		}
	}
	return needlessGaps.Replace(fmt.Sprintf(r.format, args...))
}
