package native

import (
	"context"
	"os"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/sdk"
)

// lastWords is how long the errors of a lost engine have to reach the server.
const lastWords = time.Second

// alive ends when this process can compute no more.
var alive, lose = context.WithCancelCause(context.Background())

// Lose gives the cause to every request and ends the process, so that the server starts another: a device
// that has failed works again only in a new one. A backend calls it on [sched.ErrDeviceLost].
func Lose(cause error) {
	hclog.Default().Error("the engine cannot go on, and ends", "cause", cause)
	lose(sdk.Errorf(sdk.Unavailable, "%v", cause))
	time.AfterFunc(lastWords, func() { os.Exit(1) })
}

// UnlessLost returns what the call does, or the cause of a [Lose] that may have left it stuck.
func UnlessLost[T any](call func() (T, error)) (none T, _ error) {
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
