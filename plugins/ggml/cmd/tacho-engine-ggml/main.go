// Command tacho-engine-ggml is the engine that runs GGUF models on llama.cpp's library. Tacho starts it.
package main

import (
	"log"

	"github.com/tacho/tacho/plugins/ggml/internal/engine"
	"github.com/tacho/tacho/plugins/ggml/internal/libs"
	"github.com/tacho/tacho/plugins/internal/native"
)

func main() {
	conversionsIfAsked()
	if err := libs.EnterLoader(); err != nil {
		log.Fatal(err)
	}
	installIfAsked()
	native.DoctorIfAsked(engine.Diagnose)
	native.Serve(engine.Plugin())
}
