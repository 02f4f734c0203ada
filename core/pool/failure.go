package pool

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// UnavailableError reports a model that failed to load or is waiting to be restarted.
type UnavailableError struct {
	Cause *sdk.Error
	// Summary gives the cause with no path, address or engine's words, for keys that are not admins.
	Summary string
	RetryAt time.Time
}

func (e *UnavailableError) Error() string { return e.Cause.Error() }
func (e *UnavailableError) Unwrap() error { return e.Cause }

// ErrShutdown is the error of requests that the server ends because it is shutting down.
var ErrShutdown error = &UnavailableError{Cause: sdk.Errorf(sdk.Unavailable, shuttingDown), Summary: shuttingDown}

const shuttingDown = "the server is shutting down"

var (
	errCrashed   = errors.New("its engine crashed")
	errAbandoned = errors.New("its load was ended, since it held up another model and no request waited for it")
	errStuck     = fmt.Errorf("its load was ended, since it kept requests waiting and had been silent for %v", stuckAfter)
)

// sourceError reports a source that is not on this machine and cannot be downloaded.
type sourceError struct{ error }

func (e sourceError) Unwrap() error { return e.error }

func (r *runner) unavailable(cause error, wait time.Duration) *UnavailableError {
	const format = "model %q is not available: %v"
	return &UnavailableError{sdk.Errorf(sdk.Unavailable, format, r.name, cause), fmt.Sprintf(format, r.name, summarize(cause)), time.Now().Add(wait)}
}

func summarize(cause error) string {
	for _, plain := range []error{ErrShutdown, errCrashed, errAbandoned, errStuck, errDeferred} {
		if errors.Is(cause, plain) {
			return plain.Error()
		}
	}
	if _, ok := errors.AsType[capacityError](cause); ok {
		return "the server has no room for it"
	}
	if _, ok := errors.AsType[sourceError](cause); ok {
		return "its files cannot be found or downloaded"
	}
	return "its engine could not load it"
}

const (
	maxBackoff = time.Minute
	// A load that failed after evicting other models is retried after firstEvictingBackoff, which doubles each time.
	firstEvictingBackoff, maxEvictingBackoff = time.Minute, 30 * time.Minute
)

// backoff is the wait after that many failures in a row: none, then 1 s, doubling.
func backoff(failures int) time.Duration { return exponential(time.Second, failures-1, maxBackoff) }

// exponential returns the nth of a series of waits that doubles from first up to most. It is 0 for n < 1.
func exponential(first time.Duration, n int, most time.Duration) time.Duration {
	if n < 1 {
		return 0
	}
	return min(first<<min(n-1, 10), most)
}

// Failure returns the error as the history stores it, with the full cause for admins. The cause cannot hold a client's
// text, because an engine that failed to load has seen no request.
func (e *UnavailableError) Failure() report.Failure {
	if _, cause, _ := strings.Cut(e.Error(), " is not available: "); !strings.HasSuffix(e.Summary, cause) {
		return report.Fault(e.Summary, cause)
	}
	return report.Failure(e.Summary)
}
