// Command random-model prints a tiny random model of an architecture, for tests. With no name, it lists the names.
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
