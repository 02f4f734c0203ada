package pool

import (
	"errors"
	"fmt"
	"time"

	"github.com/tacho/tacho/sdk"
)

// UnavailableError is a model that failed to load, or waits to be restarted.
type UnavailableError struct {
	Cause *sdk.Error
	// Summary gives the cause with no path, address or engine's words, for keys that are not admins.
	Summary string
	RetryAt time.Time
}

func (e *UnavailableError) Error() string { return e.Cause.Error() }
func (e *UnavailableError) Unwrap() error { return e.Cause }

// ErrShutdown ends the requests that the server can wait for no longer.
var ErrShutdown error = &UnavailableError{Cause: sdk.Errorf(sdk.Unavailable, shuttingDown), Summary: shuttingDown}

const shuttingDown = "the server is shutting down"

var (
	errCrashed   = errors.New("its engine crashed")
	errAbandoned = errors.New("its load was ended, since it held up another model and no request waited for it")
	errStuck     = fmt.Errorf("its load was ended, since it kept requests waiting and had been silent for %v", stuckAfter)
)

// sourceError is a source that is not on this machine, and cannot be brought there.
type sourceError struct{ error }

func (e sourceError) Unwrap() error { return e.error }

func (r *runner) unavailable(cause error, wait time.Duration) *UnavailableError {
	const format = "model %q is not available: %v"
	return &UnavailableError{sdk.Errorf(sdk.Unavailable, format, r.name, cause), fmt.Sprintf(format, r.name, summarize(cause)), time.Now().Add(wait)}
}

func summarize(cause error) string {
	for _, plain := range []error{ErrShutdown, errCrashed, errAbandoned, errStuck, errPutOff} {
		if errors.Is(cause, plain) {
			return plain.Error()
		}
	}
	if _, ok := errors.AsType[noRoomError](cause); ok {
		return "the server has no room for it"
	}
	if _, ok := errors.AsType[sourceError](cause); ok {
		return "its files cannot be found or downloaded"
	}
	return "its engine could not load it"
}

const (
	maxBackoff = time.Minute
	// A load that has cost other models their place is tried again after firstCostlyBackoff, doubling.
	firstCostlyBackoff, maxCostlyBackoff = time.Minute, 30 * time.Minute
)

// backoff is the wait after that many failures in a row: none, then 1 s, doubling.
func backoff(failures int) time.Duration { return doubled(time.Second, failures-1, maxBackoff) }

// doubled is the nth of waits that begin with first, and 0 before those.
func doubled(first time.Duration, n int, most time.Duration) time.Duration {
	if n < 1 {
		return 0
	}
	return min(first<<min(n-1, 10), most)
}
