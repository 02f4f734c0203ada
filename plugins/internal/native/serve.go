package native

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/tacho/tacho/sdk"
)

// Serve is [sdk.Serve] for an engine that ignores SIGTERM, so that only the server ends it. A service manager may
// signal all of a service's processes, and the server needs its engines to finish the running requests and to save
// their caches.
func Serve(plugin sdk.Plugin) {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM) // Unlike Ignore, this is not passed on to children.
	sdk.Serve(plugin)
}
