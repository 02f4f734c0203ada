// Command tacho-engine-exl is the engine that runs EXL3 and plain safetensors checkpoints, and the quantizer
// that makes the one from the other. Tacho starts it.
package main

import (
	"fmt"
	"os"

	"github.com/tacho/tacho/plugins/exl/internal/engine"
	"github.com/tacho/tacho/plugins/exl/internal/quantize"
	"github.com/tacho/tacho/plugins/internal/native"
)

func main() {
	native.DoctorIfAsked(engine.Diagnose)
	if len(os.Args) < 2 || os.Args[1] != "quantize" {
		native.Serve(engine.Plugin())
	} else if err := quantize.Main(os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
