package native

import (
	"context"
	"os"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/sdk"
)

// exitDelay is how long the errors of an engine that has lost its device have to reach the server.
const exitDelay = time.Second

// alive is cancelled when this process can no longer compute.
var alive, abort = context.WithCancelCause(context.Background())

// Abort fails every request with the cause, and then ends the process so that the server starts another. A device that
// has failed works again only in a new process. A backend calls it on [sched.ErrDeviceLost].
func Abort(cause error) {
	hclog.Default().Error("the engine cannot go on, and ends", "cause", cause)
	abort(sdk.Errorf(sdk.Unavailable, "%v", cause))
	time.AfterFunc(exitDelay, func() { os.Exit(1) })
}

// UnlessAborted returns the result of call or, if [Abort] is called first, its cause. The call may then be stuck for good.
func UnlessAborted[T any](call func() (T, error)) (none T, _ error) {
	var (
		value T
		done  = make(chan error, 1)
	)
	go func() {
		var err error
		value, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-alive.Done():
		return none, context.Cause(alive)
	}
}
