package anthropic

import (
	"cmp"
	"net/http"
	"time"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/sdk"
)

const statusOverloaded = 529

var errorTypes = map[int]string{
	http.StatusUnauthorized:          "authentication_error",
	http.StatusForbidden:             "permission_error",
	http.StatusNotFound:              "not_found_error",
	http.StatusRequestEntityTooLarge: "request_too_large",
	http.StatusTooManyRequests:       "rate_limit_error",
	http.StatusInternalServerError:   "api_error",
	http.StatusServiceUnavailable:    "api_error",
	statusOverloaded:                 "overloaded_error",
}

// RateLimits is the dialect's format for rate-limit headers.
var RateLimits = wire.RateLimitDialect{
	Header: func(unit, figure string) string { return "Anthropic-Ratelimit-" + unit + "-" + figure },
	// The format drops the fraction, so this rounds up.
	Reset: func(d time.Duration) string { return time.Now().Add(d + time.Second - 1).UTC().Format(time.RFC3339) },
}

// Error is the dialect's [wire.ErrorDialect].
func Error(f *wire.Failure) (int, any) { return newError(f) }

func newError(f *wire.Failure) (int, errorReply) {
	status := f.Status
	if f.Cause.Kind == sdk.Overloaded {
		status = statusOverloaded
	}
	body := errorBody{Type: cmp.Or(errorTypes[status], "invalid_request_error"), Message: f.Cause.Message}
	if f.Cause.Param == "thread.previous_message_id" {
		// With this code, Anthropic's SDKs send the turn again with its whole history.
		body.Details.Code = "thread_not_found"
	}
	return status, errorReply{named("error"), body}
}
