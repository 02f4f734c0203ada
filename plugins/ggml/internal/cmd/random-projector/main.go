// Command random-projector prints a tiny random mmproj file for a model of the given width, for tests.
package main

import (
	"flag"
	"log"
	"os"

	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
)

func main() {
	width := flag.Int("width", 576, "the model's hidden size")
	flag.Parse()
	if err := testmodel.WriteProjector(os.Stdout, *width); err != nil {
		log.Fatal(err)
	}
}
