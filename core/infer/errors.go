package infer

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// LimitError refuses or stops a request for one of its key's limits. Any key may read its message.
// A full queue has the kind Overloaded, and the others wrap [report.ErrRateLimited].
type LimitError struct {
	// RetryAfter is 0 if sending the request again would not help.
	RetryAfter time.Duration

	kind sdk.ErrorKind
	why  string
}

func (e *LimitError) Error() string {
	if e.RetryAfter == 0 {
		return e.why
	}
	// Codex reads the wait from these words when they end a stream.
	return fmt.Sprintf("%s; try again in %.0f s", e.why, math.Ceil(e.RetryAfter.Seconds()))
}

func (e *LimitError) Unwrap() []error {
	cause := &sdk.Error{Kind: e.kind, Message: e.why}
	if e.kind == sdk.Overloaded {
		return []error{cause}
	}
	return []error{cause, report.ErrRateLimited}
}

// Failure is the text that the history stores.
func (e *LimitError) Failure() report.Failure { return report.Failure(e.why) }

// CancelledError is the error of a request that [Service.Cancel] has ended.
type CancelledError struct{ byAdmin bool }

func (e *CancelledError) Error() string {
	if e.byAdmin {
		return "the request was cancelled by an admin"
	}
	return "the request was cancelled by a caller with the same key"
}

func (e *CancelledError) Unwrap() error { return context.Canceled }

// Failure is the text that the history stores.
func (e *CancelledError) Failure() report.Failure { return report.Failure(e.Error()) }
