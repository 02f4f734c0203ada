// Command tacho-engine-exl is the engine that runs EXL3 and plain safetensors checkpoints. Tacho starts it.
package main

import (
	"github.com/tacho/tacho/plugins/exl/internal/engine"
	"github.com/tacho/tacho/sdk"
)

func main() { sdk.Serve(engine.Plugin()) }
