// Package engine is the ggml engine: libllama, in process, under the shared scheduler.
package engine

import (
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

// Plugin describes the engine.
func Plugin() sdk.Plugin {
	return sdk.Plugin{
		Name: "ggml", Version: "0.1.0",
		Options: optionSchema, Params: sched.Params,
		Inspect: inspect, Open: open,
	}
}
