// Command random-model prints a tiny random model of an architecture, for tests. With no name, it lists the names.
// The name "plain", which is not listed, gives the Llama of the unit tests.
//
//	random-model [NAME]
package main

import (
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == "plain" {
		if err := testmodel.WriteLlama(os.Stdout); err != nil {
			log.Fatal(err)
		}
		return
	}
	if len(os.Args) > 1 {
		if err := testmodel.WriteArchitecture(os.Stdout, os.Args[1]); err != nil {
			log.Fatal(err)
		}
		return
	}
	names, err := testmodel.ListArchitectures()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(strings.Join(names, "\n"))
}
