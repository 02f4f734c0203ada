// Command random-reranker prints a tiny random reranker that has the given prompt template, for tests.
package main

import (
	"flag"
	"log"
	"os"

	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
)

func main() {
	template := flag.String("template", "", "the prompt, with {query} and {document}")
	flag.Parse()
	if err := testmodel.WriteReranker(os.Stdout, *template); err != nil {
		log.Fatal(err)
	}
}
