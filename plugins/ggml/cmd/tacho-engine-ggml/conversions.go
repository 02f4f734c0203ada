package main

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
)

// conversionsIfAsked runs a subcommand and exits, if tacho started the program as "conversions DIR", "remove-conversion
// DIR NAME" or "keep-conversion DIR NAME". DIR is the engine's folder.
func conversionsIfAsked() {
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "conversions":
		err = json.NewEncoder(os.Stdout).Encode(checkpoint.Store(args[1]).List())
	case len(args) == 3 && args[0] == "remove-conversion":
		err = checkpoint.Store(args[1]).Remove(args[2])
	case len(args) == 3 && args[0] == "keep-conversion":
		checkpoint.Store(args[1]).Keep(args[2])
	default:
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}
