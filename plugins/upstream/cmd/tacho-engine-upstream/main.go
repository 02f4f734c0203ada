// Command tacho-engine-upstream is the engine that passes requests on to other inference servers. Tacho starts it.
package main

import (
	"github.com/tacho/tacho/plugins/upstream/internal/child"
	"github.com/tacho/tacho/plugins/upstream/internal/engine"
	"github.com/tacho/tacho/sdk"
)

func main() {
	child.KeepIfAsked()
	sdk.Serve(engine.Plugin())
}
