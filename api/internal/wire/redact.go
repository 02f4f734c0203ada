package wire

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/sdk"
)

// failure classifies an error for the caller. The message of a fault in the server, an engine or an upstream may hold
// paths, addresses and a child process's output, so a key that is not an admin gets a fixed message instead.
func (e *Exchange) failure(err error) *Failure {
	f := *classify(err)
	if !e.Caller.Admin && !f.public && f.Status >= http.StatusInternalServerError {
		f.Cause = &sdk.Error{Kind: f.Cause.Kind, Message: fmt.Sprintf("%s (request id %s)", redactedMessage(err, &f), e.ID)}
	}
	return &f
}

func redactedMessage(err error, f *Failure) string {
	if unavailable, ok := errors.AsType[*pool.UnavailableError](err); ok {
		return unavailable.Summary
	}
	switch {
	case f.Code == historyUnavailable:
		return "the history is not available"
	case f.Cause.Kind == sdk.Overloaded:
		return "the model's queue is full; try again shortly"
	case f.Cause.Kind == sdk.Unavailable:
		return "the model's engine or upstream is not available"
	case f.Cause.Kind == sdk.Crashed:
		return "the engine's process ended unexpectedly"
	}
	return "the server, its engine or its upstream failed on this request"
}
